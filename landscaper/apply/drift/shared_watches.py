"""Shares one watch for each cluster, kind and tenant among all the items that manage such objects."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import NamedTuple

from landscaper.api import names
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.base.digests import digest
from landscaper.base.tasks import stop, until_first
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, ConnectionOutdated
from landscaper.runtime.informer import Informer

_Listener = Callable[["Watch", Key], None]
# Keeps a pooled client open while its context lasts.
Connect = Callable[[], AbstractAsyncContextManager[Client]]

# A watch outlasts its last listener by this long, so that an item's next job does not cost a new list.
_LINGER_SECONDS = 5


def _stamp_of(obj: Json, kind: str) -> str:
    """Returns a digest that changes with anything that a manifest can set.

    It ignores the status if the kind has a `generation`.
    """
    metadata = obj["metadata"]
    # These kinds keep a generation that was copied from another object, and never raise it.
    generation = None if kind in ("ConfigMap", "Secret") else metadata.get("generation")
    content = generation or metadata["resourceVersion"]
    settable = map(metadata.get, ("labels", "annotations", "finalizers", "ownerReferences"))
    return digest([metadata["uid"], content, *settable], 12)


class ObservedVersion(NamedTuple):
    """A version of an object that a check has seen. An object that is missing has an empty stamp."""

    stamp: str
    version: int

    @classmethod
    def of(cls, obj: Json | None) -> "ObservedVersion":
        return (
            cls(_stamp_of(obj, obj["kind"]), int(obj["metadata"]["resourceVersion"])) if obj else cls("", 0)
        )


class Watch:
    """A metadata-only watch of the objects of one kind that one tenant's items manage."""

    def __init__(
        self, client: Client, kind: Kind, tenant: str, namespace: str, lease: AsyncExitStack
    ) -> None:
        """`lease` keeps the client open, and is closed when the watch ends. Without a `tenant`, it sees all
        objects.
        """
        self.kind = kind
        self.problem: ApiError | None = None
        self.ended = asyncio.Event()
        selector = {"labelSelector": f"{names.MANAGED}={tenant}"} if tenant else {}
        self.informer = Informer(
            client, kind, self._on_change, namespace, selector, True, is_fatal=_should_give_up
        )
        self.answered = asyncio.Event()
        """Is set once the first list has finished, or the watch has given up."""
        self._stamps: dict[Key, str] = {}
        self._listeners: dict[Key, tuple[_Listener, ...]] = {}
        self._unused: asyncio.TimerHandle | None = None
        self.task = asyncio.create_task(self._run(lease))

    def add_listener(self, key: Key, listener: _Listener) -> None:
        """Calls `listener` for each change to the object, and when the watch has failed."""
        self._listeners[key] = (*self._listeners.get(key, ()), listener)
        if self._unused:
            self._unused.cancel()
            self._unused = None

    def remove_listener(self, key: Key, listener: _Listener) -> None:
        if others := tuple(other for other in self._listeners.pop(key, ()) if other != listener):
            self._listeners[key] = others
        if not self._listeners and not self._unused:
            self._unused = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.ended.set)

    def stamp(self, key: Key) -> str:
        return self._stamps.get(key, "")

    def shows_change(self, key: Key, seen: ObservedVersion) -> bool:
        # If the watch has not reached our own last write yet, it will send another event.
        return self.informer.position >= seen.version and self.stamp(key) != seen.stamp

    async def _run(self, lease: AsyncExitStack) -> None:
        async with lease:
            try:
                await until_first(self.informer.run(), self._announce_list())
            except ApiError as error:
                self.problem = error
                self.ended.set()
                self.answered.set()
                for key in self._listeners:
                    self._notify(key)

    async def _announce_list(self) -> None:
        await self.informer.synced.wait()
        self.answered.set()
        await self.ended.wait()

    def _on_change(self, key: Key, obj: Json | None) -> None:
        if obj:
            self._stamps[key] = _stamp_of(obj, self.kind.name)
        else:
            self._stamps.pop(key, None)
        self._notify(key)

    def _notify(self, key: Key) -> None:
        for listener in self._listeners.get(key, ()):
            listener(self, key)


def _should_give_up(error: ApiError, failures: int) -> bool:
    """Returns whether a watch should give up.

    Its items then read their Targets again, which may have new credentials or a new address.
    """
    return error.status == 403 or failures > (2 if error.status in (401, 404) else 8)


class SharedWatches:
    def __init__(self) -> None:
        self._watches: dict[tuple[Client, Kind, str, str], Watch] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def running(self, client: Client, kind: Kind, tenant: str, namespace: str = "") -> Watch | None:
        watch = self._watches.get((client, kind, tenant, namespace))
        return watch if watch and not watch.ended.is_set() else None

    async def get(self, client: Client, kind: Kind, tenant: str, namespace: str, connect: Connect) -> Watch:
        """Returns the running watch, or starts one. The caller must add a listener before it awaits again."""
        scope = client, kind, tenant, namespace
        if watch := self.running(*scope):
            return watch
        # The watch outlives the check that starts it, so it holds the client itself.
        lease = AsyncExitStack()
        if await lease.enter_async_context(connect()) is not client:
            await lease.aclose()
            raise ConnectionOutdated("the Target's credentials have changed")
        watch = self._watches[scope] = Watch(*scope, lease)

        def forget(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if self._watches.get(scope) is watch:
                del self._watches[scope]

        self._tasks.add(watch.task)
        watch.task.add_done_callback(forget)
        return watch

    async def close(self) -> None:
        await stop(self._tasks)
