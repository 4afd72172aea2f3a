"""Tests of deletions that are undone by applying the object again."""

import pytest

from landscaper.api import names
from landscaper.api.meta.base import Key
from landscaper.engine.core.writes import Delete, SetStatus, remove_finalizers
from landscaper.engine.simulation.cluster import MODELS
from tests.builders import as_file, blueprint, child, claim, config_map, installation, item, kube, ours, relay
from tests.tenant import advised


def database(size=1, **wired):
    inner = blueprint(item("main", claim("data")))
    files = blueprint(
        item("main", config_map("db", size="{{ imports.size | string }}")),
        imports=["size"],
        exports={"out": "{{ imports.size }}"},
        subinstallations=[child("disk", inner)],
    )
    return installation("db", files, values={"size": size}, exports={"out": "db"}, **wired)


def fleet(size=1, members=("one",)):
    files = blueprint(
        item("main", claim("data"), config_map("db", size="{{ imports.size | string }}")), imports=["size"]
    )
    template = installation("", files, values={"size": size})["spec"]
    listed = [{"name": name} for name in members]
    return ours("Fleet", "dbs", spec={"members": listed, "onLeave": "delete", "template": template})


async def apply(tenant, *objects, flags=("--wait",)):
    ran = await tenant.cli("apply", "-f", "-", *flags, stdin=as_file(*objects))
    assert ran.status == 0, ran.err


async def assert_kept(tenant, uid):
    metadata = (await tenant.get("PersistentVolumeClaim", "data"))["metadata"]
    assert (metadata["uid"], "deletionTimestamp" in metadata) == (uid, False)


@pytest.mark.parametrize("cascade", ["background", "foreground"])
@pytest.mark.parametrize("waits_for", ["approval", "its importer"])
async def test_a_root_that_is_applied_again_keeps_its_objects_history_and_pin(tenant, waits_for, cascade):
    await apply(tenant, database(), installation("app", relay("app", "x"), imports={"x": "db"}))
    await apply(tenant, database(2))
    assert (await tenant.cli("rollback", "db", "--wait")).status == 0
    await tenant.succeeded("app")
    uid, runs = await tenant.uid("PersistentVolumeClaim", "data"), await tenant.runs("app")
    history = (await tenant.get("Installation", "db"))["status"]["history"]
    await tenant.kubectl("delete", "installation", "db", "--wait=false", f"--cascade={cascade}")
    await tenant.says("db", "To keep it, apply it again")
    if waits_for == "its importer":
        await tenant.approve("db")
        await tenant.says("db", "deletion waits for what imports from it")

    planned = await tenant.cli("plan", "-f", "-", stdin=as_file(database(2)))
    assert (planned.err, "delete" in planned.out) == ("", False), planned.out
    await apply(tenant, database(2), flags=())
    await tenant.succeeded("db", "app")
    restored = await tenant.get("Installation", "db")
    assert restored["status"]["history"][: len(history)] == history
    assert (restored["spec"]["revision"], await tenant.data("db")) == (1, {"size": "1"})
    assert await tenant.runs("app") == runs
    await tenant.uninstall("app")
    await tenant.at_rest()
    await assert_kept(tenant, uid)

    await tenant.delete("db")
    await tenant.says("db", f"deleting PersistentVolumeClaim {tenant.namespace}/data would destroy data")
    await tenant.uninstall("db")
    assert not await tenant.all("Secret")
    assert not await tenant.get("ConfigMap", "db")


async def test_an_uninstall_that_has_begun_stops_and_what_it_has_removed_comes_back(tenant):
    held = kube("v1", "ConfigMap", "held", metadata={"finalizers": ["example.com/held"]})
    files = blueprint(
        item("disk", claim("data")), item("rest", held, config_map("early"), depends_on=["disk"])
    )
    await apply(tenant, installation("db", files))
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    await tenant.delete("db")
    await tenant.approve_deletion("db")
    await tenant.says("db", "held")
    assert (await tenant.cli("apply", "-f", "-", stdin=as_file(installation("db", files)))).status == 0
    await tenant.until("ConfigMap", "early")
    await assert_kept(tenant, uid)


async def test_a_fleet_that_is_applied_again_keeps_its_members_history_and_pin(tenant):
    await apply(tenant, fleet())
    await apply(tenant, fleet(2))
    assert (await tenant.cli("rollback", "dbs", "--wait")).status == 0
    member, before = await tenant.uid("Installation", "dbs-one"), await tenant.get("Fleet", "dbs")
    await tenant.delete("dbs", "Fleet")
    await tenant.says("dbs", "would destroy data", kind="Fleet")
    await apply(tenant, fleet(2), flags=())
    await tenant.succeeded("dbs", kind="Fleet")
    after = await tenant.get("Fleet", "dbs")
    assert (after["spec"], after["status"]["history"]) == (before["spec"], before["status"]["history"])
    assert (await tenant.uid("Installation", "dbs-one"), await tenant.data("db")) == (member, {"size": "1"})


async def test_a_member_that_comes_back_while_its_deletion_waits_is_kept(tenant):
    await apply(tenant, fleet())
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    await tenant.put(installation("app", relay("app"), dependsOn=["dbs-one"]))
    await tenant.succeeded("app")
    await tenant.cli("apply", "-f", "-", stdin=as_file(fleet(members=())))
    await tenant.says("dbs", "would destroy data", kind="Fleet")
    await apply(tenant, fleet())
    await tenant.uninstall("app")
    await tenant.at_rest()
    assert "deletionTimestamp" not in (await tenant.get("Installation", "dbs-one"))["metadata"]
    await assert_kept(tenant, uid)


async def test_the_command_in_the_request_keeps_a_member_that_was_deleted_by_hand(tenant):
    await apply(tenant, fleet())
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    await tenant.delete("dbs-one")
    said = await tenant.says("dbs-one", "To keep it, run: `kubectl ")
    await tenant.follow(advised(said)[-1])
    await tenant.until(
        "Installation", "dbs-one", lambda obj: obj and names.RESTORE not in obj["metadata"]["annotations"]
    )
    await tenant.succeeded("dbs", kind="Fleet")
    await assert_kept(tenant, uid)


async def test_a_restart_between_the_two_objects_loses_nothing(tenant):
    await apply(tenant, database())
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    history = (await tenant.get("Installation", "db"))["status"]["history"]
    await tenant.delete("db")
    await tenant.annotate("db", names.RESTORE, "true")
    await tenant.gone("db")
    await tenant.restart("controller")
    await apply(tenant, database())
    assert (await tenant.get("Installation", "db"))["status"]["history"][0] == history[0]
    await assert_kept(tenant, uid)


@pytest.mark.parametrize(("kind", "path"), [("DeployItem", "app/main"), ("Installation", "app/db")])
async def test_a_vanished_part_is_made_again_only_after_a_write_that_a_stale_cache_would_fail(
    in_memory, kind, path
):
    parts = [child("db", blueprint())]
    await in_memory.put(
        installation("app", blueprint(item("main", config_map("it")), subinstallations=parts))
    )
    cluster, part = in_memory.cluster, MODELS[kind].model_validate(await in_memory.get(kind, path))
    for write in (*remove_finalizers(part), Delete(part)):
        cluster.write(write)
    (write,) = cluster.decide((MODELS["Installation"], Key(in_memory.namespace, "app"))).writes
    assert isinstance(write, SetStatus)
    assert not write.deferred
    cluster.write(write)
    await in_memory.put(config_map("tick") | {"metadata": {"name": "tick"}})
    await in_memory.succeeded(path, kind=kind)
