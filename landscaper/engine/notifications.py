"""Decides which messages a Notification owes.

Its status remembers the last event of each object, and holds the messages until they are sent. Both change in
one write, so an event is found again after a restart or is already pending.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.notification import Event, Message, Notification, NotificationStatus, Seen, Subject
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Cause, Reason
from landscaper.api.meta.health import HealthState
from landscaper.api.meta.status import FAILED_PHASES, Phase
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, Unreadable, shortened
from landscaper.engine.core.facets import is_observed
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import asking, reported_outcome
from landscaper.engine.fleet.previews import address_of
from landscaper.engine.inputs.sources import commit_of

Reported = Installation | Fleet | Module | Source
REPORTED: dict[str, type[Reported]] = {
    model.kind.name: model for model in (Installation, Fleet, Module, Source)
}
PageOf = Callable[[View, Reported, Cause | None], str]
"""Returns the page that a message links to, given the cause of a problem."""
COMMIT_STATUSES = ("github", "gitlab", "gitea")
PROBLEMS = ("Failed", "Degraded", "RolledBack", "Drifted", "ApprovalNeeded")

_COMMIT_EVENTS = ("Started", "Succeeded", "Recovered", "Failed", "Degraded", "RolledBack", "ApprovalNeeded")
_PER_OBJECT = (*COMMIT_STATUSES, "alertmanager")
_MAX_SEEN = 5000
_MAX_PENDING = 200
_MAX_SUBJECTS = 20
_PARTS = (names.PARENT, names.FLEET, names.MODULE_TARGET)


class _State(NamedTuple):
    event: Event
    identity: object
    """What makes another occurrence of the event a new one."""
    cause: Cause
    commit: str
    address: str = ""


def is_reported(notification: Notification, resource: Reported) -> bool:
    """A root, a Fleet or a Module repeats the causes of its parts, so those need no message of their own.

    A preview has a commit of its own, though. It gets its status there, and its Fleet gets none.
    """
    if notification.spec.to.type in COMMIT_STATUSES:
        if isinstance(resource, Installation) and resource.own_pins:
            return not resource.deleting
        if isinstance(resource, Fleet) and resource.spec.preview_source:
            return False
    return resource.metadata.labels.keys().isdisjoint(_PARTS) and not getattr(resource.spec, "dry_run", False)


def with_due_messages(
    view: View,
    notification: Notification,
    changed: Iterable[str] | None,
    now: datetime,
    page_of: PageOf | None = None,
) -> NotificationStatus:
    """`changed` holds the objects to look at, each as KIND/NAME. With None, all are looked at."""
    status, kind, namespace = notification.status, notification.spec.to.type, notification.key.namespace
    if changed is None:
        present = (each for model in REPORTED.values() for each in view.find(model, "in", namespace))
        reported = (resource for resource in present if is_reported(notification, resource))
        changed = {*status.seen, *(f"{resource.kind.name}/{resource.name}" for resource in reported)}
    seen, known_causes = dict(status.seen), {each.digest for each in status.seen.values()}
    groups: dict[tuple[str, str, str, str], tuple[_State | None, list[Subject]]] = {}
    for name in sorted(changed):
        subject = Subject(kind=name.partition("/")[0], name=name.partition("/")[2])
        try:
            resource, before = view.get(REPORTED[subject.kind], Key(namespace, subject.name)), seen.get(name)
            fleet = _fleet_of(view, resource)
        except Unreadable:
            continue
        labels = (fleet or resource).metadata.labels if resource else {}
        is_selected = resource and is_reported(notification, resource)
        if not resource or not is_selected or not notification.spec.selector.matches(labels):
            if seen.pop(name, None) and before and before.event in PROBLEMS and kind == "alertmanager":
                groups.setdefault(("Deleted", "", "", ""), (None, []))[1].append(subject)
            continue
        state = _state_of(view, notification, resource, before)
        if fleet and isinstance(resource, Installation):
            state = _of_preview(view, fleet, resource, state)
        if not state or not (after := _next(before, state, kind)):
            continue
        seen[name] = after
        event = _event_to_send(notification, before, after)
        if after.event not in (*PROBLEMS, *_wanted(notification)) and not after.unrecovered:
            del seen[name]
        is_problem, per_object = after.event in PROBLEMS, kind in _PER_OBJECT
        if event and (per_object or not is_problem or after.digest not in known_causes):
            cause = after.digest if is_problem else ""
            subject = _with_page(view, subject, resource, state, page_of)
            groups.setdefault((event, cause, state.commit, state.address), (state, []))[1].append(subject)
    if len(seen) > _MAX_SEEN:
        raise BadInput(f"it would follow more than {_MAX_SEEN:,} objects; narrow its selector or its events")
    pending = [*status.pending]
    for (event_name, _, commit, _), (state, subjects) in groups.items():
        if commit or kind not in COMMIT_STATUSES:
            pending += _messages(notification, event_name, state, subjects, now)
    dropped = status.dropped + len(pending[:-_MAX_PENDING])
    return status.replace(seen=seen, pending=tuple(pending[-_MAX_PENDING:]), dropped=dropped)


def lasting_problems(
    view: View, notification: Notification, now: datetime, page_of: PageOf | None = None
) -> list[Message]:
    """Returns a message for each problem that was reported and has not ended, with its present cause."""
    messages: list[Message] = []
    for name, seen in notification.status.seen.items():
        if seen.event not in PROBLEMS or seen.event not in _wanted(notification):
            continue
        subject, state = Subject(kind=name.partition("/")[0], name=name.partition("/")[2]), None
        with suppress(Unreadable):
            if resource := view.get(REPORTED[subject.kind], Key(notification.key.namespace, subject.name)):
                state = _state_of(view, notification, resource, seen)
                subject = _with_page(view, subject, resource, state, page_of)
        messages += _messages(notification, seen.event, state, [subject], now)
    return messages


def _with_page(
    view: View, subject: Subject, resource: Reported, state: _State | None, page_of: PageOf | None
) -> Subject:
    """A page is no part of what is remembered, so links that are turned on make nothing news."""
    cause = state.cause if state and state.event in PROBLEMS else None
    return subject.replace(page=page_of(view, resource, cause)) if page_of else subject


def _fleet_of(view: View, resource: Reported | None) -> Fleet | None:
    name = resource.metadata.labels.get(names.FLEET) if resource else None
    return view.get(Fleet, Key(resource.key.namespace, name)) if resource and name else None


def _of_preview(view: View, fleet: Fleet, preview: Installation, state: _State | None) -> _State | None:
    """Until it has seen its new commit, a preview's status is that of the commit before."""
    if not state or not is_observed(preview):
        return None
    commit = next(iter(preview.own_pins.values())).revision
    address = address_of(view, fleet, preview) if state.event == "Succeeded" else ""
    return state._replace(commit=commit, address=address)


