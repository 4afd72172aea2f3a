"""A work queue of keys. A key is queued once however often it is added, and one worker at a time has it."""

import asyncio
import contextvars
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

import structlog
from prometheus_client import Gauge, Histogram

from landscaper.kube.errors import ApiError, Conflict, NotFound
from landscaper.kube.fairness import TENANT, FairSemaphore
from landscaper.runtime.backoff import backoff

K = TypeVar("K", bound=Hashable)
log = structlog.get_logger()

_DEPTH = Gauge("landscaper_queue_depth", "Keys that wait in a queue", ["queue"])
_WAIT_SECONDS = Histogram(
    "landscaper_queue_wait_seconds", "Time in a queue", ["queue"], buckets=(0.01, 0.1, 1, 10, 60)
)

_TENANTS_AT_FULL_SPEED = 8


class Retry(Exception):
    """Requeues the key with backoff and logs nothing, for a failure that has been reported already."""


class _TenantQueue(Generic[K]):
    """One tenant's queued keys, each with the time at which it was added."""

    def __init__(self) -> None:
        self._due: OrderedDict[K, float] = OrderedDict()
        self._idle: OrderedDict[K, float] = OrderedDict()

    def __len__(self) -> int:
        return len(self._due) + len(self._idle)

    def add(self, key: K, when_idle: bool) -> bool:
        """Queues the key, and returns whether it was not queued before."""
        new = key not in self._due and key not in self._idle
        if not when_idle:
            self._due.setdefault(key, self._idle.pop(key, time.monotonic()))
        elif new:
            self._idle[key] = time.monotonic()
        return new

    def pop(self) -> tuple[K, float]:
        return (self._due or self._idle).popitem(last=False)


class WorkQueue(Generic[K]):
    def __init__(
        self,
        work: Callable[[K], Awaitable[float | None]],
        name: str = "other",
        tenant_of: Callable[[K], str] = lambda _: "",
    ) -> None:
        """`work` returns the seconds after which to requeue its key, or None.

        If it raises, the key is requeued with backoff. Anything but Retry and ApiError is logged as a bug.
        `tenant_of` may return "TENANT/GROUP". Each group then has its own workers, within the tenant's share.
        """
        self._work = work
        self._tenant_of = tenant_of
        self._waiting: defaultdict[str, _TenantQueue[K]] = defaultdict(_TenantQueue)
        self._busy: Counter[str] = Counter()
        self._added_while_active: dict[K, asyncio.Event] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}
        self._group: asyncio.TaskGroup | None = None
        self._context = contextvars.Context()
        self._workers = 0
        self._all_tenants = FairSemaphore(0)
        self._waited = _WAIT_SECONDS.labels(name)
        _DEPTH.labels(name).set_function(self.__len__)

    def __len__(self) -> int:
        return sum(map(len, self._waiting.values()))

    def add(self, key: K, when_idle: bool = False) -> None:
        """Queues the key. With `when_idle`, all other keys of its tenant go first."""
        if key in self._added_while_active:
            self._added_while_active[key].set()
        elif self._waiting[tenant := self._tenant_of(key)].add(key, when_idle):
            self._start_worker(tenant)

    async def added_again(self, key: K, timeout: float) -> None:
        """Lets the work on a key wait until the key is added again. The caller then does that work too."""
        added = self._added_while_active[key]
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await added.wait()
        added.clear()

    async def run(self, workers: int) -> None:
        """Processes keys until it is cancelled.

        Each tenant has up to `workers` of its own, so one whose work hangs holds up no other.
        """
        self._workers, self._all_tenants = workers, FairSemaphore(workers * _TENANTS_AT_FULL_SPEED)
        self._context = contextvars.copy_context()
        try:
            async with asyncio.TaskGroup() as self._group:
                try:
                    for tenant, queue in self._waiting.items():
                        for _ in range(min(len(queue), workers)):
                            self._start_worker(tenant)
                    await asyncio.Event().wait()
                finally:
                    self._workers = 0
        finally:
            for timer in self._timers.values():
                timer.cancel()

    def _start_worker(self, tenant: str) -> None:
        if self._group and self._busy[tenant] < self._workers:
            self._busy[tenant] += 1
            self._group.create_task(self._run_worker(tenant), context=self._context.copy())

    async def _run_worker(self, tenant: str) -> None:
        TENANT.set(tenant.partition("/")[0])
        while self._waiting.get(tenant):
            async with self._all_tenants:
                if queue := self._waiting.get(tenant):
                    await self._process(*queue.pop())
            # Work that needed no I/O must not keep the watches and the lease waiting.
            await asyncio.sleep(0)
        self._waiting.pop(tenant, None)
        self._busy[tenant] -= 1
        if not self._busy[tenant]:
            del self._busy[tenant]

    async def _process(self, key: K, since: float) -> None:
        self._waited.observe(time.monotonic() - since)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        self._added_while_active[key] = asyncio.Event()
        delay = await self._attempt(key)
        if self._added_while_active.pop(key).is_set():
            self.add(key)
        elif delay is not None:
            self._timers[key] = asyncio.get_running_loop().call_later(max(delay, 0), self.add, key)

    async def _attempt(self, key: K) -> float | None:
        try:
            delay = await self._work(key)
        except Exception as error:
            _log_failure(key, error)
            self._failures[key] = self._failures.get(key, 0) + 1
            return backoff(self._failures[key])
        self._failures.pop(key, None)
        return delay


def _log_failure(key: Hashable, error: Exception) -> None:
    # Conflict and NotFound only mean that the cache was stale.
    if isinstance(error, Retry | Conflict | NotFound):
        return
    if isinstance(error, ApiError):
        log.warning("a request failed", key=str(key), error=str(error))
    else:
        log.exception("unexpected error", key=str(key))
