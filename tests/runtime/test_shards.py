"""Two processes never serve the same objects, however their shares change."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from landscaper.api.meta.base import Key
from landscaper.base.tasks import stop
from landscaper.runtime.leases import Election
from landscaper.sandbox.components import component
from landscaper.sandbox.processes import free_port
from tests.builders import blueprint, installation, target, typed_item
from tests.production.test_chart import eventually, fetch
from tests.tenant import PATIENCE, Tenant


@pytest.fixture
async def start(control_plane, namespace, tmp_path):
    """Starts a process with its Lease in the test's namespace, and waits until it leads or stands by."""

    async def start(*arguments):
        address = f"127.0.0.1:{free_port()}"
        flags = f"--metrics-address={address}", "--lease-duration=8s", f"--namespace={namespace}"
        process = component(control_plane, *arguments, *flags)
        process.log = tmp_path / address
        await process.start()
        stack.push_async_callback(process.stop)
        await eventually(lambda: fetch(f"http://{address}/readyz"))
        return process

    async with AsyncExitStack() as stack:
        yield start


def leads(process):
    return '"leading"' in process.log.read_text()


async def test_new_shards_wait_until_the_old_ones_have_gone(start, control_plane, namespace):
    tenant = Tenant(control_plane, namespace)
    old, _ = await asyncio.gather(start("controller"), start("deployer", "mock"))
    new = await asyncio.gather(*(start("controller", f"--shard={index}/2") for index in range(2)))
    assert [leads(process) for process in (old, *new)] == [True, False, False]

    await old.stop(grace=0)
    await tenant.deploy(target("cluster", {"a": 1}), installation("app", blueprint(typed_item("mock"))))
    assert not leads(await start("controller"))


async def test_a_deployer_waits_only_for_those_that_serve_the_same_items(start):
    async def deployer(*flags):
        return leads(await start("deployer", "mock", *flags))

    assert await deployer("--namespaces=a,b", "--shard=0/2")
    expected = {
        ("--namespaces=a,b", "--shard=1/4"): True,
        ("--namespaces=c",): True,
        ("--target-labels=zone=fenced",): True,
        ("--namespaces=a,b", "--shard=2/4"): False,
        ("--namespaces=a,b", "--shard=1/3"): False,
        ("--namespaces=b,d",): False,
        (): False,
    }
    assert {flags: await deployer(*flags) for flags in expected} == expected


async def test_of_rivals_that_start_together_one_leads_at_a_time(control_plane, namespace):
    leading, seen = set(), []

    async def compete(name):
        async def work():
            leading.add(name)
            await Tenant(control_plane, namespace).all("Lease")
            seen.append(set(leading))
            leading.remove(name)

        election = Election(control_plane.client, Key(namespace, name), 6)
        election.is_rival = lambda _: True
        await election.lead(work)

    tasks = [asyncio.create_task(compete(name)) for name in "abcde"]
    try:
        async with asyncio.timeout(PATIENCE):
            await asyncio.gather(*tasks)
    finally:
        await stop(tasks)
    assert sorted(map(sorted, seen)) == [[name] for name in "abcde"]
