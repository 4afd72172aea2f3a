"""Lists and watches one kind, and recovers from dropped, silent and expired connections."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import aclosing
from typing import NoReturn

import structlog

from landscaper.api.meta.base import Json, Key, Kind
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, ConnectionOutdated, Expired
from landscaper.runtime.backoff import backoff

log = structlog.get_logger()

# Is called with an object's new state, or with None once the object is gone.
OnChange = Callable[[Key, Json | None], None]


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
    ) -> None:
        """`is_fatal` takes an error and the number of failures in a row. If it returns true, `run` raises."""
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
        self._position = 0
        self._known: dict[Key, int] = {}
        self._removed_by_us: dict[Key, int] = {}

    @property
    def position(self) -> int:
        """The resource version up to which every change has been reported."""
        return self._position

    def wrote(self, obj: Json) -> None:
        """Reports the response to our own write at once, so that no reconcile acts on the state before it."""
        metadata = obj["metadata"]
        if _version(obj) <= self._position:
            return
        if metadata.get("deletionTimestamp") and not metadata.get("finalizers"):
            self.removed(key_of(obj), _version(obj))
        else:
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
                failures, self.problem = failures + 1, str(error)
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
        async for page in self._client.pages(
            self._kind, self._namespace, self._selectors, self._metadata_only, self._watch_seconds + 1
        ):
            position = _version(page)
            if position < self._position:
                self._known, self._removed_by_us = dict.fromkeys(self._known, 0), {}
                self._position = 0
            for obj in page["items"]:
                listed.add(key_of(obj))
                self._report_update(obj)
        for key in [key for key, version in self._known.items() if key not in listed and version <= position]:
            self._report_deletion(key)
        self._removed_by_us = {key: seen for key, seen in self._removed_by_us.items() if key in listed}
        self._position, self.problem = position, None
        self.synced.set()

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
            self._on_change(key, obj)

    def _report_deletion(self, key: Key) -> None:
        del self._known[key]
        self._on_change(key, None)


def _version(obj: Json) -> int:
    return int(obj["metadata"]["resourceVersion"])
