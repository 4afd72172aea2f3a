"""Shares one watch for each cluster, kind and tenant among all the items that manage such objects."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from landscaper.api import names
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.formats.digests import digest
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import stop, until_first

_Listener = Callable[[Key], None]


def stamp_of(obj: Json) -> str:
    """Returns a digest that changes with anything that a manifest can set.

    It ignores the status if the kind has a `generation`.
    """
    metadata = obj["metadata"]
    content = metadata.get("generation") or metadata["resourceVersion"]
    settable = map(metadata.get, ("labels", "annotations", "finalizers", "ownerReferences"))
    return digest([metadata["uid"], content, *settable], 12)


class Watch:
    """A metadata-only watch of the objects of one kind that one tenant's items manage."""

    def __init__(self, client: Client, kind: Kind, tenant: str, namespace: str) -> None:
        self.stamps: dict[Key, str] = {}
        self.problem: ApiError | None = None
        self.listeners: defaultdict[Key, set[_Listener]] = defaultdict(set)
        selector = {"labelSelector": f"{names.MANAGED}={tenant}"}
        self.informer = Informer(
            client, kind, self._on_change, namespace, selector, True, is_fatal=_should_give_up
        )
        self.answered = asyncio.Event()
        """Is set once the first list has finished, or the watch has given up."""
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            await until_first(self.informer.run(), self._announce_list())
        except ApiError as error:
            self.problem = error
            self._notify_all()

    async def _announce_list(self) -> None:
        await self.informer.synced.wait()
        self._notify_all()
        await asyncio.Event().wait()

    def _notify_all(self) -> None:
        self.answered.set()
        for key, listeners in self.listeners.items():
            for listener in listeners:
                listener(key)

    def _on_change(self, key: Key, obj: Json | None) -> None:
        if obj:
            self.stamps[key] = stamp_of(obj)
        else:
            self.stamps.pop(key, None)
        for listener in self.listeners.get(key, ()):
            listener(key)


def _should_give_up(error: ApiError, failures: int) -> bool:
    """Returns whether a watch should give up.

    Its items then read their Targets again, which may have new credentials or a new address.
    """
    return error.status == 403 or failures > (2 if error.status in (401, 404) else 8)


class SharedWatches:
    def __init__(self) -> None:
        self._watches: dict[tuple[Client, Kind, str, str], Watch] = {}

    @asynccontextmanager
    async def following(
        self, client: Client, kind: Kind, tenant: str, namespace: str, keys: list[Key], listener: _Listener
    ) -> AsyncIterator[Watch]:
        """Calls `listener` for each change to one of `keys`, and for all once the watch lists or fails."""
        scope = client, kind, tenant, namespace
        if scope not in self._watches or self._watches[scope].problem:
            self._watches[scope] = Watch(*scope)
        watch = self._watches[scope]
        for key in keys:
            watch.listeners[key].add(listener)
        try:
            yield watch
        finally:
            for key in keys:
                watch.listeners[key].discard(listener)
                if not watch.listeners[key]:
                    del watch.listeners[key]
            if not watch.listeners:
                if self._watches.get(scope) is watch:
                    del self._watches[scope]
                await stop([watch.task])
