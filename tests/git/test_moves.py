"""Tests of commits that move, rename and remove roots, and of their reverts."""

import pytest

from landscaper.api import names
from landscaper.sandbox.components import webhook
from tests.builders import (
    as_file,
    blueprint,
    claim,
    config_map,
    installation,
    item,
    kube,
    relay,
    target,
    typed_item,
    unplaced,
)
from tests.git.test_bootstrap import bootstrap, merged, plan
from tests.tenant import Tenant


def shop(tenant, name="shop", namespace=None, **wired):
    placed = [
        each | {"metadata": each["metadata"] | {"namespace": tenant.namespace}}
        for each in (claim("data"), config_map("shop"))
    ]
    root = installation(name, blueprint(item("main", *placed), exports={"out": 1}), **wired)
    return root | {"metadata": {"name": name, "namespace": namespace or tenant.namespace}}


def cluster(*objects):
    return {"cluster": {"all.yaml": as_file(*objects).decode()}}


async def uids(tenant):
    found = await tenant.get("PersistentVolumeClaim", "data"), await tenant.get("ConfigMap", "shop")
    return [(each["metadata"]["uid"], "deletionTimestamp" in each["metadata"]) for each in found]


async def push(tenant, repository, files):
    await repository.commit(files)
    await tenant.annotate("bootstrap", names.OPERATION, "reconcile", "Source")


async def start(tenant, repository, files):
    await repository.commit(files)
    await bootstrap(tenant, repository)
    await tenant.succeeded("shop")
    return await uids(tenant)


async def test_a_root_that_moves_to_another_namespace_hands_its_objects_over(tenant, repository):
    before = await start(tenant, repository, cluster(shop(tenant)))
    other = Tenant(tenant.plane, f"{tenant.namespace}-new")
    its_target = target("cluster", {"kubeconfig": tenant.plane.kubeconfig.read_text()})
    its_target["metadata"]["namespace"] = other.namespace
    namespace = unplaced(kube("v1", "Namespace", other.namespace))
    await push(tenant, repository, cluster(namespace, its_target, shop(tenant, namespace=other.namespace)))
    await other.fails("shop", "manages it too")
    await tenant.approve("bootstrap")
    await tenant.gone("shop")
    await other.succeeded("shop")
    assert await uids(tenant) == before


@pytest.mark.parametrize("answer", ["movedFrom", "approve"])
async def test_a_rename_asks_and_suggests_moved_from(tenant, repository, answer):
    app = installation("app", relay("app", "x"), imports={"x": "url"})
    before = await start(tenant, repository, cluster(shop(tenant, exports={"out": "url"}), app))
    async with webhook(tenant.plane):
        await push(tenant, repository, cluster(shop(tenant, "store", exports={"out": "url"}), app))
        await tenant.says("bootstrap", "give the new one `movedFrom: shop`", "Progressing")
        if answer == "approve":
            await tenant.approve("bootstrap")
        else:
            await push(
                tenant,
                repository,
                cluster(shop(tenant, "store", exports={"out": "url"}, movedFrom="shop"), app),
            )
        await tenant.gone("shop")
        await tenant.succeeded("store", "app", "bootstrap")
    assert await uids(tenant) == before
    assert await tenant.runs("app") == [1]


@pytest.mark.parametrize("policy", ["approve", "uninstall"])
async def test_a_revert_undoes_the_removal_of_a_root(tenant, repository, policy):
    root = shop(tenant, exports={"out": "url"}, deletionPolicy=policy)
    app = installation("app", relay("app", "x"), imports={"x": "url"})
    before = await start(tenant, repository, cluster(root, app))
    await push(tenant, repository, cluster(app))
    await tenant.approve("bootstrap")
    await tenant.says(
        "shop", "would destroy data" if policy == "approve" else "waits for what imports from it"
    )
    planned = await plan(tenant, repository, cluster(root, app))
    assert (planned.err, "delete" in planned.out, "uninstall" in planned.out) == ("", False, False), (
        planned.out
    )
    await merged(tenant, repository, cluster(root, app))

    await push(tenant, repository, cluster(root))
    await tenant.says("bootstrap", "/app")
    await tenant.approve("bootstrap")
    await tenant.gone("app")
    await tenant.at_rest()
    assert "deletionTimestamp" not in (await tenant.get("Installation", "shop"))["metadata"]
    assert await uids(tenant) == before


async def test_a_file_that_moves_to_a_folder_that_does_not_build_is_not_pruned(tenant, repository):
    def root(name):
        source = {"name": "bootstrap", "path": name}
        return installation(
            name, blueprint(typed_item("kubernetes-manifest", source=source, namespace=tenant.namespace))
        )

    def file(name):
        return {f"{name}.yaml": as_file(unplaced(config_map(name))).decode()}

    await repository.commit(cluster(root("a"), root("b")) | {"a": file("a") | file("moved"), "b": file("b")})
    await bootstrap(tenant, repository)
    await tenant.succeeded("a", "b")
    # The two were last deployed from different commits.
    await merged(tenant, repository, {"b": file("later")})
    uid = await tenant.uid("ConfigMap", "moved")
    await repository.git("mv", "a/moved.yaml", "b/moved.yaml")
    await push(tenant, repository, {"b": {"kustomization.yaml": "resources: [b.yaml, movd.yaml]"}})
    await tenant.fails("b", "movd.yaml")
    await tenant.until("Installation", "a", lambda obj: obj["status"].get("pruneWaitsFor") == "b")
    await merged(tenant, repository, {"b": {"kustomization.yaml": "resources: [b.yaml, moved.yaml]"}})
    assert await tenant.uid("ConfigMap", "moved") == uid
