"""Tests of leader election with Leases."""

import asyncio
from dataclasses import replace

import pytest

from landscaper.api.meta.base import Key
from landscaper.base.tasks import stop
from landscaper.kube.client import Client
from landscaper.runtime.leases import Election, LostLease


class Candidate:
    def __init__(self, client, tenant, seconds, log):
        self.leading = asyncio.Event()
        self.election = Election(client, Key(tenant.namespace, "lease"), seconds)
        self.task = asyncio.create_task(self.election.lead(self.work))
        self.log = log

    async def work(self):
        self.log.append((self, "starts"))
        self.leading.set()
        try:
            await asyncio.Event().wait()
        finally:
            self.log.append((self, "stops"))


async def test_a_leader_that_stops_hands_over_without_the_lease_running_out(tenant):
    log = []
    first = Candidate(tenant.client, tenant, 3600, log)
    await first.leading.wait()
    second = Candidate(tenant.client, tenant, 3600, log)
    await stop([first.task])
    async with asyncio.timeout(60):
        await second.leading.wait()
    await stop([second.task])
    assert log[:3] == [(first, "starts"), (first, "stops"), (second, "starts")]


async def test_a_candidate_that_stops_while_it_takes_the_lease_gives_it_back(tenant):
    class Stopped(Client):
        async def create(self, *arguments):
            stored = await super().create(*arguments)
            candidate.task.cancel()
            await asyncio.sleep(0)
            return stored

    log = []
    async with Stopped(tenant.client.connection) as client:
        candidate = Candidate(client, tenant, 3600, log)
        await asyncio.wait([candidate.task])
    assert not log
    assert "holderIdentity" not in (await tenant.get("Lease", "lease"))["spec"]


async def test_a_leader_whose_renewal_hangs_stops_before_the_next_starts(tenant):
    log, connected = [], asyncio.Event()
    connected.set()

    async def hang_unless_connected(_):
        await connected.wait()

    async with Client(replace(tenant.client.connection, authorize=hang_unless_connected)) as client:
        first = Candidate(client, tenant, 3, log)
        await first.leading.wait()
        second = Candidate(tenant.client, tenant, 3, log)
        connected.clear()
        with pytest.raises(LostLease):
            await first.task
    async with asyncio.timeout(60):
        await second.leading.wait()
    await stop([second.task])
    assert log[:3] == [(first, "starts"), (first, "stops"), (second, "starts")]


async def test_only_the_next_leader_learns_what_a_leader_has_seen(tenant):
    first = Candidate(tenant.client, tenant, 3600, [])
    await first.leading.wait()
    first.election.newest_seen["/secrets"] = 7
    await stop([first.task])
    left = (await tenant.get("Lease", "lease"))["metadata"]["annotations"]
    second = Candidate(tenant.client, tenant, 3600, [])
    await second.leading.wait()
    assert second.election.newest_seen == {"/secrets": 7}
    assert not (await tenant.get("Lease", "lease"))["metadata"].get("annotations")
    await stop([second.task])

    # A leader of an older release keeps the annotation, though it sees newer versions.
    later = {"metadata": {"annotations": left}, "spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}
    await tenant.patch("Lease", "lease", later)
    third = Candidate(tenant.client, tenant, 3600, [])
    await third.leading.wait()
    await stop([third.task])
    assert third.election.newest_seen == {}
