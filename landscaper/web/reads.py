"""Reads what the cache of the landscape does not hold, such as logs and plans, with one person's rights."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from cachetools import TTLCache

from landscaper.api.meta.base import Json, Key, Kind, Resource
from landscaper.base.tasks import until_first
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Forbidden, Unreachable
from landscaper.runtime.watch import Changes, Selection, Watch
from landscaper.sources.access import AccessPolicy
from landscaper.web.tasks import Tasks, Work
from landscaper.web.watched import Watched

T = TypeVar("T")
_Answers = TTLCache[Hashable, asyncio.Task[Any], float]

_FRESH_SECONDS = 2
_RIGHTS_SECONDS = 25
_ANSWER_SECONDS = 15
_PLANS_AT_ONCE = 3
# An open page is rendered more often than this, even if nothing changes.
_UNUSED_SECONDS = 60


@dataclass
class _Listing:
    watch: Watch
    uses: Changes = field(default_factory=Changes)

    async def until_unused(self) -> None:
        while await self.uses.since(self.uses.count, _UNUSED_SECONDS):
            pass


@dataclass
class Shared:
    """What the reads of all people have in common."""

    watched: Watched
    access_policy: AccessPolicy = field(default_factory=AccessPolicy)
    """Where a plan may fetch from."""
    tasks: Tasks = field(default_factory=Tasks)
    listings: dict[Selection, _Listing] = field(default_factory=dict)


class Reads:
    def __init__(self, shared: Shared, client: Client) -> None:
        self.client = client
        self.access_policy = shared.access_policy
        self._shared, self._watched = shared, shared.watched
        self._recent: _Answers = TTLCache(256, _FRESH_SECONDS)
        self._rights: _Answers = TTLCache(256, _RIGHTS_SECONDS)
        self._slow: _Answers = TTLCache(16, 3600)
        self._slow_slots = asyncio.Semaphore(_PLANS_AT_ONCE)

    async def recent(self, key: Hashable, read: Work[T]) -> T:
        return await self._answer(self._recent, key, read)

    async def listed(self, kind: Kind, namespace: str, selectors: Mapping[str, str]) -> list[Json]:
        """Returns objects, and watches them for as long as some page keeps asking.

        All who may list them share the watch, which has the credentials of the first.
        """
        if not await self._may("list", kind, Key(namespace, "")):
            raise Forbidden(f"your user may not list {kind.plural} in the namespace {namespace}", 403)
        selection = Selection(kind, namespace, tuple(selectors.items()))
        if not (listing := self._shared.listings.get(selection)):
            listing = await self.recent(selection, partial(self._watch, selection))
        listing.uses.notify()
        return list(listing.watch.objects.values())

    async def _watch(self, selection: Selection) -> _Listing:
        watch, listings = Watch(self.client, self._watched.changes), self._shared.listings
        listing, informer = _Listing(watch), watch.start(selection, is_fatal=lambda *_: True)

        async def follow() -> None:
            try:
                await until_first(watch.until_failure(informer), listing.until_unused())
            finally:
                # A page that is still open starts a new watch, or shows why it cannot.
                if listings.get(selection) is listing:
                    del listings[selection]
                    watch.changes.notify()
                await watch.close()

        self._shared.tasks.start(follow)
        await watch.until_listed(informer)
        if not watch.informers[informer].done():
            listings[selection] = listing
        return listing

    def in_background(self, key: Hashable, read: Work[T]) -> asyncio.Task[T]:
        """Starts slow work, such as a plan, once for each key. Pages are woken when it ends."""

        async def in_turn() -> T:
            async with self._slow_slots:
                return await read()

        if not (task := self._slow.get(key)):
            task = self._slow[key] = self._shared.tasks.start(in_turn)
            task.add_done_callback(lambda _: self._watched.changes.notify())
        return task

    async def may_patch(self, subject: Resource) -> bool:
        """This only hides buttons. The API server checks each action itself."""
        try:
            return await self._may("patch", subject.kind, subject.key)
        except ApiError:
            return False

    async def _may(self, verb: str, kind: Kind, key: Key) -> bool:
        try:
            return await self._answer(
                self._rights, (verb, kind, key), partial(self.client.may, verb, kind, key)
            )
        except ApiError:
            self._rights.pop((verb, kind, key), None)
            raise

    async def _answer(self, answers: _Answers, key: Hashable, read: Work[T]) -> T:
        if self._watched.problem:
            raise Unreachable("the cluster is out of reach")
        if not (task := answers.get(key)):
            task = answers[key] = self._shared.tasks.start(partial(in_time, read))
        answer: T = await asyncio.shield(task)
        return answer


async def in_time(read: Callable[[], Awaitable[T]]) -> T:
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            return await read()
    except TimeoutError:
        raise Unreachable("the cluster does not answer") from None
