"""Tests of the controller's side of the deployer contract. Each test acts as a deployer without the SDK."""

from landscaper.api import names
from landscaper.api.meta.base import utc_now
from landscaper.sandbox.components import component
from tests.builders import blueprint, installation, secret
from tests.tenant import phase


def app(value, **wired):
    foreign = {"name": "main", "type": "example.com/foreign", "config": {"v": value}}
    files = blueprint(
        foreign, exports={"out": "{{ deployitems.main.out }}"}, imports=list(wired.get("imports", ()))
    )
    return installation("app", files, exports={"out": "out"}, **wired)


async def next_job(tenant, after=None):
    def is_open(obj):
        status = (obj or {}).get("status", {})
        return status.get("jobID") not in (None, after, status.get("jobIDFinished"))

    return await tenant.until("DeployItem", "app/main", is_open)


async def report(tenant, item, **status):
    status |= {
        "observedGeneration": item["metadata"]["generation"],
        "lastReconcileTime": utc_now().isoformat(),
    }
    await tenant.patch("DeployItem", "app/main", {"status": status}, subresource="status")


async def test_an_item_carries_what_go_deployers_rely_on_and_its_exports_flow_back(tenant):
    await tenant.put(app(1))
    item = await next_job(tenant)
    metadata, status = item["metadata"], item["status"]
    assert metadata["finalizers"] == ["finalizer.landscaper.gardener.cloud"]
    assert metadata["ownerReferences"][0]["controller"]
    assert metadata["labels"]["execution.landscaper.gardener.cloud/name"] == "main"
    assert metadata["annotations"]["landscaper.gardener.cloud/deployer-type"] == "example.com/foreign"
    assert metadata["annotations"]["landscaper.gardener.cloud/deployer-target-name"] == "cluster"
    assert item["spec"]["context"] == "default"
    assert status["jobIDGenerationTime"] == status["transitionTimes"]["triggerTime"]

    await tenant.put(secret("exports", config='{"out": [1, null]}'))
    await report(
        tenant, item, phase="Succeeded", jobIDFinished=status["jobID"], exportRef={"name": "exports"}
    )
    await tenant.succeeded("app")
    assert await tenant.data("out", "DataObject") == [1, None]

    await tenant.delete("app")
    await tenant.approve_deletion("app")
    assert (await next_job(tenant, status["jobID"]))["metadata"]["deletionTimestamp"]
    await tenant.patch("DeployItem", "app/main", {"metadata": {"finalizers": None}})
    await tenant.gone("app")


async def test_the_controller_closes_a_third_party_job_before_it_starts_a_newer_one(tenant):
    await tenant.put(app(1))
    first = await next_job(tenant)
    await report(tenant, first, phase="Progressing")
    async with tenant.history("DeployItem") as changes:
        await tenant.put(app(2))
        second = await next_job(tenant, first["status"]["jobID"])
    assert second["spec"]["config"] == {"v": 2}
    assert (phase(second), second["status"]["jobIDFinished"]) == ("Failed", first["status"]["jobID"])
    open_jobs = [obj for _, obj in changes if obj["status"]["jobID"] != obj["status"].get("jobIDFinished")]
    assert {(obj["status"]["jobID"], obj["spec"]["config"]["v"]) for obj in open_jobs} == {
        (first["status"]["jobID"], 1),
        (second["status"]["jobID"], 2),
    }


async def test_a_third_party_item_stays_unsealed_with_a_warning(tenant):
    await tenant.put(
        secret("s", v="hunter2"),
        app("{{ imports.v }}", imports={"v": {"secretRef": {"name": "s", "key": "v"}}}),
    )
    assert (await next_job(tenant))["spec"]["config"] == {"v": "hunter2"}
    (warning,) = (await tenant.get("Installation", "app"))["status"]["warnings"]
    assert "example.com/foreign" in warning


async def test_an_item_that_nobody_picks_up_fails_and_can_be_deleted(tenant):
    usual, impatient = (
        tenant.plane.processes["controller"],
        component(tenant.plane, "controller", "--pickup-timeout=1s"),
    )
    await usual.stop()
    await impatient.start()
    try:
        await tenant.put(app(1))
        await tenant.fails("app", "no deployer of type example.com/foreign picked it up within 1s")
        await tenant.uninstall("app")
    finally:
        await impatient.stop()
        await usual.start()


async def test_an_item_is_deleted_without_uninstall_although_its_deployer_is_gone(tenant):
    await tenant.put(app(1))
    await report(tenant, await next_job(tenant), phase="Progressing")
    await tenant.annotate("app", names.DELETE_WITHOUT_UNINSTALL, "true")
    await tenant.uninstall("app")
