"""Tests of uninstalling and pruning: their order, what blocks them and what needs approval."""

import pytest

from landscaper.api import names
from landscaper.kube.client import path_of
from tests.builders import (
    blueprint,
    child,
    claim,
    config_map,
    gate,
    installation,
    item,
    relay,
    secret,
    target,
)
from tests.tenant import advised


def deletions(changes):
    return [name for name, obj in changes if obj is None]


async def test_an_exporter_is_deleted_after_its_importers_and_nothing_is_left(tenant):
    await tenant.deploy(
        installation("a", relay("a"), exports={"out": "a"}),
        installation("b", relay("b", "x"), imports={"x": "a"}),
        installation("c", relay("c"), dependsOn=["b"]),
    )
    async with tenant.history("ConfigMap") as changes:
        await tenant.delete("a")
        await tenant.delete("b")
        await tenant.says("a", "depends on it: b.", "InitDelete")
        await tenant.says("b", "depends on it: c.", "InitDelete")
        await tenant.delete("c")
        await tenant.gone("a")
    assert deletions(changes) == ["c", "b", "a"]
    for kind in ("Secret", "DeployItem", "DataObject"):
        assert await tenant.all(kind) == []


async def test_delete_ignore_successors_does_not_wait_for_importers(in_memory):
    await in_memory.deploy(
        installation("a", relay("a"), exports={"out": "a"}),
        installation("b", relay("b", "x"), imports={"x": "a"}),
    )
    await in_memory.annotate("a", names.DELETE_IGNORE_SUCCESSORS, "true")
    await in_memory.delete("a")
    await in_memory.says("b", 'there is no DataObject "a"')
    assert await in_memory.get("ConfigMap", "b")


@pytest.mark.parametrize("how", ["background", "foreground", "namespace"])
async def test_a_tree_is_uninstalled_in_reverse_order_however_it_is_deleted(tenant, remote, how):
    two = blueprint(
        item("one", config_map("one")), item("two", config_map("two"), depends_on=["one"]), exports={"out": 1}
    )
    tree = blueprint(
        subinstallations=[
            child("a", two, exports={"out": "a"}),
            child("b", relay("three", "x"), imports={"x": "a"}),
        ]
    )
    await tenant.put(target("inline", {"kubeconfig": remote.plane.kubeconfig.read_text()}))
    await tenant.deploy(installation("root", tree, target="inline"))
    async with remote.history("ConfigMap") as changes:
        if how == "namespace":
            await tenant.delete(tenant.namespace, "Namespace")
        else:
            path = path_of(*await tenant.locate("Installation", "root"))
            await tenant.client.request("DELETE", path, {"propagationPolicy": how.title()})
        await tenant.gone("root")
    assert deletions(changes) == ["three", "two", "one"]


async def test_old_children_uninstall_with_their_old_imports(tenant, remote):
    def version(port, name, cluster):
        children = [child(name, relay(name), target=port)]
        return installation(
            "root", blueprint(cluster=port, subinstallations=children), cluster=port, target=cluster
        )

    await tenant.deploy(version("old-cluster", "old", "remote"))
    assert await remote.get("ConfigMap", "old")
    await tenant.deploy(version("new-cluster", "new", "cluster"))
    assert await remote.get("ConfigMap", "old") is None
    assert await tenant.get("Installation", "root/old") is None
    assert await tenant.get("ConfigMap", "new")


async def test_a_deleted_namespace_names_its_blocker_and_says_how_to_proceed(tenant, remote):
    await tenant.deploy(installation("app", relay("app"), target="remote"))
    await tenant.delete("remote", "Secret")
    await tenant.gone("remote", "Secret")
    await tenant.delete(tenant.namespace, "Namespace")
    said = await tenant.says("app", "does not exist", "DeleteFailed")
    assert 'Target "remote"' in said
    await tenant.follow(advised(said)[-1])
    await tenant.gone(tenant.namespace, "Namespace")
    assert await remote.get("ConfigMap", "app")


async def test_a_blocked_deletion_ends_once_the_target_is_back(tenant):
    await tenant.deploy(installation("app", relay("app")))
    await tenant.delete("cluster", "Target")
    await tenant.gone("cluster", "Target")
    await tenant.delete("app")
    await tenant.says("app", 'the Target "cluster" does not exist', "DeleteFailed")
    await tenant.put(target("cluster", {"kubeconfig": tenant.plane.kubeconfig.read_text()}))
    await tenant.gone("app")
    assert await tenant.get("ConfigMap", "app") is None


async def test_uninstall_can_be_skipped_if_the_cluster_was_removed(tenant):
    skipping = item("main", config_map("app")) | {"onDelete": {"skipUninstallIfClusterRemoved": True}}
    await tenant.deploy(installation("app", blueprint(skipping)))
    await tenant.delete("cluster", "Target")
    await tenant.gone("cluster", "Target")
    await tenant.delete("app")
    await tenant.gone("app")
    assert await tenant.all("Secret") == []


