"""Collects and sends the messages of each Notification.

Collecting and sending have loops of their own, apart from the core's and from each other. A receiver that
hangs therefore holds up only its own messages.
"""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Literal

from prometheus_client import Counter

from landscaper.api.builtin import Secret
from landscaper.api.kinds.notification import Message, Notification, NotificationStatus
from landscaper.api.meta.base import Json, Key, Resource, utc_now
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.store import Store
from landscaper.base.errors import BadInput
from landscaper.base.tasks import concurrently, until_first
from landscaper.controller.loop import ReconcileLoop, StatusWriter, with_result
from landscaper.controller.notification_formats import ALERT_LIFETIME, alert_requests, requests_for
from landscaper.controller.recipients import CommitRefused, MessageRefused, Recipient
from landscaper.controller.unreadable import UnreadableObjects
from landscaper.describe.addresses import page_of_cause
from landscaper.engine.core.landscape import Landscape, View
from landscaper.engine.notifications import (
    PROBLEMS,
    REPORTED,
    is_reported,
    lasting_problems,
    with_due_messages,
)
from landscaper.kube.errors import ApiError
from landscaper.runtime.backoff import backoff
from landscaper.runtime.informer import TypedInformer
from landscaper.runtime.shards import Shard
from landscaper.sources.errors import Unavailable
from landscaper.sources.fetcher import Fetcher

_SENT = Counter("landscaper_notifications", "Attempts to send a message", ["result"])

# Objects that fail for one cause do so at about the same time, and this wait puts them into one message.
_GROUPING_SECONDS = 1
_LONGEST_BACKOFF = 300
_REPEAT_SECONDS = 30

_Result = Literal["sent", "dropped", "failed"]


@dataclass
class _Progress:
    """What this process knows about the current spec of a Notification."""

    changed: set[str] | None = None
    """The objects that have changed since messages were last collected. None stands for all."""
    failures: int = 0
    """How often sending has failed in a row."""
    retry_at: float = 0
    posted: tuple[str, int] = ("", 0)
    """The ID of a message, and how many of its requests have been accepted."""
    set_aside: set[str] = field(default_factory=set)
    """The commits that the git host has refused. Their messages wait, and those of other commits go on."""
    set_aside_until: float = 0
    doubted: set[str] = field(default_factory=set)
    """The commits that were refused before another was accepted. A second refusal is about them alone."""
    repeat_at: float = 0
    """When the alerts are sent again."""
    ended: list[Message] = field(default_factory=list)
    """The ends of alerts, which are repeated for as long as a replica that missed them would fire."""

    def next_message(self, pending: tuple[Message, ...]) -> Message | None:
        if time.monotonic() >= self.set_aside_until:
            self.set_aside.clear()
        self.doubted &= {message.commit for message in pending}
        return next((message for message in pending if message.commit not in self.set_aside), None)

    def note_success(self) -> None:
        self.failures = 0
        self.doubted |= self.set_aside
        self.set_aside.clear()

    def note_failure(self, error: Exception) -> None:
        self.failures += 1
        asked = error.retry_after if isinstance(error, Unavailable) else 0
        self.retry_at = time.monotonic() + max(backoff(self.failures, 1, _LONGEST_BACKOFF), asked)

    def note_refused(self, commit: str) -> None:
        if not self.set_aside:
            self.failures += 1
            self.set_aside_until = time.monotonic() + backoff(self.failures, 1, _LONGEST_BACKOFF)
        self.set_aside.add(commit)


