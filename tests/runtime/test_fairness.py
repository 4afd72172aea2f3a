"""Tests that a busy or stuck tenant does not block others, and that the client retries properly."""

import asyncio

import pytest
from aiohttp import web

from landscaper.api import names
from landscaper.base.tasks import stop
from landscaper.kube.client import Client
from landscaper.kube.connection import Connection
from landscaper.kube.credentials import tls_context
from landscaper.kube.fairness import TENANT, FairSemaphore
from landscaper.runtime.workqueue import WorkQueue
from tests.builders import installation, relay, target
from tests.remotes import serving


async def test_a_long_queue_of_one_tenant_delays_another_by_one_turn():
    turns, served = FairSemaphore(1), []

    async def ask(tenant):
        TENANT.set(tenant)
        async with turns:
            served.append(tenant)
            await asyncio.sleep(0)

    await asyncio.gather(*map(ask, ["big"] * 100 + ["small"]))
    assert served.index("small") == 2


async def test_a_cancelled_wait_loses_no_place():
    turns = FairSemaphore(1)
    async with turns:
        waiting = asyncio.create_task(turns.__aenter__())
        await asyncio.sleep(0)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    async with asyncio.timeout(5):
        await turns.__aenter__()


async def test_work_that_hangs_for_one_tenant_blocks_no_other():
    done = asyncio.Event()

    async def work(key):
        await asyncio.Event().wait() if key[0] == "stuck" else done.set()

    queue = WorkQueue(work, tenant_of=lambda key: key[0])
    for key in [*(("stuck", n) for n in range(1000)), ("other", 0)]:
        queue.add(key)
    running = asyncio.create_task(queue.run(2))
    async with asyncio.timeout(5):
        await done.wait()
    await stop([running])
    assert len(queue) == 998


async def test_a_target_that_never_answers_blocks_no_other(tenant):
    reached, writers = asyncio.Event(), []

    def swallow(_, writer):
        writers.append(writer)
        reached.set()

    async with await asyncio.start_server(swallow, "127.0.0.1", 0) as server:
        silent = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        kubeconfig = tenant.plane.kubeconfig.read_text().replace(tenant.client.connection.server, silent)
        stuck = [installation(f"stuck-{n}", relay("stuck"), target="dead") for n in range(70)]
        await tenant.put(target("dead", {"kubeconfig": kubeconfig}), *stuck)
        await reached.wait()
        await tenant.deploy(installation("alive", relay("alive")))
        await tenant.says("stuck-0", "", "Progressing")
        for each in stuck:
            await tenant.annotate(each["metadata"]["name"], names.PAUSED, "true")
        for writer in writers:
            writer.close()


async def test_retry_after_is_waited_for_and_a_refused_token_is_renewed():
    seen, tokens = [], iter(["old", "new"])
    token = [next(tokens)]

    async def handle(request):
        seen.append((request.headers["Authorization"], asyncio.get_running_loop().time()))
        status = [429, 401, 200][len(seen) - 1]
        return web.json_response({"message": "no"}, status=status, headers={"Retry-After": "2"})

    async def authorize(refused):
        token[0] = next(tokens) if refused else token[0]
        return token[0]

    async with (
        serving(handle) as port,
        Client(Connection(f"http://127.0.0.1:{port}", tls_context(), authorize)) as client,
    ):
        await client.request("GET", "/")
    assert [header for header, _ in seen] == ["old", "old", "new"]
    assert seen[1][1] - seen[0][1] >= 2
