"""Tests that checks start a few at a time, keep no task, and wake for nothing but a change or a time."""

import asyncio
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.base import Key
from landscaper.apply.drift.shared_watches import ObservedVersion
from landscaper.apply.drift.wakeups import Wakeups
from landscaper.base.errors import TryAgain
from landscaper.base.tasks import stop
from landscaper.deployer import monitors as monitors_module
from landscaper.deployer.monitors import Monitors
from landscaper.deployer.scope import Scope
from landscaper.jobs import check as check_module
from landscaper.jobs.job import Services
from landscaper.kube.errors import ApiError
from landscaper.sdk import Config, Deployer, monitor_job
from tests.builders import ours
from tests.tenant import PATIENCE


class Scripted(Deployer[Config]):
    """Hands each check to the test, which ends it through the future. It is also its own API server."""

    type = "example.com/scripted"
    is_dry_run = False

    def __init__(self):
        self.started, self.written = asyncio.Queue(), asyncio.Queue()

    async def apply(self, job): ...

    async def delete(self, job): ...

    async def monitor(self, job):
        end = asyncio.get_running_loop().create_future()
        self.started.put_nowait(SimpleNamespace(name=job.name, job=job, end=end, task=asyncio.current_task()))
        return await end

    async def get_shared(self, kind, key):
        return None

    async def set_status(self, kind, key, version, status):
        self.written.put_nowait(status)

    async def next(self):
        async with asyncio.timeout(PATIENCE):
            return await self.started.get()

    def succeeded(self, name, target="cluster", namespace="shop"):
        status = {"phase": "Succeeded", "jobID": "1", "jobIDFinished": "1", "observedGeneration": 1}
        obj = ours("DeployItem", name, spec={"type": self.type, "target": {"name": target}})
        obj["metadata"] |= {"namespace": namespace, "generation": 1}
        obj["status"] = status | {"deployer": {"name": "it", "identity": "it", "version": "1"}}
        self.monitors.observe(Key(namespace, name), DeployItem.model_validate(obj), None)


@asynccontextmanager
async def checking(**unlisted):
    deployer, listed = Scripted(), asyncio.Event()
    listed.set()
    informers = {name: SimpleNamespace(synced=event) for name, event in ({"": listed} | unlisted).items()}
    services = Services(deployer, None, None, deployer)
    deployer.monitors = Monitors(deployer, services, Scope(), "it", lambda _: None, informers)
    running = asyncio.create_task(deployer.monitors.run())
    try:
        yield deployer
    finally:
        await stop([running])
        await deployer.monitors.close()


async def test_a_target_that_does_not_answer_holds_up_only_its_own_items(monkeypatch):
    monkeypatch.setattr(check_module, "_TURN_SECONDS", None)
    async with checking() as deployer:
        for name in "abcdef":
            deployer.succeeded(name, "down")
        stuck = [await deployer.next() for _ in range(4)]
        deployer.succeeded("other", "up")
        assert (await deployer.next()).name == "other"
        deployer.monitors.observe(Key("shop", "e"), None, None)
        stuck[0].end.set_result(None)
        assert (await deployer.next()).name == "f"


async def test_checks_that_never_return_go_on_without_their_workers(monkeypatch):
    monkeypatch.setattr(check_module, "_TURN_SECONDS", 0)
    async with checking() as deployer:
        for number in range(10):
            deployer.succeeded(f"item-{number}")
        checks = [await deployer.next() for _ in range(10)]
        assert not any(check.task.done() for check in checks)
    assert all(check.task.cancelled() for check in checks)


async def test_no_check_starts_before_its_namespace_is_listed():
    listed = {"late": asyncio.Event(), "early": asyncio.Event()}
    async with checking(**listed) as deployer:
        for namespace in listed:
            deployer.succeeded(namespace, namespace=namespace)
        for namespace in ("early", "late"):
            listed[namespace].set()
            assert (await deployer.next()).name == namespace