class NotificationController:
    def __init__(
        self,
        fetcher: Fetcher,
        landscape: Landscape,
        shard: Shard,
        unreadable: UnreadableObjects,
        ui_url: str = "",
    ) -> None:
        self._ui_url = ui_url
        self._page_of = page_of_cause if ui_url else None
        self._unreadable = unreadable
        self._fetcher = fetcher
        self._landscape = landscape
        self._notifications: Store[Notification] = Store(lambda notification: [notification.key.namespace])
        self._progress: dict[Key, _Progress] = {}
        self._informer = TypedInformer(
            fetcher.client,
            Notification,
            self._observe_notification,
            is_wanted=lambda key, _: shard.has(key.namespace),
            on_unreadable=self._observe_unreadable,
        )
        self._status = StatusWriter(fetcher.client, self._informer, self._notifications)
        self._collecting = ReconcileLoop("notifications", self._notifications, self._collect)
        self._sending = ReconcileLoop("messages", self._notifications, self._send_next)

    async def run(self) -> None:
        await until_first(self._informer.run(), self._collecting.run(16), self._sending.run(16))

    def observe(self, model: type[Resource], key: Key) -> None:
        for notification in self._notifications.lookup(key.namespace):
            progress = self._progress[notification.key]
            if model is Secret and notification.spec.to.secret_ref.name == key.name:
                progress.failures = progress.retry_at = progress.set_aside_until = progress.repeat_at = 0
                self._sending.add(notification.key)
            elif model.kind.name in REPORTED:
                resource = self._landscape.stores[model].objects.get(key)
                if not resource or is_reported(notification, resource):
                    if progress.changed is not None:
                        progress.changed.add(f"{model.kind.name}/{key.name}")
                    self._collecting.add(notification.key)

    def _observe_notification(self, key: Key, notification: Notification | None) -> None:
        before = self._notifications.replace(key, notification)
        if not notification:
            self._progress.pop(key, None)
        elif not before or before.metadata.generation != notification.metadata.generation:
            self._progress[key] = _Progress()
            self._collecting.add(key)

    def _observe_unreadable(self, key: Key, obj: Json, problem: str) -> None:
        self._observe_notification(key, None)
        self._unreadable.report(Notification.kind, obj, problem)

    async def _collect(self, notification: Notification) -> None:
        await asyncio.sleep(_GROUPING_SECONDS)
        if not (progress := self._progress.get(notification.key)):
            return
        changed, progress.changed = progress.changed, set()

        def collected(newest: Notification) -> NotificationStatus:
            try:
                status = with_due_messages(
                    View(self._landscape, {}), newest, changed, utc_now(), self._page_of
                )
            except BadInput as error:
                progress.changed = None
                return with_result(newest, newest.status, Reason.INVALID_INPUT, str(error))
            # A refusal is shown until a message gets through, or until the spec has changed.
            is_edited = status.observed_generation != newest.metadata.generation
            if status.reason == Reason.SEND_FAILED and (status.pending or not is_edited):
                return with_result(newest, status, Reason.SEND_FAILED, status.message)
            return with_result(newest, status)

        try:
            await self._status.update(notification.key, collected)
        except ApiError:
            progress.changed = None
            raise
        self._sending.add(notification.key)

    async def _send_next(self, notification: Notification) -> float | None:
        progress, pending = self._progress[notification.key], notification.status.pending
        is_alert = notification.spec.to.type == "alertmanager"
        if is_alert and time.monotonic() >= progress.repeat_at:
            await self._repeat_alerts(notification, progress)
            progress.repeat_at, progress.retry_at = time.monotonic() + _REPEAT_SECONDS, 0
        if not pending or time.monotonic() < progress.retry_at:
            due = [progress.retry_at] if pending else []
            due += [progress.repeat_at] if is_alert else []
            return min(due) - time.monotonic() if due else None
        if not (message := progress.next_message(pending)):
            return progress.set_aside_until - time.monotonic()
        result, problem = await self._attempt(notification, progress, message)
        _SENT.labels(result).inc()
        await self._status.update(notification.key, partial(_after_attempt, message.id, result, problem))
        return 0

    async def _attempt(
        self, notification: Notification, progress: _Progress, message: Message
    ) -> tuple[_Result, str]:
        """Returns what has become of the message, and the problem to show."""
        try:
            problem = await self._send(notification, progress, message)
        except MessageRefused as refusal:
            return "dropped", str(refusal)
        except CommitRefused as refusal:
            if message.commit in progress.doubted:
                return "dropped", ""
            progress.note_refused(message.commit)
            return "failed", f"commit {message.commit[:12]}: {refusal}"
        except (ApiError, BadInput) as error:
            progress.note_failure(error)
            return "failed", str(error)
        progress.note_success()
        return "sent", problem

    async def _send(self, notification: Notification, progress: _Progress, message: Message) -> str:
        """Returns the problem of a replica that has missed what another has accepted."""
        kind, namespace = notification.spec.to.type, notification.key.namespace
        if kind == "alertmanager":
            problem = await self._send_alerts(notification, [message])
            if message.event not in PROBLEMS:
                progress.ended.append(message)
            return problem
        (recipient,) = await Recipient.all_of(self._fetcher, notification)
        posted = progress.posted[1] if progress.posted[0] == message.id else 0
        refusal = None
        requests = requests_for(kind, recipient.url, namespace, message, self._ui_url)
        for address, body in islice(requests, posted, None):
            try:
                await recipient.post(address, body)
            except MessageRefused as error:
                refusal = error
            posted += 1
            progress.posted = message.id, posted
        if refusal:
            raise refusal
        return ""

    async def _repeat_alerts(self, notification: Notification, progress: _Progress) -> None:
        """Alertmanager keeps alerts only in memory, so one that has restarted learns of them in this way."""
        now, status = utc_now(), notification.status
        firing = lasting_problems(View(self._landscape, {}), notification, now, self._page_of)
        progress.ended = _without(
            firing, [ended for ended in progress.ended if now < ended.time + ALERT_LIFETIME]
        )
        # What is pending keeps its order.
        messages = _without(status.pending, [*progress.ended, *firing])
        if not messages and (status.pending or status.reason != Reason.SEND_FAILED):
            return
        try:
            problem = await self._send_alerts(notification, messages)
        except (ApiError, BadInput) as error:
            problem = str(error)
        if not status.pending and status.reason != Reason.INVALID_INPUT:
            await self._status.update(notification.key, partial(_after_attempt, "", "sent", problem))

    async def _send_alerts(self, notification: Notification, messages: list[Message]) -> str:
        """Raises only if no replica has accepted them. The others catch up when the alerts are repeated."""
        replicas = await Recipient.all_of(self._fetcher, notification)
        namespace, severity = notification.key.namespace, notification.spec.to.severity

        async def failure_of(replica: Recipient) -> Exception | None:
            try:
                for address, body in alert_requests(replica.url, namespace, severity, messages, self._ui_url):
                    await replica.post(address, body)
            except (ApiError, BadInput) as error:
                return error
            return None

        failures = await concurrently(failure_of, replicas, len(replicas))
        if all(failures) and (first := failures[0]):
            raise first
        return "; ".join(f"replica {number}: {error}" for number, error in enumerate(failures, 1) if error)


def _without(newer: Iterable[Message], messages: list[Message]) -> list[Message]:
    """Leaves the objects that the newer messages name out of the others."""
    named = {(subject.kind, subject.name) for message in newer for subject in message.subjects}
    return [
        message.replace(subjects=rest)
        for message in messages
        if (rest := tuple(one for one in message.subjects if (one.kind, one.name) not in named))
    ]


def _after_attempt(
    message_id: str, result: _Result, problem: str, notification: Notification
) -> NotificationStatus:
    status = notification.status
    if result != "failed":
        rest = tuple(pending for pending in status.pending if pending.id != message_id)
        status = status.replace(pending=rest, dropped=status.dropped + (result == "dropped"))
    status = with_result(notification, status, Reason.SEND_FAILED if problem else Reason.SUCCEEDED, problem)
    # Only collecting has seen a new spec.
    return status.replace(observed_generation=notification.status.observed_generation)
