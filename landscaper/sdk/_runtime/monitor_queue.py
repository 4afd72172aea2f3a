"""Starts monitors a few at a time, so that thousands of items are never checked, and in memory, at once."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from landscaper.api.meta.base import Key
from landscaper.kube.fairness import TENANT, FairSemaphore
from landscaper.runtime.tasks import stop

# A check that takes longer gives up its slot, so that a cluster that is down holds up only its own items.
_SLOT_SECONDS = 1


@dataclass(slots=True)
class _Lane:
    """The waiting items of one Target."""

    target: Key
    keys: OrderedDict[Key, None] = field(default_factory=OrderedDict)
    tasks: int = 0


class MonitorQueue:
    def __init__(
        self,
        start: Callable[[Key], asyncio.Event],
        at_once: int,
        listed: Callable[[str], asyncio.Event] | None = None,
        pause: Callable[[], float] = lambda: 0,
    ) -> None:
        """`start` returns an event for the end of the first check.

        Nothing in a namespace starts before the event that `listed` returns for it. `pause` returns the
        seconds to wait before the next start.
        """
        self._start = start
        self._at_once = at_once
        self._listed = listed
        self._pause = pause
        self._slots = FairSemaphore(at_once)
        self._lanes: dict[Key, _Lane] = {}
        self._lane_of: dict[Key, _Lane] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False

    def add(self, key: Key, target_name: str) -> None:
        if self._closed:
            return
        target = Key(key.namespace, target_name)
        lane = self._lane_of[key] = self._lanes.setdefault(target, _Lane(target))
        lane.keys[key] = None
        if lane.tasks < self._at_once:
            lane.tasks += 1
            task = asyncio.create_task(self._drain(lane))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.remove)

    def discard(self, key: Key) -> None:
        if lane := self._lane_of.pop(key, None):
            del lane.keys[key]

    async def close(self) -> None:
        self._closed = True
        await stop(self._tasks)

    async def _drain(self, lane: _Lane) -> None:
        TENANT.set(lane.target.namespace)
        try:
            while lane.keys:
                await self._start_next(lane)
        finally:
            lane.tasks -= 1
            if not lane.tasks:
                del self._lanes[lane.target]

    async def _start_next(self, lane: _Lane) -> None:
        if self._listed:
            await self._listed(lane.target.namespace).wait()
        async with self._slots:
            if lane.keys and (pause := self._pause()):
                await asyncio.sleep(pause)
            if not (key := next(iter(lane.keys), None)):
                return
            self.discard(key)
            checked = self._start(key)
            with suppress(TimeoutError):
                async with asyncio.timeout(_SLOT_SECONDS):
                    await checked.wait()
        await checked.wait()
