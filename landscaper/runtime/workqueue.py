"""A queue of keys: each waits once however often it is added, and no two workers have the same one."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NoReturn, TypeVar

import structlog

from landscaper.runtime.backoff import backoff

K = TypeVar("K", bound=Hashable)
log = structlog.get_logger()


class Retry(Exception):
    """An expected failure that has been reported already."""


class WorkQueue(Generic[K]):
    def __init__(self, work: Callable[[K], Awaitable[float | None]]) -> None:
        """`work` returns the seconds after which its key is due again, if any. If it raises, it backs off."""
        self._work = work
        self._waiting: OrderedDict[K, None] = OrderedDict()
        self._available = asyncio.Semaphore(0)
        self._added_while_active: dict[K, bool] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, key: K) -> None:
        if key in self._added_while_active:
            self._added_while_active[key] = True
        elif key not in self._waiting:
            self._waiting[key] = None
            self._available.release()

    async def run(self, workers: int) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(workers):
                    group.create_task(self._serve())
        finally:
            for timer in self._timers.values():
                timer.cancel()

    async def _serve(self) -> NoReturn:
        while True:
            await self._available.acquire()
            key, _ = self._waiting.popitem(last=False)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            self._added_while_active[key] = False
            delay = await self._attempt(key)
            if self._added_while_active.pop(key):
                self.add(key)
            elif delay is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(max(delay, 0), self.add, key)
            # Work that needed no I/O must not keep the watches and the lease waiting.
            await asyncio.sleep(0)

    async def _attempt(self, key: K) -> float | None:
        try:
            delay = await self._work(key)
        except Exception as error:
            if not isinstance(error, Retry):
                log.exception("unexpected error", key=str(key))
            self._failures[key] = self._failures.get(key, 0) + 1
            return backoff(self._failures[key])
        self._failures.pop(key, None)
        return delay
