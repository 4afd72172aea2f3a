"""Waits end when they are cancelled, whatever else happens at that moment."""

import asyncio
from types import SimpleNamespace

import pytest

from landscaper.api.builtin import LEASE
from landscaper.apply.wait.watch import Selection, wait_until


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
