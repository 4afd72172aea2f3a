"""Runs work that outlives the request which has started it."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

from landscaper.base.tasks import stop

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, T]]


class Tasks:
    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Task[Any]] = {}

    def start(self, work: Work[T], key: Hashable = None) -> asyncio.Task[T]:
        """While work of the same key is running, that is returned and nothing is started."""
        key = key or object()

        def forget(task: asyncio.Task[Any]) -> None:
            del self._running[key]
            if not task.cancelled():
                task.exception()  # The page that asked may be gone, and asyncio would log the error then.

        if key not in self._running:
            self._running[key] = asyncio.create_task(work())
            self._running[key].add_done_callback(forget)
        return self._running[key]

    async def close(self) -> None:
        await stop(self._running.values())
