"""Waits end when they are cancelled, whatever else happens at that moment."""

import asyncio
from types import SimpleNamespace

import pytest

from landscaper.api.builtin import LEASE
from landscaper.kube.errors import ConnectionOutdated
from landscaper.runtime.watch import Changes, Selection, wait_until


@pytest.mark.parametrize("turns", range(6))
async def test_a_wait_ends_that_is_cancelled_just_as_its_first_list_arrives(turns):
    asked, answered = asyncio.Event(), asyncio.Event()

    async def pages(*_):
        asked.set()
        await answered.wait()
        yield {"metadata": {"resourceVersion": "1"}, "items": []}

    async def watch(*_):
        yield await asyncio.Future()

    client = SimpleNamespace(pages=pages, watch=watch)
    waiting = asyncio.create_task(wait_until(client, [Selection(LEASE)], lambda _: "never", lambda _: None))
    await asked.wait()
    for turn in range(6):
        if turn == turns:
            waiting.cancel()
        if turn == 2:
            answered.set()
        await asyncio.sleep(0)
    await asyncio.wait([waiting], timeout=10)
    assert waiting.cancelled()


async def test_changes_during_a_look_cost_one_more_look():
    changes, counts = Changes(), []
    async for count in changes:
        counts.append(count)
        if count:
            break
        changes.notify()
        changes.notify()
    assert counts == [0, 2]
    assert not await changes.since(2, timeout=0)


async def test_one_change_wakes_every_waiter():
    changes = Changes()
    waiters = asyncio.gather(changes.since(0), changes.since(0))
    await asyncio.sleep(0)
    changes.notify()
    assert await waiters == [True, True]


@pytest.mark.parametrize("may_list", [True, False])
async def test_a_waiter_gets_the_error_of_an_informer_that_gives_up(may_list):
    refusal = ConnectionOutdated("the credentials have changed")

    async def pages(*_):
        if not may_list:
            raise refusal
        yield {"metadata": {"resourceVersion": "1"}, "items": []}

    async def watch(*_):
        await asyncio.sleep(0)
        raise refusal
        yield

    with pytest.raises(ConnectionOutdated):
        await wait_until(SimpleNamespace(pages=pages, watch=watch), [Selection(LEASE)], lambda _: "never")
