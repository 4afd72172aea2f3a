"""Tests of the work queue's deduplication, retries and priorities."""

import asyncio

from landscaper.base.tasks import stop, until_first
from landscaper.runtime.workqueue import Retry, WorkQueue


async def test_a_key_is_queued_once_never_processed_concurrently_and_never_lost():
    log, done = [], asyncio.Event()

    async def work(key):
        log.append(f"+{key}")
        if len(log) == 1:
            queue.add(key)
            queue.add(key)
        await asyncio.sleep(0)
        log.append(f"-{key}")
        if len(log) == 4:
            done.set()

    queue = WorkQueue(work)
    queue.add("a")
    queue.add("a")
    await until_first(queue.run(4), done.wait())
    assert log == ["+a", "-a", "+a", "-a"]
    assert len(queue) == 0


async def test_a_failed_key_is_requeued_and_does_not_block_others():
    log, done = [], asyncio.Event()

    async def work(key):
        log.append(key)
        if key == "bad" and log.count(key) < 3:
            raise Retry
        if key == "bad":
            done.set()

    queue = WorkQueue(work)
    queue.add("bad")
    queue.add("good")
    await until_first(queue.run(1), done.wait())
    assert log == ["bad", "good", "bad", "bad"]


async def test_low_priority_keys_go_last_until_they_are_added_normally():
    taken, done = [], asyncio.Event()

    async def work(key):
        taken.append(key)
        if not len(queue):
            done.set()

    queue = WorkQueue(work)
    for key, when_idle in (("a", True), ("b", True), ("c", False), ("b", False), ("c", True)):
        queue.add(key, when_idle)
    running = asyncio.create_task(queue.run(1))
    await done.wait()
    await stop([running])
    assert taken == ["c", "b", "a"]


async def test_a_tenant_with_many_queues_takes_turns_with_one_that_has_a_single_queue():
    taken, done = [], asyncio.Event()

    async def work(key):
        taken.append(key)
        await asyncio.sleep(0)
        if len(taken) == 101:
            done.set()

    queue = WorkQueue(work, tenant_of=lambda key: key)
    for number in range(100):
        queue.add(f"large/target-{number}")
    queue.add("small/target")
    await until_first(queue.run(1), done.wait())
    assert taken.index("small/target") < 20