async def test_a_job_waits_for_an_uninterruptible_block_of_a_check():
    async with checking() as deployer:
        deployer.succeeded("it")
        check = await deployer.next()
        async with check.job.uninterruptible():
            deployer.monitors.observe(Key("shop", "it"), None, None)
            ended = asyncio.create_task(deployer.monitors.ended(Key("shop", "it")))
            deployer.succeeded("other")
            await deployer.next()
            assert not ended.done()
            assert not check.task.done()
        await ended
        assert check.task.cancelled()


async def test_an_item_has_no_task_until_its_interval_is_over():
    async with checking() as deployer:
        deployer.succeeded("it")
        first = await deployer.next()
        assert not first.job.is_due("none")
        assert not first.job.is_due("800000h")
        first.job.is_due("1s")
        first.end.set_result(None)
        await first.task
        second = await deployer.next()
        assert second.job.is_due("1s")
        assert not second.job.is_due("800000h")


async def test_work_that_outlasts_its_interval_is_not_due_again_at_once(monkeypatch):
    clock = SimpleNamespace(now=(time.time() // 60 + 2) * 60 + 1, monotonic=time.monotonic)
    clock.time = lambda: clock.now
    for module in (monitors_module, monitor_job):
        monkeypatch.setattr(module, "time", clock)
    async with checking() as deployer:
        deployer.succeeded("it")
        first = await deployer.next()
        assert first.job.is_due("1m")
        clock.now += 90
        first.end.set_result(True)
        assert not (await deployer.next()).job.is_due("1m")


async def test_only_the_third_failure_in_a_row_is_reported(monkeypatch):
    monkeypatch.setattr(monitors_module, "_LONGEST_BACKOFF_SECONDS", 0)
    async with checking() as deployer:
        deployer.succeeded("it")
        for attempt in range(3):
            check = await deployer.next()
            assert deployer.written.empty()
            check.end.set_exception(ApiError(f"attempt {attempt}"))
        assert "cannot check for drift: attempt 2" in str(await deployer.written.get())


class FakeWatch:
    kind = DeployItem.kind

    def __init__(self):
        self.current, self.problem, self.listeners = "same", None, {}

    def add_listener(self, key, listener):
        self.listeners[key] = listener

    def remove_listener(self, key, listener):
        del self.listeners[key]

    def stamp(self, key):
        return self.current

    def shows_change(self, key, seen):
        return self.current != seen.stamp


@pytest.mark.parametrize("during_check", [False, True])
@pytest.mark.parametrize(
    ("stamp", "problem", "wakes"),
    [("same", None, 0), ("edited", None, 1), ("", None, 1), ("same", ApiError("gone"), 1)],
)
async def test_an_item_wakes_once_for_a_change_a_deletion_or_a_failed_watch(
    during_check, stamp, problem, wakes
):
    key, watch, wakeups, calls = Key("shop", "it"), FakeWatch(), Wakeups(), []
    wakeups.listen(watch, key)
    wakeups.saw(watch, key, ObservedVersion("same", 1))
    if not during_check:
        wakeups.arm(lambda: calls.append(None))
    watch.current, watch.problem = stamp, problem
    for _ in range(2):
        watch.listeners[key](watch, key)
    if during_check:
        wakeups.arm(lambda: calls.append(None))
    await timers_that_are_due()
    assert len(calls) == wakes
    if problem:
        with pytest.raises(TryAgain):
            wakeups.begin()
        assert not wakeups.failed_watch()
    else:
        wakeups.begin()
        wakeups.listen(watch, key)
        assert wakeups.has_seen(watch, key) == (not wakes)
    wakeups.clear()
    assert not watch.listeners


async def test_an_object_that_a_check_no_longer_asks_for_is_let_go():
    kept, dropped, watch, wakeups = Key("shop", "kept"), Key("shop", "dropped"), FakeWatch(), Wakeups()
    for keys in ([kept, dropped], [kept]):
        wakeups.begin()
        for key in keys:
            wakeups.listen(watch, key)
        wakeups.arm(lambda: None)
        assert list(watch.listeners) == keys


async def timers_that_are_due():
    """Timers run in order, so those that are due have run before this one."""
    passed = asyncio.Event()
    asyncio.get_running_loop().call_later(0.002, passed.set)
    await passed.wait()
