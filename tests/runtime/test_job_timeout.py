"""Tests of a job's timeout around an approval, on a real DeployItem."""

import asyncio

import pytest

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.jobs.status import Reporter
from tests.builders import ours


@pytest.mark.parametrize(("timeout", "left"), [("1h", 600), ("none", None)])
async def test_the_time_that_was_left_goes_on_after_an_approval(tenant, timeout, left):
    await tenant.put(ours("DeployItem", "it", spec={"type": "example.com/nobody", "timeout": timeout}))
    opened = await tenant.patch("DeployItem", "it", {"status": {"jobID": "1"}}, subresource="status")
    reporter = Reporter(
        tenant.client,
        DeployItem.model_validate(opened),
        lambda stored: reporter.observe(DeployItem.model_validate(stored)),
    )
    now = asyncio.get_running_loop().time
    async with reporter.clock:
        reporter.start_clock()
        if left:
            reporter.clock.reschedule(now() + left)  # As if most of the hour had passed.
        request = asyncio.create_task(reporter.request_approval("anything", "Removal"))
        waiting = await tenant.until("DeployItem", "it", lambda obj: "pendingApproval" in obj["status"])
        assert reporter.clock.when() is None
        approval = waiting["status"]["pendingApproval"]["id"]
        reporter.observe(
            DeployItem.model_validate(await tenant.annotate("it", names.APPROVE, approval, "DeployItem"))
        )
        await request
        deadline = reporter.clock.when()
        assert 0 < deadline - now() <= left if left else deadline is None
