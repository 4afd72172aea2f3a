"""Tests of a blueprint's install, upgrade and delete hooks."""

from landscaper.api import names
from tests.builders import blueprint, config_map, installation, item, job


def hook(name, when, simulate=None, **condition):
    return item(name, job(name, simulate)) | {"hook": {"when": when} | condition}


def app(version, *hooks, value="a", upgrade_from="", **wired):
    main = item("main", config_map("it", version=version, previous="{{ previous.version }}"))
    files = blueprint(main, *hooks, imports=["value"], version=version, upgradeFrom=upgrade_from)
    return installation("app", files, values={"value": value}, **wired)


def started(changes):
    """The names of the Jobs, in the order in which they were made."""
    return list({obj["metadata"]["uid"]: name for name, obj in changes if obj}.values())


async def test_each_hook_runs_for_its_own_change_only(tenant):
    hooks = [
        hook("pre-install", "preInstall"),
        hook("post-install", "postInstall"),
        hook("to-two", "preUpgrade", **{"from": "<2.0.0"}),
        hook("post-upgrade", "postUpgrade"),
        hook("on-value", "postUpgrade", onChange=["value"]),
        hook("pre-delete", "preDelete"),
    ]
    async with tenant.history("Job") as changes:
        await tenant.deploy(app("1.0.0", *hooks))
        await tenant.deploy(app("2.0.0", *hooks))
        assert await tenant.data("it") == {"version": "2.0.0", "previous": "1.0.0"}
        await tenant.annotate("app", names.OPERATION, "reconcile")
        await tenant.succeeded("app")
        await tenant.delete("it", "ConfigMap")
        await tenant.until("ConfigMap", "it")
        await tenant.deploy(app("2.0.0", *hooks, value="b"))
        await tenant.deploy(app("3.0.0", *hooks, value="b"))
        await tenant.deploy(app("3.0.0", *hooks, value="b", revision=1))
        assert (await tenant.data("it"))["version"] == "1.0.0"
        await tenant.delete("app")
        await tenant.gone("app")
    assert started(changes) == [
        *("pre-install", "post-install"),
        *("to-two", "post-upgrade"),
        "on-value",
        "post-upgrade",
        "pre-delete",
    ]
    assert await tenant.all("Job") == []


async def test_a_failed_hook_stops_the_upgrade_and_a_retry_repeats_no_finished_one(tenant):
    def hooks(simulate):
        return hook("backup", "preUpgrade"), hook("migrate", "preUpgrade", simulate) | {
            "dependsOn": ["backup"]
        }

    await tenant.deploy(app("1.0.0"))
    async with tenant.history("Job") as changes:
        await tenant.put(app("2.0.0", *hooks("fail")))
        await tenant.fails("app", "app/migrate: Job")
        assert (await tenant.data("it"))["version"] == "1.0.0"
        await tenant.deploy(app("2.0.0", *hooks(None)))
    assert started(changes) == ["backup", "migrate", "migrate"]
    assert (await tenant.data("it"))["version"] == "2.0.0"


async def test_upgrade_from_refuses_a_skipped_version_but_allows_install_and_rollback(in_memory):
    await in_memory.deploy(app("1.0.0", upgrade_from=">=0.9 <1"))
    await in_memory.put(app("3.0.0", upgrade_from=">=2"))
    await in_memory.fails("app", 'version 1.0.0 is installed, and version 3.0.0 upgrades only from ">=2"')
    assert (await in_memory.data("it"))["version"] == "1.0.0"
    await in_memory.deploy(app("2.0.0"))
    await in_memory.deploy(app("3.0.0", upgrade_from=">=2"))
    await in_memory.deploy(app("3.0.0", upgrade_from=">=2", revision=1))
    assert (await in_memory.data("it"))["version"] == "1.0.0"


async def test_a_failed_delete_hook_keeps_everything_and_says_how_to_proceed(tenant):
    await tenant.deploy(app("1.0.0", hook("drain", "preDelete", "fail")))
    await tenant.delete("app")
    await tenant.says("app", names.DELETE_WITHOUT_HOOKS, "DeleteFailed")
    assert await tenant.get("ConfigMap", "it")
    await tenant.annotate("app", names.DELETE_WITHOUT_HOOKS, "true")
    await tenant.gone("app")
    assert await tenant.get("ConfigMap", "it") is None
