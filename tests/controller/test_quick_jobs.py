"""Tests of jobs that come in an annotation, and of the statuses that are left out while they run."""

from contextlib import asynccontextmanager

import pytest

from landscaper.api import names
from tests.builders import blueprint, config_map, gate, installation, item
from tests.tenant import phase


def app(value, name="app", item_name="main", **config):
    return installation(name, blueprint(item(item_name, config_map(name, value=value), **config)))


def annotation(obj):
    return obj and obj["metadata"].get("annotations", {}).get(names.JOB)


@asynccontextmanager
async def killed(tenant, process):
    await tenant.kill(process)
    try:
        yield
    finally:
        await tenant.plane.processes[process].start()


@pytest.fixture(autouse=True)
async def _first_job(tenant):
    """The first job tells the controller that this Target's deployer reads the annotation."""
    await tenant.deploy(app("1"))


async def test_the_write_that_creates_or_changes_an_item_also_gives_it_its_job(tenant):
    async with tenant.history("DeployItem") as changes:
        await tenant.deploy(app("2"))
        await tenant.deploy(app("1", "other"))
    first_seen = {}
    for _, obj in changes:
        first_seen.setdefault(
            (obj["metadata"]["labels"][names.INSTALLATION], obj["metadata"]["generation"]), obj
        )
    for name, generation in (("app", 2), ("other", 1)):
        stored = (await tenant.get("DeployItem", f"{name}/main"))["status"]
        assert (
            annotation(first_seen[name, generation]).split()[1] == stored["jobID"] == stored["jobIDFinished"]
        )
        assert stored["observedGeneration"] == generation
        assert stored["transitionTimes"].keys() >= {"triggerTime", "initTime", "finishedTime"}
    assert await tenant.runs("app", "other") == [2, 1]


async def test_a_job_that_waits_shows_as_progressing(tenant):
    await tenant.put(app("2", **gate("open")))
    await tenant.says("app", "open", "Progressing")
    status = (await tenant.get("DeployItem", "app/main"))["status"]
    assert (status["phase"], status["observedGeneration"]) == ("Progressing", 2)
    assert status["jobID"] != status["jobIDFinished"]
    await tenant.put(config_map("open"))
    await tenant.succeeded("app")


async def test_a_job_that_nobody_takes_is_stored_in_the_status(tenant):
    before = await tenant.job_id("app/main")
    async with killed(tenant, "deployer-manifest"):
        await tenant.put(app("2"))
        await tenant.until("Installation", "app", lambda obj: phase(obj) == "Progressing")
        waiting = await tenant.until("DeployItem", "app/main", lambda obj: obj["status"]["jobID"] != before)
    await tenant.succeeded("app")
    assert await tenant.job_id("app/main") == waiting["status"]["jobID"] == annotation(waiting).split()[1]


async def test_a_newer_spec_replaces_a_job_that_is_only_in_the_annotation(tenant):
    async with killed(tenant, "deployer-manifest"):
        await tenant.put(app("2", **gate("never")))
        await tenant.until("DeployItem", "app/main", annotation)
        await tenant.put(app("3"))
    await tenant.succeeded("app")
    assert await tenant.data("app") == {"value": "3"}


@asynccontextmanager
async def deployed_without_a_status(tenant, obj, value):
    """Kills the controller after it has started the job, and lets the job end. It restarts afterwards."""
    name = obj["metadata"]["name"]
    await tenant.kill("deployer-manifest")
    await tenant.put(obj)
    await tenant.until("DeployItem", f"{name}/main", annotation)
    async with killed(tenant, "controller"):
        await tenant.plane.processes["deployer-manifest"].start()
        await tenant.holds(name, value=value)
        yield await tenant.until(
            "DeployItem",
            f"{name}/main",
            lambda it: it.get("status", {}).get("jobIDFinished") == annotation(it).split()[1],
        )


async def test_a_controller_that_dies_before_it_stores_the_run_repeats_no_job(tenant):
    async with deployed_without_a_status(tenant, app("2"), "2") as finished:
        pass
    await tenant.succeeded("app")
    assert await tenant.job_id("app/main") == finished["status"]["jobID"]
    assert await tenant.runs("app") == [2]


async def test_a_change_that_was_deployed_but_never_recorded_can_be_reverted(tenant):
    async with deployed_without_a_status(tenant, app("2"), "2"):
        await tenant.put(app("1"))
    await tenant.holds("app", value="1")
    await tenant.succeeded("app")


async def test_a_first_run_that_was_never_recorded_is_uninstalled(tenant):
    async with deployed_without_a_status(tenant, app("1", "new"), "1"):
        await tenant.delete("new")
    await tenant.gone("new")
    assert not await tenant.get("ConfigMap", "new")
    assert not [each for each in await tenant.all("Secret") if each["metadata"]["name"].startswith("new")]


async def test_an_item_of_a_first_run_that_was_never_recorded_is_pruned(tenant):
    async with deployed_without_a_status(tenant, app("1", "new"), "1"):
        await tenant.put(installation("new", blueprint(item("second", config_map("second")))))
    await tenant.succeeded("new")
    await tenant.gone("new", "ConfigMap")


async def test_a_root_that_is_deleted_during_an_unreported_job_leaves_nothing(tenant):
    for number in range(30):
        await tenant.put(app("1", f"brief-{number}"))
        await tenant.until("DeployItem", f"brief-{number}/main")
        await tenant.delete(f"brief-{number}")
    for name in ("app", *(f"brief-{number}" for number in range(30))):
        await tenant.delete(name)
        await tenant.gone(name)
    left = [each["metadata"]["name"] for kind in ("ConfigMap", "Secret") for each in await tenant.all(kind)]
    assert set(left) <= {"kube-root-ca.crt"}
