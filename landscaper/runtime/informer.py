"""Lists and watches one kind, and recovers from dropped, silent and expired connections."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing
from contextvars import ContextVar
from typing import NoReturn

import structlog
from pydantic import ValidationError

from landscaper.api import names
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, ConnectionOutdated, Expired
from landscaper.runtime.backoff import backoff

log = structlog.get_logger()

# Is called with an object's new state, or with None once the object is gone.
OnChange = Callable[[Key, Json | None], None]

# The newest resource version that this process, or the leader before it, has seen of each kind.
NEWEST_SEEN: ContextVar[dict[str, int]] = ContextVar("newest_seen")


class Informer:
    """Reports each object's states in order, whether they come from the watch or from our own writes.

    It compares resource versions as numbers, which Kubernetes guarantees for the kinds that it stores itself.
    """

    def __init__(
        self,
        client: Client,
        kind: Kind,
        on_change: OnChange,
        namespace: str = "",
        selectors: Mapping[str, str] = {},
        metadata_only: bool = False,
        watch_seconds: int = 60,
        is_fatal: Callable[[ApiError, int], bool] = lambda error, failures: False,
        resumes: bool = False,
    ) -> None:
        """`is_fatal` takes an error and the number of failures in a row. If it returns true, `run` raises.

        With `resumes`, the first list may come from the API server's watch cache, which is several times
        faster than etcd. It is then no older than what the previous leader has seen.
        """
        self._is_fatal = is_fatal
        self.synced = asyncio.Event()
        self.problem: str | None = None
        self._client = client
        self._kind = kind
        self._on_change = on_change
        self._namespace = namespace
        self._selectors = selectors
        self._metadata_only = metadata_only
        self._watch_seconds = watch_seconds
        self._newest_seen = NEWEST_SEEN.get({}) if resumes else {}
        self._scope = f"{namespace}/{kind.plural}"
        self._resume_from = self._newest_seen.get(self._scope)
        self._position = 0
        self._known: dict[Key, int] = {}
        self._removed_by_us: dict[Key, int] = {}

    @property
    def position(self) -> int:
        """The resource version up to which every change has been reported."""
        return self._position

    @property
    def resuming(self) -> bool:
        """Whether lists come from the watch cache. That ends with the first list, or with a failure."""
        return self._resume_from is not None

    async def load(self, key: Key, label: str = "") -> None:
        """Reports an object ahead of the first list, or all whose `label` has the key's name as its value."""
        if label:
            async for page in self._pages(key.namespace, {"labelSelector": f"{label}={key.name}"}):
                for obj in page["items"]:
                    self._report_update(obj)
        elif names.is_object_name(key.name) and (found := await self._client.get(self._kind, key)):
            self._report_update(found)

    async def report_again(self, namespace: str) -> None:
        """Reports a namespace's objects once more. Those that have just changed are left to the watch."""
        async for page in self._client.pages(self._kind, namespace, self._selectors, self._metadata_only):
            for obj in page["items"]:
                if self._known.get(key_of(obj)) == _version(obj):
                    self._pass_on(key_of(obj), obj)

    def wrote(self, obj: Json) -> None:
        """Reports the response to our own write at once, so that no reconcile acts on the state before it."""
        metadata = obj["metadata"]
        if metadata.get("deletionTimestamp") and not metadata.get("finalizers"):
            # This response has the version from before the write, which the watch may have passed.
            self.removed(key_of(obj), _version(obj))
        elif _version(obj) > self._position:
            self._report_update(obj)

    def removed(self, key: Key, last_version: int) -> None:
        """Reports our own deletion at once, and ignores later events about versions up to `last_version`."""
        if key in self._known and self._known[key] <= last_version:
            self._removed_by_us[key] = last_version
            self._report_deletion(key)

    async def run(self) -> NoReturn:
        failures, must_list = 0, True
        while True:
            try:
                if must_list:
                    await self.list_once()
                    must_list = False
                await self._watch()
                failures = 0
            except ApiError as error:
                failures, self.problem, self._resume_from = failures + 1, str(error), None
                if isinstance(error, ConnectionOutdated) or self._is_fatal(error, failures):
                    raise
                # A server that was restored from a backup never reaches our position. A new list fixes that
                # too.
                must_list = must_list or isinstance(error, Expired) or failures > 2
                if failures > 1:
                    log.warning("cannot follow a kind", kind=self._kind.name, error=str(error))
                await asyncio.sleep(backoff(failures, longest=10))

    async def list_once(self) -> None:
        listed, position = set(), 0
        async for page in self._pages(self._namespace, self._selectors):
            position = _version(page)
            if position < self._position:
                self._known, self._removed_by_us = dict.fromkeys(self._known, 0), {}
                self._position = self._newest_seen[self._scope] = 0
            for obj in page["items"]:
                listed.add(key_of(obj))
                self._report_update(obj)
        for key in [key for key, version in self._known.items() if key not in listed and version <= position]:
            self._report_deletion(key)
        self._removed_by_us = {key: seen for key, seen in self._removed_by_us.items() if key in listed}
        self._position, self.problem, self._resume_from = position, None, None
        self.synced.set()

    def _pages(self, namespace: str, selectors: Mapping[str, str]) -> AsyncIterator[Json]:
        if self._resume_from:
            oldest = {"resourceVersion": str(self._resume_from), "resourceVersionMatch": "NotOlderThan"}
            selectors = {**selectors, **oldest}
        return self._client.pages(
            self._kind, namespace, selectors, self._metadata_only, self._watch_seconds + 1
        )

    async def _watch(self) -> None:
        events = self._client.watch(
            self._kind,
            self._namespace,
            self._selectors,
            str(self._position),
            self._watch_seconds,
            self._metadata_only,
        )
        async with aclosing(events):
            async for event, obj in events:
                self._position = _version(obj)
                if event == "DELETED":
                    key = key_of(obj)
                    self._note(self._position)
                    if self._removed_by_us.get(key, 0) <= self._position:
                        self._removed_by_us.pop(key, None)
                    if key in self._known and self._known[key] <= self._position:
                        self._report_deletion(key)
                elif event != "BOOKMARK":
                    self._report_update(obj)

    def _report_update(self, obj: Json) -> None:
        key, version = key_of(obj), _version(obj)
        if version > max(self._known.get(key, 0), self._removed_by_us.get(key, 0)):
            self._known[key] = version
            self._note(version)
            self._pass_on(key, obj)

    def _pass_on(self, key: Key, obj: Json) -> None:
        """One object that its model refuses must not end the watch of all others."""
        try:
            self._on_change(key, obj)
        except ValidationError as error:
            fields = [".".join(map(str, detail["loc"])) for detail in error.errors()]
            log.error("an object cannot be read", kind=self._kind.name, object=str(key), fields=fields)

    def _note(self, version: int) -> None:
        # The position would not do: the watch cache of a quiet kind may never reach it.
        self._newest_seen[self._scope] = max(self._newest_seen.get(self._scope, 0), version)

    def _report_deletion(self, key: Key) -> None:
        del self._known[key]
        self._on_change(key, None)


def _version(obj: Json) -> int:
    return int(obj["metadata"]["resourceVersion"])
