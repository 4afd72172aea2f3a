"""Shares capacity fairly among tenants, and stops writes once a Lease may be lost.

Both rest on context variables, which a task inherits from the task that started it.
"""

import asyncio
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock
from typing import Any, TypeVar

T = TypeVar("T")

TENANT: ContextVar[str] = ContextVar("tenant", default="")
# Each function returns whether a Lease that the work depends on is certainly still held.
FENCES: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("fences", default=())

_SLOW_SECONDS = 0.05
_PAUSE_SHARE = 0.25


class FairLoop:
    """Calls functions on the event loop. After a slow call, that tenant's next one waits a little.

    Without the pause, dozens of slow calls could run back to back while watches and Leases wait.
    """

    def __init__(self) -> None:
        self._pauses: dict[str, asyncio.Event] = {}

    async def call(self, function: Callable[[], T]) -> T:
        tenant = TENANT.get()
        while pause := self._pauses.get(tenant):
            await pause.wait()
        started = time.thread_time()
        try:
            return function()
        finally:
            if (spent := time.thread_time() - started) > _SLOW_SECONDS:
                self._pauses[tenant] = asyncio.Event()
                asyncio.get_running_loop().call_later(spent * _PAUSE_SHARE, self._resume, tenant)

    def _resume(self, tenant: str) -> None:
        self._pauses.pop(tenant).set()


@contextmanager
def unfenced() -> Iterator[None]:
    """Lets writes through whatever has become of the Leases. Each must be safe beside another leader's."""
    token = FENCES.set(())
    try:
        yield
    finally:
        FENCES.reset(token)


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


class TenantThreads(ThreadPoolExecutor):
    """Gives each tenant threads of its own for `asyncio.to_thread` and for looking up host names.

    It keeps a pool for each tenant that has work. In one shared pool, large files could fill every thread.
    """

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(threads)
        self._threads_each = threads
        self._pools: dict[str, ThreadPoolExecutor] = {}
        self._unfinished: Counter[str] = Counter()
        self._pools_lock = RLock()

    def submit(self, function: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        tenant = TENANT.get()
        with self._pools_lock:
            if tenant not in self._pools:
                self._pools[tenant] = ThreadPoolExecutor(self._threads_each)
            future = self._pools[tenant].submit(function, *arguments, **options)
            self._unfinished[tenant] += 1
        future.add_done_callback(lambda _: self._finished(tenant))
        return future

    def _finished(self, tenant: str) -> None:
        with self._pools_lock:
            self._unfinished[tenant] -= 1
            if not self._unfinished[tenant]:
                del self._unfinished[tenant]
                self._pools.pop(tenant).shutdown(wait=False)
