"""Tests that commands run the engine with the settings of the controller."""

import dataclasses
from contextlib import asynccontextmanager

from landscaper.api.kinds.controller_settings import ControllerSettingsSpec
from landscaper.engine.core.settings import Settings
from landscaper.sandbox.components import component
from tests.builders import blueprint, claim, config_map, installation, item, relay
from tests.cli.test_plan import plan
from tests.git import test_bootstrap as git


@asynccontextmanager
async def controller_with(tenant, *flags):
    plane = tenant.plane
    usual = plane.processes["controller"]
    await tenant.kill("controller")
    plane.processes["controller"] = component(plane, "controller", *flags)
    try:
        await plane.processes["controller"].start()
        yield
    finally:
        await tenant.kill("controller")
        plane.processes["controller"] = usual
        await usual.start()
        await tenant.deploy(installation("usual", relay("usual")))


def test_every_setting_that_no_simulation_owns_is_published():
    of_simulations = {"dry_run", "waits_for_other_roots"}
    fields = {field.name for field in dataclasses.fields(Settings)}
    assert fields - of_simulations == ControllerSettingsSpec.model_fields.keys()


async def test_plan_fails_as_a_controller_that_enforces_signatures_does(tenant):
    async with controller_with(tenant, "--signature-policy=Enforce"):
        await tenant.put(installation("first", relay("first")))
        await tenant.fails("first", "runs only signed blueprints")
        planned = await plan(tenant, installation("second", relay("second")))
        assert (planned.status, "runs only signed blueprints" in planned.err) == (1, True), planned
        ran = await tenant.cli("wait", "first", "--timeout", "1m")
        assert (ran.status, "timed out" in ran.err) == (1, False), ran


async def test_plan_knows_that_the_default_deletion_policy_keeps_what_a_root_has_deployed(tenant, repository):
    files = {
        "data": blueprint(item("main", claim("volume"))),
        "web": blueprint(item("main", config_map("it"))),
    }
    roots = {f"{name}.yaml": git.root(name, f"../{name}") for name in files}
    await repository.commit(files | {"cluster": roots})
    async with controller_with(tenant, "--default-deletion-policy=orphan"):
        await git.bootstrap(tenant, repository)
        await tenant.succeeded("data", "web")
        await repository.git("rm", "cluster/data.yaml")
        planned = await git.plan(tenant, repository, {})
    assert "Installation data goes, and what it has deployed stays" in planned.out, planned
    assert "PersistentVolumeClaim" not in planned.out
