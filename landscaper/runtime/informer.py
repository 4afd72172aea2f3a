"""Lists and watches one kind, and recovers from dropped, silent and expired connections.

An `Informer` reports objects as JSON, and a `TypedInformer` as the model of their kind.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any, Generic, NoReturn, TypeVar

import structlog
from pydantic import ValidationError

from landscaper.api import names
from landscaper.api.meta.base import Json, Key, Kind, Resource
from landscaper.api.meta.parsing import read_stored
from landscaper.base.errors import Unreadable
from landscaper.kube.client import PAGE_SIZE, Client, key_of, version_of
from landscaper.kube.errors import ApiError, ConnectionOutdated, Expired
from landscaper.runtime.backoff import backoff

R = TypeVar("R", bound=Resource)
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
        page_size: int = PAGE_SIZE,
    ) -> None:
        """`is_fatal` takes an error and the number of failures in a row. If it returns true, `run` raises.

        With `resumes`, the first list may come from the API server's watch cache, which is several times
        faster than etcd. It is then no older than what the previous leader has seen.
        """
        self._is_fatal = is_fatal
        self.synced = asyncio.Event()
        self.problem: str | None = None
        self.position = 0
        """The resource version up to which every change has been reported."""
        self._client = client
        self._kind = kind
        self._on_change = on_change
        self._namespace = namespace
        self._selectors = selectors
        self._metadata_only = metadata_only
        self._watch_seconds = watch_seconds
        self._page_size = page_size
        self._newest_seen = NEWEST_SEEN.get({}) if resumes else {}
        self._scope = f"{namespace}/{kind.plural}"
        self._resume_from = self._newest_seen.get(self._scope)
        self._known: dict[Key, int] = {}
        self._removed_by_us: dict[Key, int] = {}

    def version_of(self, key: Key) -> int:
        """Returns the resource version that was last reported, or 0 for an object that is missing."""
        return self._known.get(key, 0)

    async def refresh(self, key: Key) -> None:
        """Reads one object and reports it, for a caller who suspects that the watch is behind."""
        known = self._known.get(key, 0)
        if live := await self._client.get(self._kind, key):
            self.wrote(live)
        else:
            self.removed(key, known)

    async def report_again(self, namespace: str) -> None:
        """Reports a namespace's objects once more. Those that have just changed are left to the watch."""
        async for page in self._client.pages(self._kind, namespace, self._selectors, self._metadata_only):
            for obj in page["items"]:
                if self._known.get(key_of(obj)) == version_of(obj):
                    self._pass_on(key_of(obj), obj)

    def wrote(self, obj: Json) -> None:
        """Reports the response to our own write at once, so that no reconcile acts on the state before it."""
        metadata = obj["metadata"]
        if metadata.get("deletionTimestamp") and not metadata.get("finalizers"):
            # This response has the version from before the write, which the watch may have passed.
            self.removed(key_of(obj), version_of(obj))
        elif version_of(obj) > self.position:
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
        selectors = dict(self._selectors)
        if self._resume_from:
            selectors.update(resourceVersion=str(self._resume_from), resourceVersionMatch="NotOlderThan")
        async for page in self._client.pages(
            self._kind,
            self._namespace,
            selectors,
            self._metadata_only,
            self._watch_seconds + 1,
            self._page_size,
        ):
            position = version_of(page)
            if position < self.position:
                self._known, self._removed_by_us = dict.fromkeys(self._known, 0), {}
                self.position = self._newest_seen[self._scope] = 0
            for obj in page["items"]:
                listed.add(key_of(obj))
                self._report_update(obj)
        for key in [key for key, version in self._known.items() if key not in listed and version <= position]:
            self._report_deletion(key)
        self._removed_by_us = {key: seen for key, seen in self._removed_by_us.items() if key in listed}
        self.position, self.problem, self._resume_from = position, None, None
        self.synced.set()

    async def _watch(self) -> None:
        events = self._client.watch(
            self._kind,
            self._namespace,
            self._selectors,
            str(self.position),
            self._watch_seconds,
            self._metadata_only,
        )
        async with aclosing(events):
            async for event, obj in events:
                self.position = version_of(obj)
                if event == "DELETED":
                    key = key_of(obj)
                    self._note(self.position)
                    if self._removed_by_us.get(key, 0) <= self.position:
                        self._removed_by_us.pop(key, None)
                    if key in self._known and self._known[key] <= self.position:
                        self._report_deletion(key)
                elif event != "BOOKMARK":
                    self._report_update(obj)

    def _report_update(self, obj: Json) -> None:
        key, version = key_of(obj), version_of(obj)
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


class TypedInformer(Informer, Generic[R]):
    """Reports each object as its model, or None once it is gone.

    To cache the objects, pass the `replace` of a Store or the `observe` of a Landscape as `on_change`.
    """

    def __init__(
        self,
        client: Client,
        model: type[R],
        on_change: Callable[[Key, R | None], object],
        namespace: str = "",
        is_wanted: Callable[[Key, Json], bool] = lambda key, obj: True,
        on_unreadable: Callable[[Key, Json, str], None] | None = None,
        **options: Any,
    ) -> None:
        """An object that fails `is_wanted` is not parsed, and is reported as gone.

        One that the model refuses goes to `on_unreadable`, with the reason. Without that function, it is
        logged and reported as gone. The `options` are those of `Informer`.
        """
        super().__init__(client, model.kind, self._parse, namespace, **options)
        self._model = model
        self._on_resource = on_change
        self._is_wanted = is_wanted
        self._on_unreadable = on_unreadable or self._drop

    def _parse(self, key: Key, obj: Json | None) -> None:
        if not obj or not self._is_wanted(key, obj):
            self._on_resource(key, None)
            return
        annotations = obj["metadata"].get("annotations") or {}
        if names.LAST_APPLIED in annotations:
            # This annotation is a second copy of the object, including a Secret's content.
            annotations[names.LAST_APPLIED] = ""
        try:
            resource = read_stored(self._model, obj)
        except Unreadable as error:
            self._on_unreadable(key, obj, str(error))
        else:
            self._on_resource(key, resource)

    def _drop(self, key: Key, _: Json, problem: str) -> None:
        log.error(problem, namespace=key.namespace)
        self._on_resource(key, None)
