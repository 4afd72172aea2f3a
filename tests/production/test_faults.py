"""Installs, changes and deletes several landscapes while processes die and requests fail.

With LANDSCAPER_FAULTS, rounds are repeated until that many faults have been inflicted, in equal shares for
the seeds in LANDSCAPER_FAULT_SEED. LANDSCAPER_FAULT_SCENARIOS chooses among the scenarios, and
LANDSCAPER_FAULT_RUNNER where Terraform runs.
"""

import asyncio
import itertools
import os
import sys
from contextlib import AsyncExitStack, aclosing
from types import SimpleNamespace

import pytest

from landscaper.base.tasks import stop
from tests.production.faults.chaos import chaos_in, write_admin_kubeconfig
from tests.production.faults.node import can_run_pods
from tests.production.faults.scenarios import SCENARIOS
from tests.production.proxy import proxy_for

SEEDS = os.environ.get("LANDSCAPER_FAULT_SEED", "1").split()
WANTED = int(os.environ.get("LANDSCAPER_FAULTS", "0")) / len(SEEDS)
CHOSEN = os.environ.get("LANDSCAPER_FAULT_SCENARIOS", "").split() or list(SCENARIOS)
# The most faults in one step, and the average number of writes between two of them.
PACE = (60, 4) if WANTED else (7, 15)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it finds OpenTofu's processes in /proc")


@pytest.fixture
async def second(plane, tmp_path):
    """The management cluster that a landscape is moved to. Its proxy only counts the writes."""
    kubeconfig = tmp_path / "second"
    await write_admin_kubeconfig(plane, kubeconfig)
    async with proxy_for(plane) as proxy:
        kubeconfig.write_text(proxy.redirect(kubeconfig.read_text()))
        yield SimpleNamespace(plane=plane, proxy=proxy, kubeconfig=kubeconfig)


@pytest.mark.parametrize("seed", SEEDS)
async def test_through_faults_all_that_exists_is_in_exactly_one_inventory_or_state(
    new_plane, tmp_path, second, seed
):
    runner = os.environ.get("LANDSCAPER_FAULT_RUNNER") or ("pod" if can_run_pods() else "deployer")
    async with chaos_in(new_plane, tmp_path, int(seed), WANTED > 0, runner) as chaos:
        try:
            for number in itertools.count(1):
                await run_round(chaos, second, f"{seed}-{number}")
                if chaos.inflicted.total() >= WANTED:
                    break
        finally:
            print(f"seed {seed}: {chaos.inflicted.total()} faults in {number} rounds, with runner: {runner}")
            for kind, count in sorted(chaos.inflicted.items()):
                print(f"{count:6} {kind}")
    assert chaos.inflicted


async def run_round(chaos, second, suffix):
    """Takes all scenarios through their steps together."""
    async with AsyncExitStack() as cleanup:
        scenarios = []
        for name in CHOSEN:
            scenario = SCENARIOS[name](chaos, await chaos.tenant(f"faults-{name}-{suffix}"), second)
            scenarios.append(await cleanup.enter_async_context(aclosing(scenario)))
        while waits := list(filter(None, await all_of(anext(each, None) for each in scenarios))):
            async with chaos.injecting(*PACE):
                await all_of(waits)


async def all_of(awaitables):
    tasks = list(map(asyncio.ensure_future, awaitables))
    try:
        return await asyncio.gather(*tasks)
    finally:
        await stop(tasks)