def _wanted(notification: Notification) -> tuple[str, ...]:
    is_commit_status = notification.spec.to.type in COMMIT_STATUSES
    return notification.spec.when or (_COMMIT_EVENTS if is_commit_status else (*PROBLEMS, "Recovered"))


def _next(before: Seen | None, state: _State, kind: str) -> Seen | None:
    """Returns what to remember, or None if nothing is new. A retry is no news until it has ended."""
    identity = digest([state.event, state.identity, state.commit * (kind in COMMIT_STATUSES)], 12)
    # An outage can end before a success, as when a Fleet is Healthy again and soaks for hours.
    is_over = state.event == "Succeeded" or (
        state.event == "Started" and before and before.event == "Degraded"
    )
    is_retry = before and before.event in PROBLEMS and state.event == "Started" and not is_over
    if is_retry or (before and before.digest == identity):
        return None
    if is_over or not before:
        before = Seen(event=state.event, digest=identity)
    is_bad = state.event in PROBLEMS and state.event != "ApprovalNeeded"
    degraded = before.degraded or state.event == "Degraded"
    return Seen(
        event=state.event, digest=identity, unrecovered=is_bad or before.unrecovered, degraded=degraded
    )


def _event_to_send(notification: Notification, before: Seen | None, after: Seen) -> str:
    wanted, kind = _wanted(notification), notification.spec.to.type
    # A commit status and an alert show only the last message, so they are told again.
    if after.event == "Degraded" and before and before.degraded and kind not in _PER_OBJECT:
        return ""
    is_well = after.event == "Succeeded" or (after.event == "Started" and kind not in COMMIT_STATUSES)
    if is_well and before:
        ends_alert = before.event in PROBLEMS and kind == "alertmanager"
        if ends_alert or (before.unrecovered and "Recovered" in wanted):
            return "Recovered"
    # A new or edited Notification reports the problems that it finds, but not what has long been well.
    is_new = not before and notification.status.observed_generation != notification.metadata.generation
    return after.event if after.event in wanted and (after.event in PROBLEMS or not is_new) else ""


