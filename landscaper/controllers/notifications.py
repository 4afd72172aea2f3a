"""Collects and sends the messages of each Notification.

Collecting and sending have queues of their own, apart from the core's and from each other. A receiver that
hangs therefore holds up only its own messages.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast

import orjson
from prometheus_client import Counter

from landscaper.api.builtin import Secret
from landscaper.api.kinds.notification import Message, Notification, NotificationStatus
from landscaper.api.meta.base import Json, Key, Resource, utc_now
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.parsing import read_stored
from landscaper.api.meta.status import Phase
from landscaper.controllers.notification_formats import requests_for
from landscaper.controllers.unreadable import UnreadableObjects
from landscaper.engine.core.landscape import Landscape, View
from landscaper.engine.notifications import REPORTED, is_top_level, with_due_messages
from landscaper.formats.errors import BadInput, Unreadable
from landscaper.formats.folders import decoded
from landscaper.kube.errors import ApiError, Conflict, NotFound
from landscaper.runtime.backoff import backoff
from landscaper.runtime.informer import Informer
from landscaper.runtime.shards import Shard
from landscaper.runtime.tasks import until_first
from landscaper.runtime.workqueue import Retry, WorkQueue
from landscaper.sources.errors import Unavailable
from landscaper.sources.fetcher import Fetcher
from landscaper.sources.web import Web

_SENT = Counter("landscaper_notifications", "Attempts to send a message", ["result"])

# Objects that fail for one cause do so at about the same time, and this wait puts them into one message.
_GROUPING_SECONDS = 1
_SEND_SECONDS = 30
_LONGEST_BACKOFF = 300
_MALFORMED = (400, 413, 422)


class NotificationController:
    def __init__(
        self, fetcher: Fetcher, landscape: Landscape, shard: Shard, unreadable: UnreadableObjects
    ) -> None:
        self._unreadable = unreadable
        self._fetcher = fetcher
        self._landscape = landscape
        self._shard = shard
        self._informer = Informer(fetcher.client, Notification.kind, self._observe_notification)
        self._by_namespace: defaultdict[str, dict[Key, Notification]] = defaultdict(dict)
        self._changed: dict[Key, set[str]] = {}
        """For each Notification that has looked at all its objects, those that have changed since."""
        self._failures: dict[Key, tuple[int, float]] = {}
        """How often sending has failed in a row, and when to try again."""
        self._collecting: WorkQueue[Key] = WorkQueue(
            self._collect, "notifications", lambda key: key.namespace
        )
        self._sending: WorkQueue[Key] = WorkQueue(self._send_pending, "messages", lambda key: key.namespace)

    async def run(self) -> None:
        await until_first(self._informer.run(), self._collecting.run(16), self._sending.run(16))

    def observe(self, model: type[Resource], key: Key) -> None:
        for notification in self._by_namespace.get(key.namespace, {}).values():
            if model is Secret and notification.spec.to.secret_ref.name == key.name:
                self._failures.pop(notification.key, None)
                self._sending.add(notification.key)
            elif model.kind.name in REPORTED:
                resource = self._landscape.stores[model].objects.get(key)
                if not resource or is_top_level(resource):
                    self._changed.get(notification.key, set()).add(f"{model.kind.name}/{key.name}")
                    self._collecting.add(notification.key)

    def _observe_notification(self, key: Key, obj: Json | None) -> None:
        if not self._shard.has(key.namespace):
            return
        before = self._by_namespace[key.namespace].pop(key, None)
        try:
            if obj:
                self._by_namespace[key.namespace][key] = read_stored(Notification, obj)
        except Unreadable as error:
            self._unreadable.report(Notification.kind, cast(Json, obj), str(error))
        if not obj or not before or before.metadata.generation != obj["metadata"]["generation"]:
            self._changed.pop(key, None)
            self._failures.pop(key, None)
            self._collecting.add(key)

    def _get(self, key: Key) -> Notification | None:
        return self._by_namespace.get(key.namespace, {}).get(key)

    async def _collect(self, key: Key) -> None:
        await asyncio.sleep(_GROUPING_SECONDS)
        if not self._get(key):
            return
        changed, self._changed[key] = self._changed.get(key), set()

        def collected(notification: Notification) -> NotificationStatus:
            try:
                status = with_due_messages(View(self._landscape, {}), notification, changed, utc_now())
            except BadInput as error:
                self._changed.pop(key, None)
                return _reported(notification, notification.status, str(error), Reason.INVALID_INPUT)
            send_failed = status.reason == Reason.SEND_FAILED
            return _reported(notification, status, status.message * send_failed)

        try:
            await self._update(key, collected)
        except ApiError:
            self._changed.pop(key, None)
            raise Retry from None
        self._sending.add(key)

    async def _send_pending(self, key: Key) -> float | None:
        while (notification := self._get(key)) and notification.status.pending:
            failures, due = self._failures.get(key, (0, 0))
            if (wait := due - time.monotonic()) > 0:
                return wait
            message, problem = notification.status.pending[0], ""
            try:
                is_accepted = await self._send(notification, message)
                self._failures.pop(key, None)
            except (ApiError, BadInput) as error:
                asked = error.retry_after if isinstance(error, Unavailable) else 0
                pause = max(backoff(failures + 1, 1, _LONGEST_BACKOFF), asked)
                self._failures[key], problem, is_accepted = (
                    (failures + 1, time.monotonic() + pause),
                    str(error),
                    False,
                )
            _SENT.labels("failed" if problem else "sent" if is_accepted else "dropped").inc()
            try:
                await self._update(key, partial(_after_attempt, message, is_accepted, problem))
            except ApiError:
                raise Retry from None
        return None

    async def _send(self, notification: Notification, message: Message) -> bool:
        """Returns False if the receiver refuses the message itself, so that no retry can help."""
        to, namespace = notification.spec.to, notification.key.namespace
        keys = await self._fetcher.secret(namespace, to.secret_ref.name) or {}
        url, token, authority = (
            decoded(keys.get(each, b""), each).strip() for each in ("url", "token", "ca.crt")
        )
        if not url or not token.isprintable():
            raise BadInput(f'the Secret "{to.secret_ref.name}" needs the key url, and any token on one line')
        web = Web(self._fetcher.access_policy, to.plain_http, authority or None)
        headers, is_accepted = {"Content-Type": "application/json"}, True
        for address, body in requests_for(to.type, url, namespace, message):
            try:
                async with asyncio.timeout(_SEND_SECONDS):
                    answer = await web.request(
                        "POST", address, token and f"Bearer {token}", headers, orjson.dumps(body), 2**20
                    )
            except TimeoutError:
                raise Unavailable(f"the receiver did not answer within {_SEND_SECONDS} seconds") from None
            if answer.status in _MALFORMED:
                is_accepted = False
            else:
                # The address is often a secret, and the answer may repeat it, so neither is shown.
                answer.content("the receiver")
        return is_accepted

    async def _update(self, key: Key, change: Callable[[Notification], NotificationStatus]) -> None:
        client = self._fetcher.client
        while (notification := self._get(key)) and (status := change(notification)) != notification.status:
            version = notification.metadata.resource_version
            with suppress(NotFound):
                try:
                    self._informer.wrote(
                        await client.set_status(Notification.kind, key, version, status.to_json())
                    )
                except Conflict:
                    await self._informer.load(key)
                    continue
            return


def _after_attempt(
    message: Message, is_accepted: bool, problem: str, notification: Notification
) -> NotificationStatus:
    status = notification.status
    if not problem:
        rest = tuple(each for each in status.pending if each.id != message.id)
        status = status.replace(pending=rest, dropped=status.dropped + (not is_accepted))
    # Only collecting has seen a new spec.
    return _reported(notification, status, problem).replace(observed_generation=status.observed_generation)


def _reported(
    notification: Notification, status: NotificationStatus, problem: str, failure: str = Reason.SEND_FAILED
) -> NotificationStatus:
    phase, reason = (Phase.FAILED, failure) if problem else (Phase.SUCCEEDED, Reason.SUCCEEDED)
    return status.with_condition(phase, reason, problem, notification.metadata.generation, utc_now())
