"""Who a request is for, and whether this process may still write. Tasks inherit both."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable
from contextvars import ContextVar

TENANT: ContextVar[str] = ContextVar("tenant", default="")
# Each says whether a Lease that the work depends on is certainly still held.
FENCES: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("fences", default=())


class FairSemaphore:
    """A semaphore that serves tenants in rotation, so that a long line of one delays the others little."""

    def __init__(self, places: int) -> None:
        self._free = places
        self._lines: OrderedDict[str, deque[asyncio.Future[None]]] = OrderedDict()

    async def __aenter__(self) -> None:
        if self._free:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._lines.setdefault(TENANT.get(), deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled():
                self.add_slot()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.add_slot()

    def add_slot(self) -> None:
        while self._lines:
            tenant, line = self._lines.popitem(last=False)
            turn = line.popleft()
            if line:
                self._lines[tenant] = line
            if not turn.done():
                turn.set_result(None)
                return
        self._free += 1
