"""Reads what the cache of the landscape does not hold, such as logs and rights. Pages share each read."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from cachetools import TTLCache

from landscaper.api.meta.base import Json, Kind, Resource
from landscaper.base.tasks import stop, until_first
from landscaper.kube.errors import ApiError, Unreachable
from landscaper.operations import actions
from landscaper.runtime.watch import Changes, Selection, Watch
from landscaper.web.watched import Watched

T = TypeVar("T")
Read = Callable[[], Coroutine[Any, Any, T]]
_Tasks = TTLCache[Hashable, asyncio.Task[Any], float]

FRESH_SECONDS = 2
_RIGHTS_SECONDS = 30
_ANSWER_SECONDS = 15
# An open page is rendered more often than this, even if nothing changes.
_UNUSED_SECONDS = 60


@dataclass
class _Listing:
    watch: Watch
    uses: Changes = field(default_factory=Changes)

    async def until_unused(self) -> None:
        while await self.uses.since(self.uses.count, _UNUSED_SECONDS):
            pass


class Reads:
    def __init__(self, watched: Watched) -> None:
        self._watched = watched
        self._recent: _Tasks = TTLCache(256, FRESH_SECONDS)
        self._rights: _Tasks = TTLCache(256, _RIGHTS_SECONDS)
        self._slow: _Tasks = TTLCache(32, 3600)
        self._listings: dict[Selection, _Listing] = {}
        self._running: set[asyncio.Task[Any]] = set()
        self.refusals: Counter[str] = Counter()
        """By an object's UID, how often its plan has turned out outdated. Each time renews the plan."""

    async def recent(self, key: Hashable, read: Read[T]) -> T:
        return await self._answer(self._recent, key, read)

    async def listed(self, kind: Kind, namespace: str, selectors: Mapping[str, str]) -> list[Json]:
        """Returns objects, and watches them for as long as some page keeps asking."""
        selection = Selection(kind, namespace, tuple(selectors.items()))
        if not (listing := self._listings.get(selection)):
            listing = await self.recent(selection, partial(self._watch, selection))
        listing.uses.notify()
        return list(listing.watch.objects.values())

    async def _watch(self, selection: Selection) -> _Listing:
        watch = Watch(self._watched.client, self._watched.changes)
        listing, informer = _Listing(watch), watch.start(selection, is_fatal=lambda *_: True)

        async def follow() -> None:
            try:
                await until_first(watch.until_failure(informer), listing.until_unused())
            finally:
                # A page that is still open starts a new watch, or shows why it cannot.
                if self._listings.get(selection) is listing:
                    del self._listings[selection]
                    watch.changes.notify()
                await watch.close()

        self._start(follow)
        await watch.until_listed(informer)
        if not watch.informers[informer].done():
            self._listings[selection] = listing
        return listing

    def in_background(self, key: Hashable, read: Read[T]) -> asyncio.Task[T]:
        """Starts slow work, such as a plan, once for each key. Pages are woken when it ends."""
        is_new = key not in self._slow
        task = self._task(self._slow, key, read)
        if is_new:
            task.add_done_callback(lambda _: self._watched.changes.notify())
        return task

    async def may_patch(self, subject: Resource) -> bool:
        """This only hides buttons. The API server checks each action itself."""
        kind, review = subject.kind, partial(actions.may_patch, self._watched.client, subject)
        try:
            return await self._answer(self._rights, (kind, subject.key), review)
        except ApiError:
            self._rights.pop((kind, subject.key), None)
            return False

    async def close(self) -> None:
        await stop(self._running)

    async def _answer(self, tasks: _Tasks, key: Hashable, read: Read[T]) -> T:
        async def limited() -> T:
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    return await read()
            except TimeoutError:
                raise Unreachable("the cluster does not answer") from None

        if self._watched.problem:
            raise Unreachable("the cluster is out of reach")
        return await asyncio.shield(self._task(tasks, key, limited))

    def _task(self, tasks: _Tasks, key: Hashable, read: Read[T]) -> asyncio.Task[T]:
        if not (task := tasks.get(key)):
            task = tasks[key] = self._start(read)
        return task

    def _start(self, read: Read[T]) -> asyncio.Task[T]:
        task = asyncio.create_task(read())
        self._running.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # The page that asked may be gone, and asyncio would log the error then.