def _state_of(
    view: View, notification: Notification, resource: Reported, before: Seen | None
) -> _State | None:
    status = resource.status
    if isinstance(resource, Source):
        cause = Cause(reason=status.reason, path=resource.name, detail=status.message)
        if status.phase == Phase.FAILED:
            return _State("Failed", cause.detail, cause, "")
        revision = resource.status.pin and resource.status.pin.revision
        return _State("Succeeded", revision, cause, "") if revision else None
    outcome = reported_outcome(resource)
    run = resource.status.run if isinstance(resource, Installation) else None
    cause, commit = outcome.cause, ""
    with suppress(Unreadable):
        commit = _commit(view, resource)
    if status.reason == Reason.SOURCE_FAILED and _reports_failed_source(view, notification):
        return None
    health = None if resource.deleting else resource.status.health
    is_wanted, in_outage = "Degraded" in _wanted(notification), bool(before and before.degraded)
    # The text of an outage changes with each restart of a pod, so only the object identifies it.
    outage = [resource.kind.name, resource.name]
    if status.phase in FAILED_PHASES:
        if status.reason == Reason.DEGRADED:
            return _State("Degraded" if is_wanted else "Failed", outage, cause, commit)
        return _State(
            "RolledBack" if status.reason == Reason.ROLLED_BACK else "Failed", cause.detail, cause, commit
        )
    is_degraded = health is not None and health.state == HealthState.DEGRADED
    if health and is_degraded and is_wanted and (status.phase == Phase.SUCCEEDED or not in_outage):
        return _State("Degraded", outage, health.cause or Cause(reason=Reason.DEGRADED), commit)
    if outcome.approval:
        if isinstance(resource, Fleet) and cause.reason != Reason.WAITING_FOR_APPROVAL:
            # The Fleet's own cause is that of an earlier wave, which works on a newer revision.
            cause = asking(resource, status.phase, outcome.approval).cause
        return _State("ApprovalNeeded", [resource.name, outcome.approval.id], cause, commit)
    if cause.reason == Reason.WAITING_FOR_APPROVAL:
        # A Fleet or a Module repeats the cause of a member that asks, but does not hold its request.
        return _State("ApprovalNeeded", [resource.name, cause.message], cause, commit)
    # Unknown and Progressing end no outage. Nor does a run whose items have yet to report a health.
    is_well = health.state == HealthState.HEALTHY if health else status.phase == Phase.SUCCEEDED
    if in_outage and not is_well:
        return None
    if status.reason == Reason.DRIFTED:
        return _State("Drifted", cause.detail, cause, commit)
    attempt = run.number if run else [status.observed_generation, getattr(status, "revision", "")]
    if status.phase == Phase.SUCCEEDED:
        return None if is_degraded else _State("Succeeded", attempt, cause, commit)
    goes_on = status.phase == Phase.PROGRESSING or in_outage
    return _State("Started", attempt, cause, commit) if goes_on else None


def _reports_failed_source(view: View, notification: Notification) -> bool:
    sources = view.find(Source, "in", notification.key.namespace)
    selector = notification.spec.selector
    return any(
        each.status.phase == Phase.FAILED and selector.matches(each.metadata.labels) for each in sources
    )


def _commit(view: View, resource: Installation | Fleet | Module) -> str:
    """A failure can come before a run or a rollout has started. It then belongs to the latest commit."""
    has_started = resource.status.reason != Reason.INVALID_INPUT
    if isinstance(resource, Installation) and resource.status.run and has_started:
        found = resource.status.run.commit
    elif isinstance(resource, Fleet) and has_started:
        found = resource.status.commit
    else:
        found = commit_of(view, resource, getattr(resource.status, "sources", ()))
    return "" if found.startswith("sha256:") else found


def _messages(
    notification: Notification, event: str, state: _State | None, subjects: list[Subject], now: datetime
) -> Iterable[Message]:
    """A message for people names the first few objects. Programs get them all, in several messages."""
    for_people = notification.spec.to.type in ("slack", "teams")
    for start in range(0, 1 if for_people else len(subjects), _MAX_SUBJECTS):
        named = subjects[start : start + _MAX_SUBJECTS]
        fields = {
            "id": digest([*notification.key, event, named[0].to_json(), now.isoformat()], 20),
            "event": event,
            "time": now,
            "subjects": named,
            "more_subjects": len(subjects[_MAX_SUBJECTS:]) * for_people,
        }
        if state:
            text = shortened(state.cause.message, 1000) if state.event in PROBLEMS else ""
            fields |= {"reason": state.cause.reason, "text": text, "commit": state.commit}
            fields["address"] = state.address
        yield Message.model_validate(fields)
