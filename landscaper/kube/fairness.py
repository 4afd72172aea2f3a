"""Shares capacity fairly among tenants, and stops writes once a Lease may be lost.

Both rest on context variables, which a task inherits from the task that started it.
"""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable
from contextvars import ContextVar

TENANT: ContextVar[str] = ContextVar("tenant", default="")
# Each function returns whether a Lease that the work depends on is certainly still held.
FENCES: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("fences", default=())


class FairSemaphore:
    """A semaphore that serves tenants round-robin, so one tenant's long queue hardly delays the others."""

    def __init__(self, slots: int) -> None:
        self._free = slots
        self._queues: OrderedDict[str, deque[asyncio.Future[None]]] = OrderedDict()

    async def __aenter__(self) -> None:
        if self._free:
            self._free -= 1
            return
        waiter = asyncio.get_running_loop().create_future()
        self._queues.setdefault(TENANT.get(), deque()).append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled():
                self.add_slot()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.add_slot()

    def add_slot(self) -> None:
        while self._queues:
            tenant, queue = self._queues.popitem(last=False)
            waiter = queue.popleft()
            if queue:
                self._queues[tenant] = queue
            if not waiter.done():
                waiter.set_result(None)
                return
        self._free += 1
