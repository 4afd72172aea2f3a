"""Gives each tenant threads of its own for `asyncio.to_thread` and for looking up host names."""

import asyncio
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import RLock
from typing import Any, TypeVar

from landscaper.kube.fairness import TENANT

T = TypeVar("T")


class TenantThreads(ThreadPoolExecutor):
    """Keeps a pool for each tenant that has work. In one shared pool, large files could fill every thread."""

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


def use_tenant_threads() -> None:
    asyncio.get_running_loop().set_default_executor(TenantThreads())
