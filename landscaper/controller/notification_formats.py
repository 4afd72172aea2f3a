"""Puts a Notification's message into the requests that each kind of receiver documents."""

import html
from collections.abc import Iterable, Iterator
from datetime import timedelta

from landscaper.api.kinds.notification import Message, Subject
from landscaper.api.meta.base import Json, utc_now
from landscaper.base.errors import shortened
from landscaper.engine.notifications import PROBLEMS

_VERBS = {
    "Started": "started",
    "Succeeded": "succeeded",
    "Failed": "failed",
    "Degraded": "degraded",
    "Recovered": "recovered",
    "RolledBack": "rolled back",
    "ApprovalNeeded": "waiting for approval",
    "Drifted": "drifted",
    "Deleted": "deleted",
}
ALERT_LIFETIME = timedelta(minutes=5)
"""An alert ends by itself unless it is repeated within this time."""
# Alertmanager takes an alert for ended only if the end is past by its own clock, which may be behind ours.
_CLOCK_MARGIN = timedelta(seconds=10)
_ALERTS_AT_ONCE = 100


def requests_for(
    kind: str, url: str, namespace: str, message: Message, ui_url: str = ""
) -> Iterator[tuple[str, object]]:
    """Yields the address and the JSON body of each POST. For Alertmanager, see `alert_requests`."""
    base, title = url.rstrip("/"), _title(namespace, message)
    lines = [line for line in (message.text, message.commit and f"Commit {message.commit[:12]}") if line]
    # The subjects have one cause, so a message for people needs only one link.
    link = _link(ui_url, message.subjects[0])
    label = "Review the request" if message.event == "ApprovalNeeded" else "Open in Landscaper"
    match kind:
        case "slack":
            # Plain text cannot mention anybody. Slack reads the fallback as markup, so that is escaped.
            blocks = [
                {"type": "section", "text": {"type": "plain_text", "text": line}} for line in (title, *lines)
            ]
            if link:
                # A button would need an app that answers Slack's requests.
                text = {"type": "mrkdwn", "text": f"<{html.escape(link, quote=False)}|{label}>"}
                blocks.append({"type": "section", "text": text})
            yield url, {"text": html.escape(title, quote=False), "blocks": blocks}
        case "teams":
            yield url, _adaptive_card(title, lines, link, label)
        case "github" | "gitlab" | "gitea":
            for subject in message.subjects:
                status = _commit_status(kind, namespace, subject, message, _link(ui_url, subject))
                yield f"{base}/statuses/{message.commit}", status
        case _:
            fields = message.model_dump(mode="json", by_alias=True, exclude={"address"})
            fields["subjects"] = [
                _named(subject) | _given(url=_link(ui_url, subject)) for subject in message.subjects
            ]
            yield url, {"namespace": namespace, "title": title} | fields | _given(url=link)


def alert_requests(
    url: str, namespace: str, severity: str, messages: Iterable[Message], ui_url: str = ""
) -> Iterator[tuple[str, object]]:
    """Yields at least one request, so that even without alerts it shows whether Alertmanager answers."""
    alerts = [
        _alert(namespace, severity, subject, message) | _given(generatorURL=_link(ui_url, subject))
        for message in messages
        for subject in message.subjects
    ]
    address = f"{url.rstrip('/').removesuffix('/api/v2/alerts')}/api/v2/alerts"
    for start in range(0, len(alerts) or 1, _ALERTS_AT_ONCE):
        yield address, alerts[start : start + _ALERTS_AT_ONCE]


def _link(ui_url: str, subject: Subject) -> str:
    return ui_url + subject.page if ui_url and subject.page else ""


def _given(**fields: str) -> Json:
    return {name: value for name, value in fields.items() if value}


def _named(subject: Subject) -> Json:
    return {"kind": subject.kind, "name": subject.name}


def _title(namespace: str, message: Message) -> str:
    named = ", ".join(f"{subject.kind} {subject.name}" for subject in message.subjects)
    more = f" and {message.more_subjects} more" if message.more_subjects else ""
    return shortened(f"{_VERBS[message.event].capitalize()} in {namespace}: {named}", 2000) + more


def _adaptive_card(title: str, lines: list[str], link: str, label: str) -> Json:
    # Unlike a TextBlock, a TextRun is not read as Markdown.
    runs = [
        {"type": "TextRun", "text": title, "weight": "Bolder"},
        *({"type": "TextRun", "text": line} for line in lines),
    ]
    body = [{"type": "RichTextBlock", "inlines": [run]} for run in runs]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": body}
    if link:
        card["actions"] = [{"type": "Action.OpenUrl", "title": label, "url": link}]
    return {
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    }


def _alert(namespace: str, severity: str, subject: Subject, message: Message) -> Json:
    """The labels identify an alert, so they are the same in the message that ends it."""
    summary = f"{subject.kind} {namespace}/{subject.name}: {_VERBS[message.event]}"
    details = {"event": message.event, "reason": message.reason, "commit": message.commit}
    start = message.time - _CLOCK_MARGIN
    end = utc_now() + ALERT_LIFETIME if message.event in PROBLEMS else start
    labels = {"alertname": "LandscaperProblem", "namespace": namespace, "severity": severity}
    return {
        "labels": labels | _named(subject),
        "annotations": {"summary": summary, "description": message.text} | details,
        "startsAt": start.isoformat(),
        "endsAt": end.isoformat(),
    }


def _commit_status(kind: str, namespace: str, subject: Subject, message: Message, link: str) -> Json:
    pending, failure = ("running", "failed") if kind == "gitlab" else ("pending", "failure")
    name_field = "name" if kind == "gitlab" else "context"
    states = {"Started": pending, "ApprovalNeeded": pending, "Succeeded": "success", "Recovered": "success"}
    # GitHub refuses characters that take four bytes, such as most emojis, and GitLab a long link.
    text = "".join(letter for letter in message.text or message.address if ord(letter) <= 0xFFFF)
    description = " ".join(text.split()) or _VERBS[message.event]
    links = (url for url in (message.address, link) if url and (kind != "gitlab" or len(url) <= 255))
    # GitHub takes at most 140 characters. A command that is cut would do something else.
    if len(description) > 140:
        kept = description[:139]
        description = f"{kept.rpartition('`')[0] if kept.count('`') % 2 else kept}…"
    return {
        "state": states.get(message.event, failure),
        name_field: f"landscaper/{namespace}/{subject.kind.lower()}/{subject.name}",
        "description": description,
    } | _given(target_url=next(links, ""))
