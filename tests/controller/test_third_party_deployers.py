"""Tests of the controller's side of the deployer contract. Each test acts as a deployer without the SDK."""

from contextlib import asynccontextmanager

from landscaper.api import names
from landscaper.api.builtin import content_of
from landscaper.api.meta.base import utc_now
from landscaper.sandbox.components import component
from tests.builders import blueprint, config_map, installation, ours, secret
from tests.builders import item as item_with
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


async def put_with_secret(tenant):
    wired = {"v": {"secretRef": {"name": "s", "key": "v"}}}
    await tenant.put(secret("s", v="hunter2"), app("{{ imports.v }}", imports=wired))


@asynccontextmanager
async def controller_with(tenant, *flags):
    usual, other = tenant.plane.processes["controller"], component(tenant.plane, "controller", *flags)
    await usual.stop()
    await other.start()
    try:
        yield
    finally:
        await other.stop()
        await usual.start()


async def test_a_secret_waits_for_a_deployer_that_reads_it_from_a_secret(tenant):
    await put_with_secret(tenant)
    assert "--plain-types" in await tenant.says("app", "example.com/foreign hold sensitive values")
    assert await tenant.all("DeployItem") == []
    # The wait needs a person, so no other root waits for its end.
    await tenant.deploy(installation("other", blueprint(item_with("main", config_map("it")))))
    await tenant.uninstall("other")

    spec = {"type": "example.com/foreign", "schema": {}, "readsConfigRef": True}
    await tenant.put(ours("DeployerSchema", "foreign", spec=spec))
    item = await next_job(tenant)
    assert "hunter2" not in str(item)
    assert (
        content_of(await tenant.get("Secret", item["spec"]["configRef"]["name"]))["config"]
        == b'{"v":"hunter2"}'
    )


async def test_only_the_operator_can_have_a_secret_put_into_an_items_spec(tenant):
    async with controller_with(tenant, "--plain-types=example.com/foreign"):
        await put_with_secret(tenant)
        item = await next_job(tenant)
        assert item["spec"]["config"] == {"v": "hunter2"}
        (warning,) = (await tenant.get("Installation", "app"))["status"]["warnings"]
        assert "example.com/foreign" in warning
        await tenant.put(secret("exports", config='{"out": 1}'))
        job_id = item["status"]["jobID"]
        await report(tenant, item, phase="Succeeded", jobIDFinished=job_id, exportRef={"name": "exports"})
        await tenant.succeeded("app")
    # The next run takes the secret out of the spec, although the item is the same.
    async with controller_with(tenant, "--sealed-types=example.com/foreign"):
        await tenant.patch("Installation", "app", {"spec": {"values": {"unused": 1}}})
        assert "hunter2" not in str(await next_job(tenant, job_id))


async def test_a_deployer_names_its_sensitive_exports_beside_them(tenant):
    await tenant.put(app(1), secret("exports", config='{"out": "hunter2"}', sensitive='"out"'))
    item = await next_job(tenant)
    done = {"phase": "Succeeded", "exportRef": {"name": "exports"}}
    await report(tenant, item, jobIDFinished=item["status"]["jobID"], **done)
    await tenant.fails("app", 'the key "sensitive" in the exports of item "main" is no JSON list')

    await tenant.put(app(2), secret("exports", config='{"out": "hunter2"}', sensitive='["out"]'))
    item = await next_job(tenant, item["status"]["jobID"])
    await report(tenant, item, jobIDFinished=item["status"]["jobID"], **done)
    await tenant.succeeded("app")
    assert "hunter2" not in str(await tenant.get("DataObject", "out"))


async def test_an_item_that_nobody_picks_up_fails_and_can_be_deleted(tenant):
    async with controller_with(tenant, "--pickup-timeout=1s"):
        await tenant.put(app(1))
        await tenant.fails("app", "no deployer of type example.com/foreign picked it up within 1s")
        await tenant.uninstall("app")


async def test_an_item_is_deleted_without_uninstall_although_its_deployer_is_gone(tenant):
    await tenant.put(app(1))
    await report(tenant, await next_job(tenant), phase="Progressing")
    await tenant.annotate("app", names.DELETE_WITHOUT_UNINSTALL, "true")
    await tenant.uninstall("app")
