"""Tests that one tenant cannot take all workers, all threads or every turn of the event loop."""

import asyncio
import threading
import time

from landscaper.base.errors import OverLimit
from landscaper.base.tasks import stop
from landscaper.kube.fairness import TENANT, FairLoop, TenantThreads
from landscaper.runtime import workers as pool


def as_tenant(name, start):
    async def run():
        TENANT.set(name)
        return await start()

    return asyncio.create_task(run())


async def test_a_worker_is_left_for_other_tenants(monkeypatch):
    monkeypatch.setattr(pool, "_SLOW_SECONDS", 0)
    workers = pool.Workers()
    stuck = [as_tenant("stuck", lambda: workers.call(time.sleep, 3600)) for _ in range(10)]
    try:
        # The first call could be served before the stuck ones have taken their workers.
        for _ in range(3):
            async with asyncio.timeout(120):
                assert await as_tenant("other", lambda: workers.call(abs, -1)) == 1
        too_large = await workers.call(bytes, 65 * 2**20)
        assert isinstance(too_large, OverLimit)
        assert "a result of more than 64 MiB" in str(too_large)
    finally:
        await stop(stuck)
        await workers.close()


async def test_a_tenant_whose_threads_are_all_busy_blocks_no_other():
    threads, release, loop = TenantThreads(2), threading.Event(), asyncio.get_running_loop()
    stuck = [as_tenant("stuck", lambda: loop.run_in_executor(threads, release.wait)) for _ in range(10)]
    try:
        async with asyncio.timeout(120):
            assert await as_tenant("other", lambda: loop.run_in_executor(threads, abs, -1))
    finally:
        release.set()
    assert await asyncio.gather(*stuck) == [True] * 10


async def test_other_tenants_go_between_the_slow_calls_of_one():
    fair, order = FairLoop(), []

    def slow():
        until = time.thread_time() + 0.06
        while time.thread_time() < until:
            pass
        order.append("slow")

    calls = [as_tenant("busy", lambda: fair.call(slow)) for _ in range(3)]
    await asyncio.gather(*calls, as_tenant("other", lambda: fair.call(lambda: order.append("other"))))
    assert order == ["slow", "other", "slow", "slow"]


async def test_an_idle_worker_ends_and_the_next_call_starts_another(monkeypatch):
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0)
    workers = pool.Workers()
    try:
        assert await workers.call(abs, -1) == 1
        (first,) = workers._processes
        async with asyncio.timeout(120):
            await first.wait()
            assert await workers.call(abs, -2) == 2
        assert first not in workers._processes
    finally:
        await workers.close()
