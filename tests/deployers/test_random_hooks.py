"""Installs, upgrades and uninstalls drawn hooks, restarts a process in each, and checks that each runs once.

LANDSCAPER_HOOK_SEEDS lists the seeds.
"""

import asyncio
import os
import random
from contextlib import suppress

import pytest

from landscaper.base.tasks import stop, until_first
from landscaper.kube.errors import NotFound
from landscaper.runtime.informer import Informer
from tests.builders import blueprint, chart, hook, installation, item, job, pod, typed_item
from tests.deployers.test_helm_lifecycle import SIMULATE
from tests.deployers.test_hook_restarts import IT, expiring

SEEDS = os.environ.get("LANDSCAPER_HOOK_SEEDS", "1 2").split()
STEPS = ("install", "upgrade", "delete")
PHASES = [f"{when}-{step}" for step in STEPS for when in ("pre", "post")]
POLICIES = (None, "hook-succeeded", "hook-failed", "before-hook-creation,hook-succeeded")


def drawn_job(rng, name):
    return expiring(job(name, "hang")) if rng.random() < 0.5 else job(name, "hang")


class Hooks:
    """Hooks of a chart and of its blueprint. The pod of each runs until the test lets it end."""

    def __init__(self, rng):
        self.templates, self._order = {}, {phase: [] for phase in PHASES}
        for name in rng.sample(["a", "b", "c"], 3):
            phases, weight = rng.sample(PHASES, 2), rng.randint(-1, 1)
            obj = pod(name, "hang") if rng.random() < 0.3 else drawn_job(rng, name)
            self.templates[name] = hook(obj, ",".join(phases), weight, rng.choice(POLICIES))
            for phase in phases:
                self._order[phase].append((weight, name))
        self._own_phase = rng.choice(PHASES[:-1])
        when, step = self._own_phase.split("-")
        self._own = item("own", drawn_job(rng, "own")) | {"hook": {"when": when + step.title()}}

    def root(self, version):
        release = typed_item("helm", source={"path": "chart"}, namespace="{{ installation.namespace }}")
        release["config"] |= {"name": "release", "values": {"v": version}}
        files = {"chart": chart(it=IT, **self.templates)}
        return installation("app", blueprint(self._own, release, files=files, version=version))

    def due(self, step):
        before, after = (["own"] if self._own_phase == f"{when}-{step}" else [] for when in ("pre", "post"))
        of_chart = [name for when in ("pre", "post") for _, name in sorted(self._order[f"{when}-{step}"])]
        return [*before, *of_chart, *after]


async def disturb(tenant, rng, started):
    """Restarts a process while the hook's pod runs, around its end, or just after it."""
    deployer = "deployer-manifest" if hook_of(started) == "own" else "deployer-helm"
    process = tenant.plane.processes[rng.choice([deployer] * 3 + ["controller"])]

    async def let_it_end():
        with suppress(NotFound):
            await tenant.annotate(started["name"], SIMULATE, None, "Pod")
        await tenant.until(
            "Pod",
            started["name"],
            lambda obj: not obj or obj["metadata"]["uid"] != started["uid"] or has_succeeded(obj),
        )

    steps = [rng.choice([process.stop, lambda: tenant.kill(process.name)]), process.start]
    steps.insert(rng.randrange(3), let_it_end)
    try:
        for step in steps:
            await step()
    finally:
        if not process.pid:
            await process.start()


def hook_of(metadata):
    return metadata.get("labels", {}).get("job-name", metadata["name"])


def has_succeeded(obj):
    return obj["status"].get("phase") == "Succeeded"


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_hook_runs_once_whenever_a_process_restarts(tenant, seed):
    rng, pods, new = random.Random(int(seed)), {}, asyncio.Queue()
    hooks = Hooks(rng)

    def note(_key, obj):
        if obj and obj["metadata"]["uid"] not in pods:
            pods[obj["metadata"]["uid"]] = hook_of(obj["metadata"])
            new.put_nowait(obj["metadata"])

    async def disturbed_until(end):
        while started := await until_first(new.get(), end()):
            await disturb(tenant, rng, started)
            assert list(pods.values()) == expected[: len(pods)]
        assert list(pods.values()) == expected

    async def succeeded():
        await tenant.succeeded("app")

    async def gone():
        await tenant.gone("app")

    await tenant.until("ServiceAccount", "default")
    informer = Informer(tenant.client, (await tenant.locate("Pod"))[0], note, tenant.namespace)
    watching, expected = asyncio.create_task(informer.run()), []
    try:
        for step, version in (("install", "1.0.0"), ("upgrade", "2.0.0")):
            expected += hooks.due(step)
            await tenant.put(hooks.root(version))
            await disturbed_until(succeeded)
        expected += hooks.due("delete")
        await tenant.delete("app")
        await disturbed_until(gone)
    finally:
        await stop([watching])
