"""Shares one watch for each cluster, kind and tenant among all the items that manage such objects."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import NamedTuple

from landscaper.api import names
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.formats.digests import digest
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, ConnectionOutdated
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import stop, until_first

_Listener = Callable[["Watch", Key], None]
# Keeps a pooled client open while its context lasts.
Connect = Callable[[], AbstractAsyncContextManager[Client]]

# A watch outlasts its last listener by this long, so that an item's next job does not cost a new list.
_LINGER_SECONDS = 5


def stamp_of(obj: Json) -> str:
    """Returns a digest that changes with anything that a manifest can set.

    It ignores the status if the kind has a `generation`.
    """
    metadata = obj["metadata"]
    content = metadata.get("generation") or metadata["resourceVersion"]
    settable = map(metadata.get, ("labels", "annotations", "finalizers", "ownerReferences"))
    return digest([metadata["uid"], content, *settable], 12)


class ObservedVersion(NamedTuple):
    """A version of an object that has been checked for drift."""

    stamp: str
    version: int

    @classmethod
    def of(cls, obj: Json) -> "ObservedVersion":
        return cls(stamp_of(obj), int(obj["metadata"]["resourceVersion"]))


class Watch:
    """A metadata-only watch of the objects of one kind that one tenant's items manage."""

    def __init__(
        self, client: Client, kind: Kind, tenant: str, namespace: str, lease: AsyncExitStack
    ) -> None:
        """`lease` keeps the client open, and is closed when the watch ends. Without a `tenant`, it sees all
        objects.
        """
        self.kind = kind
        self.stamps: dict[Key, str] = {}
        self.problem: ApiError | None = None
        self.ended = False
        selector = {"labelSelector": f"{names.MANAGED}={tenant}"} if tenant else {}
        self.informer = Informer(
            client, kind, self._on_change, namespace, selector, True, is_fatal=_should_give_up
        )
        self.answered = asyncio.Event()
        """Is set once the first list has finished, or the watch has given up."""
        self._listeners: dict[Key, tuple[_Listener, ...]] = {}
        self._unused: asyncio.TimerHandle | None = None
        self._stop = asyncio.Event()
        self.task = asyncio.create_task(self._run(lease))

    def add_listener(self, key: Key, listener: _Listener) -> None:
        """Calls `listener` for each change to the object, and when the watch has listed or has failed."""
        self._listeners[key] = (*self._listeners.get(key, ()), listener)
        if self._unused:
            self._unused.cancel()
            self._unused = None

    def remove_listener(self, key: Key, listener: _Listener) -> None:
        if others := tuple(each for each in self._listeners.pop(key, ()) if each != listener):
            self._listeners[key] = others
        if not self._listeners and not self._unused:
            self._unused = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._end)

    def shows_change(self, key: Key, seen: ObservedVersion) -> bool:
        # If the watch has not reached our own last write yet, it will send another event.
        return self.informer.position >= seen.version and self.stamps.get(key) != seen.stamp

    def _end(self) -> None:
        self.ended = True
        self._stop.set()

    async def _run(self, lease: AsyncExitStack) -> None:
        async with lease:
            try:
                await until_first(self.informer.run(), self._announce_list())
            except ApiError as error:
                self.problem, self.ended = error, True
                self._notify_all()

    async def _announce_list(self) -> None:
        await self.informer.synced.wait()
        self._notify_all()
        await self._stop.wait()

    def _notify_all(self) -> None:
        self.answered.set()
        for key, listeners in self._listeners.items():
            for listener in listeners:
                listener(self, key)

    def _on_change(self, key: Key, obj: Json | None) -> None:
        if obj:
            self.stamps[key] = stamp_of(obj)
        else:
            self.stamps.pop(key, None)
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
        return watch if watch and not watch.ended else None

    async def get(self, client: Client, kind: Kind, tenant: str, namespace: str, connect: Connect) -> Watch:
        """Returns the running watch, or starts one. The caller must add a listener before it awaits again."""
        scope = client, kind, tenant, namespace
        if watch := self.running(*scope):
            return watch
        # The watch outlives the monitor that starts it, so it holds the client itself.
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
