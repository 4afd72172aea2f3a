"""Tests that monitors start a few at a time, and that an idle one wakes for nothing but a change."""

import asyncio

from landscaper.api.meta.base import Key
from landscaper.apply.drift.idle import IdleMonitor
from landscaper.apply.drift.shared_watches import ObservedVersion
from landscaper.kube.errors import ApiError
from landscaper.sdk._runtime import monitor_queue
from landscaper.sdk._runtime.monitor_queue import MonitorQueue


class Checks:
    """Records the checks that a queue starts. Each lasts until the test sets its event."""

    def __init__(self):
        self.started = asyncio.Queue()

    def start(self, key):
        done = asyncio.Event()
        self.started.put_nowait((key.name, done))
        return done

    async def next(self):
        async with asyncio.timeout(120):
            return await self.started.get()


async def test_a_target_that_does_not_answer_holds_up_only_its_own_items(monkeypatch):
    monkeypatch.setattr(monitor_queue, "_SLOT_SECONDS", 0)
    checks = Checks()
    queue = MonitorQueue(checks.start, 2)
    try:
        for name in "abcd":
            queue.add(Key("shop", name), "down")
        stuck = dict([await checks.next(), await checks.next()])
        queue.add(Key("shop", "other"), "up")
        assert (await checks.next())[0] == "other"
        queue.discard(Key("shop", "c"))
        stuck["a"].set()
        assert (await checks.next())[0] == "d"
    finally:
        await queue.close()


async def test_no_check_starts_before_its_namespace_is_listed():
    checks, listed = Checks(), {"late": asyncio.Event(), "early": asyncio.Event()}
    queue = MonitorQueue(checks.start, 2, listed.get)
    try:
        for namespace in listed:
            queue.add(Key(namespace, namespace), "cluster")
        for namespace in ("early", "late"):
            listed[namespace].set()
            assert (await checks.next())[0] == namespace
    finally:
        await queue.close()


class FakeWatch:
    def __init__(self):
        self.stamps, self.problem, self.listeners = {}, None, {}

    def add_listener(self, key, listener):
        self.listeners[key] = listener

    def remove_listener(self, key, listener):
        del self.listeners[key]


def test_an_idle_monitor_wakes_once_for_a_change_a_deletion_or_a_failed_watch():
    key = Key("shop", "it")
    for stamps, problem, wakes in (
        ({key: "same"}, None, 0),
        ({key: "edited"}, None, 1),
        ({}, None, 1),
        ({key: "same"}, ApiError("gone"), 1),
    ):
        watch, calls = FakeWatch(), []
        idle = IdleMonitor({(watch, key): ObservedVersion("same", 1)})
        idle.on_wake = lambda calls=calls: calls.append(None)
        watch.stamps, watch.problem = stamps, problem
        for _ in range(2):
            watch.listeners[key](watch, key)
        assert len(calls) == wakes
        idle.close()
        assert not watch.listeners
