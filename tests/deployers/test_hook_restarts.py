"""Tests that a hook runs once although its deployer stops, cleanly or not, while the hook runs."""

from contextlib import asynccontextmanager

import pytest

from landscaper.api import names
from tests.builders import blueprint, chart, config_map, hook, installation, item, job, pod, unplaced
from tests.deployers.test_helm_lifecycle import ATOMIC, SIMULATE, app

IT = unplaced(config_map("it", v="{{ .Values.v }}"))


@asynccontextmanager
async def stopped(tenant, deployer="helm", cleanly=True):
    process = tenant.plane.processes[f"deployer-{deployer}"]
    await (process.stop() if cleanly else tenant.kill(process.name))
    try:
        yield
    finally:
        await process.start()


def expiring(obj):
    return obj | {"spec": obj["spec"] | {"ttlSecondsAfterFinished": 0}}


async def running(tenant, name):
    """Waits for the Job, and returns the name of its pod."""
    await tenant.until("Job", name, lambda obj: obj and obj["status"].get("active"))
    pods = (each["metadata"] for each in await tenant.all("Pod"))
    return next(each["name"] for each in pods if each["labels"].get("job-name") == name)


async def end(tenant, name, result=None):
    await tenant.annotate(await running(tenant, name), SIMULATE, result, "Pod")
    await tenant.until("Job", name, lambda obj: not obj or len(obj["status"].get("conditions", ())) > 1)


async def picked_up_again(tenant, text):
    """Waits until a job says `text`, which only the new process can have written."""
    await tenant.says("app/main", text, kind="DeployItem")


async def forget_message(tenant):
    await tenant.patch("DeployItem", "app/main", {"status": {"conditions": None}}, subresource="status")


def runs(changes):
    return list({obj["metadata"]["uid"]: name for name, obj in changes if obj}.values())


@pytest.mark.parametrize("cleanly", [True, False], ids=["clean", "killed"])
async def test_a_restart_waits_for_the_hook_that_runs_or_has_just_ended(tenant, cleanly):
    files = chart(
        it=IT,
        before=hook(job("before", "hang"), "pre-install", policy="hook-succeeded"),
        after=hook(expiring(job("after", "hang")), "post-install"),
        last=hook(job("last", "hang"), "pre-delete"),
    )
    async with tenant.history("Job") as changes:
        await tenant.put(app(files))
        await running(tenant, "before")
        async with stopped(tenant, cleanly=cleanly):
            await forget_message(tenant)
        await picked_up_again(tenant, "waiting for Job")
        assert runs(changes) == ["before"]
        await end(tenant, "before")

        await running(tenant, "after")
        async with stopped(tenant, cleanly=cleanly):
            await end(tenant, "after")
        await tenant.succeeded("app")
        await tenant.gone("after", "Job")

        await tenant.delete("app")
        await running(tenant, "last")
        async with stopped(tenant, cleanly=cleanly):
            await end(tenant, "last")
        await tenant.gone("app")
    assert runs(changes) == ["before", "after", "last"]


async def test_a_hook_that_failed_during_a_restart_fails_the_job_and_only_a_retry_repeats_it(tenant):
    async with tenant.history("Job") as changes:
        await tenant.put(app(chart(it=IT, migrate=hook(expiring(job("migrate", "hang")), "pre-install"))))
        await running(tenant, "migrate")
        async with stopped(tenant):
            await end(tenant, "migrate", "fail")
        await tenant.fails("app", "pre-install hook")
        assert (runs(changes), await tenant.get("ConfigMap", "it")) == (["migrate"], None)
        await tenant.gone("migrate", "Job")
        await tenant.annotate("app", names.OPERATION, "reconcile")
        await running(tenant, "migrate")


async def test_a_newer_version_waits_for_the_hook_after_a_restart_too(tenant):
    files = chart(it=IT, migrate=hook(pod("migrate", "{{ .Values.migrate }}"), "pre-install"))
    async with tenant.history("Pod") as changes:
        await tenant.put(app(files, {"v": "a", "migrate": "hang"}))
        first = (await tenant.until("Pod", "migrate"))["metadata"]["uid"]
        old_job = await tenant.job_id("app/main")
        async with stopped(tenant):
            await tenant.put(app(files, {"v": "b", "migrate": "ok"}))
            await tenant.until(
                "DeployItem", "app/main", lambda obj: names.INTERRUPT_JOB in obj["metadata"]["annotations"]
            )
        await tenant.until("DeployItem", "app/main", lambda obj: obj["status"]["jobID"] != old_job)
        await picked_up_again(tenant, "waiting for Pod")
        await tenant.annotate("migrate", SIMULATE, None, "Pod")
        await tenant.succeeded("app")
    phases = {obj["status"]["phase"] for _, obj in changes if obj and obj["metadata"]["uid"] == first}
    assert "Succeeded" in phases
    assert await tenant.data("it") == {"v": "b"}


async def test_a_restart_in_an_atomic_rollback_goes_on_with_the_rollback(tenant):
    files = chart(
        it=IT,
        migrate=hook(job("migrate"), "pre-upgrade"),
        check=hook(job("check", "fail"), "post-upgrade"),
        undo=hook(job("undo", "hang"), "pre-rollback"),
    )
    await tenant.deploy(app(files, {"v": "a"}, ATOMIC))
    async with tenant.history("Job") as changes:
        await tenant.put(app(files, {"v": "b"}, ATOMIC))
        await running(tenant, "undo")
        async with stopped(tenant, cleanly=False):
            await end(tenant, "undo")
        assert "post-upgrade hook" in await tenant.fails("app", "rolled back to revision 1")
    assert runs(changes) == ["migrate", "check", "undo"]
    assert await tenant.data("it") == {"v": "a"}


async def test_a_retry_after_a_timeout_does_not_start_a_slow_hook_again(tenant):
    async with tenant.history("Job") as changes:
        await tenant.put(app(chart(it=IT, slow=hook(job("slow", "hang"), "pre-install")), timeout="10s"))
        await tenant.fails("app", "timed out")
        await end(tenant, "slow")
        await tenant.annotate("app", names.OPERATION, "reconcile")
        await tenant.succeeded("app")
    assert runs(changes) == ["slow"]


@pytest.mark.parametrize("result", [None, "fail"], ids=["succeeds", "fails"])
async def test_a_blueprints_hook_keeps_the_result_of_a_job_that_expires(tenant, result):
    migrate = item("migrate", expiring(job("migrate", "hang"))) | {"hook": {"when": "preInstall"}}
    async with tenant.history("Job") as changes:
        await tenant.put(installation("app", blueprint(migrate, item("main", config_map("it")))))
        await running(tenant, "migrate")
        async with stopped(tenant, "manifest"):
            await end(tenant, "migrate", result)
            if not (await tenant.get("Job", "migrate") or {"spec": {}})["spec"].get(
                "ttlSecondsAfterFinished"
            ):
                await tenant.gone("migrate", "Job")
        if result:
            await tenant.fails("app", "app/migrate: Job")
        else:
            await tenant.succeeded("app")
            await tenant.gone("migrate", "Job")
    assert runs(changes) == ["migrate"]