async def test_a_renamed_item_keeps_its_volume_claim_and_a_dropped_one_needs_approval(tenant):
    await tenant.deploy(
        installation("app", blueprint(item("old", claim("kept")), item("extra", claim("dropped"))))
    )
    uid = await tenant.uid("PersistentVolumeClaim", "kept")
    await tenant.put(installation("app", blueprint(item("new", claim("kept")))))
    await tenant.says("app", f"PersistentVolumeClaim {tenant.namespace}/dropped would destroy data")
    await tenant.gone("app/old", "DeployItem")
    assert "deletionTimestamp" not in (await tenant.get("PersistentVolumeClaim", "dropped"))["metadata"]
    await tenant.approve("app")
    await tenant.succeeded("app")
    assert await tenant.get("PersistentVolumeClaim", "dropped") is None
    assert await tenant.uid("PersistentVolumeClaim", "kept") == uid


@pytest.mark.parametrize("dropped", ["object", "item", "child"])
async def test_reverting_a_removal_keeps_the_data(tenant, dropped):
    def version(with_claim):
        objects = [claim("data")] if with_claim or dropped != "object" else []
        items = [item("data", *objects)] if with_claim or dropped != "item" else []
        children = [child("db", blueprint(*items))] if with_claim or dropped != "child" else []
        return installation("app", blueprint(subinstallations=children))

    await tenant.deploy(version(True))
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    await tenant.put(version(False))
    await tenant.says("app", "would destroy data")
    await tenant.deploy(version(True))
    assert await tenant.uid("PersistentVolumeClaim", "data") == uid
    await tenant.uninstall("app")
    assert await tenant.get("PersistentVolumeClaim", "data") is None


async def test_prune_always_needs_no_approval(tenant):
    await tenant.deploy(installation("app", blueprint(item("main", claim("data")))))
    await tenant.deploy(installation("app", blueprint(item("main")), prune="always"))
    assert await tenant.get("PersistentVolumeClaim", "data") is None


async def test_what_is_dropped_stays_until_the_new_parts_have_succeeded(tenant):
    await tenant.deploy(
        installation("app", blueprint(item("a", config_map("old-object")), item("b", config_map("old-item"))))
    )
    await tenant.put(installation("app", blueprint(item("a"), item("c", **gate("open")))))
    await tenant.until("DeployItem", "app/a", lambda obj: obj["status"].get("pendingPrune"))
    await tenant.says("app", "gate")
    assert {"old-object", "old-item"} <= {obj["metadata"]["name"] for obj in await tenant.all("ConfigMap")}
    await tenant.put(config_map("open"))
    await tenant.succeeded("app")
    assert not {"old-object", "old-item"} & {obj["metadata"]["name"] for obj in await tenant.all("ConfigMap")}


async def test_a_target_that_points_elsewhere_waits_for_approval(tenant, remote):
    await tenant.deploy(
        installation("app", blueprint(item("main", config_map("kept"), config_map("old"))), target="remote")
    )
    await tenant.put(secret("remote", kubeconfig=tenant.plane.kubeconfig.read_text()), config_map("old"))
    await tenant.put(
        installation("app", blueprint(item("main", config_map("kept"))), target="remote", prune="always")
    )
    await tenant.says("app", "now points at another cluster")
    assert await tenant.get("ConfigMap", "kept") is None
    await tenant.approve("app")
    await tenant.succeeded("app")
    assert await tenant.get("ConfigMap", "kept")
    assert await tenant.get("ConfigMap", "old")
    assert await remote.get("ConfigMap", "old")


async def test_pointing_the_target_back_needs_no_approval(tenant, remote):
    await tenant.deploy(installation("app", relay("app", "v"), values={"v": 1}, target="remote"))
    await tenant.put(secret("remote", kubeconfig=tenant.plane.kubeconfig.read_text()))
    await tenant.put(installation("app", relay("app", "v"), values={"v": 2}, target="remote"))
    await tenant.says("app", "now points at another cluster")
    await tenant.put(secret("remote", kubeconfig=remote.plane.kubeconfig.read_text()))
    await tenant.succeeded("app")
    assert await remote.data("app") == {"v": "2"}


@pytest.mark.parametrize(("kind", "path"), [("DeployItem", "app/part/main"), ("Installation", "app/part")])
async def test_a_part_that_is_deleted_while_wanted_returns_without_an_uninstall(tenant, kind, path):
    await tenant.deploy(installation("app", blueprint(subinstallations=[child("part", relay("kept"))])))
    old_item, kept = await tenant.uid("DeployItem", "app/part/main"), await tenant.uid("ConfigMap", "kept")
    await tenant.delete(path, kind)
    await tenant.until("DeployItem", "app/part/main", lambda obj: obj and obj["metadata"]["uid"] != old_item)
    await tenant.succeeded("app")
    assert await tenant.uid("ConfigMap", "kept") == kept
    await tenant.delete("app")
    await tenant.gone("app")
    assert await tenant.get("ConfigMap", "kept") is None


async def test_deletion_needs_neither_blueprint_nor_imports(in_memory):
    await in_memory.deploy(installation("app", relay("app")))
    await in_memory.put(installation("app", {"blueprint.yaml": "]["}, imports={"x": "nothing"}))
    await in_memory.delete("app")
    await in_memory.gone("app")
    assert await in_memory.get("ConfigMap", "app") is None
