"""Tests of ExportGrant, with two shards, so that exporter and importer have different controllers."""

import itertools

import pytest

from landscaper.api.meta.base import Key
from landscaper.kube.errors import Invalid
from landscaper.runtime.shards import Shard
from landscaper.sandbox.components import component, components, webhook, write_kubeconfig
from tests.builders import (
    as_file,
    blueprint,
    child,
    config_map,
    gate,
    installation,
    item,
    kube,
    ours,
    relay,
    target,
)
from tests.offline import configs, simulate
from tests.tenant import Tenant, landscaper

_NAMES = (f"space-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
async def sharded(new_plane):
    async with new_plane() as plane, components(plane, ["manifest"]):
        await plane.processes["controller"].stop()
        shards = [component(plane, "controller", f"--shard={index}/2") for index in range(2)]
        try:
            for index, each in enumerate(shards):
                plane.processes[f"controller-{index}-of-2"] = each
                await each.start()
            async with webhook(plane):
                yield plane
        finally:
            for each in shards:
                await each.stop()
        assert "Traceback" not in shards[0].log.read_text()


@pytest.fixture
async def sides(sharded):
    """A platform and a tenant, in namespaces of different shards."""
    found = [
        Tenant(sharded, next(name for name in _NAMES if Shard(index, 2).has(name))) for index in range(2)
    ]
    for each in found:
        await each.put(
            kube("v1", "Namespace", each.namespace, metadata={"labels": {"tenant": "true"}}),
            target("cluster", {"kubeconfig": sharded.kubeconfig.read_text()}),
        )
    return found


def grant(*keys):
    selector = {"matchLabels": {"tenant": "true"}}
    return ours("ExportGrant", "all", spec={"keys": keys, "to": {"namespaceSelector": selector}})


def exporter(value):
    return installation("a", relay("a", "x"), values={"x": value}, exports={"out": "a"})


def importer(platform, *keys, name="app"):
    imports = {key: {"dataRef": key, "namespace": platform.namespace} for key in keys}
    return installation(name, relay(name, *keys), imports=imports)


async def test_nothing_is_revealed_without_a_grant_and_withdrawing_one_uninstalls_nothing(sides):
    platform, tenant = sides
    await platform.deploy(exporter(1))
    await tenant.put(importer(platform, "a"), importer(platform, "b", name="other"))
    present, absent = [await tenant.says(name, "no ExportGrant") for name in ("app", "other")]
    assert present.replace('"a"', '"b"').replace("app", "other") == absent
    await platform.put(grant("a"))
    await tenant.holds("app", a="a(1)")

    await tenant.patch("Namespace", tenant.namespace, {"metadata": {"labels": {"tenant": None}}})
    await tenant.says("app", "no ExportGrant")
    await platform.deploy(exporter(2))
    await platform.delete("a")
    await platform.gone("a")
    assert (await tenant.data("app"), await tenant.runs("app")) == ({"a": "a(1)"}, [1])


async def test_the_join_runs_once_and_deletion_and_admission_respect_the_importer(sides):
    platform, tenant = sides
    slow = blueprint(
        item("main", config_map("b"), **gate("{{ imports.a | length | string }}")),
        imports=["a"],
        exports={"out": "b({{ imports.a }})"},
    )
    await platform.deploy(
        config_map("4"),
        grant("a", "b"),
        exporter(1),
        installation("b", slow, imports={"a": "a"}, exports={"out": "b"}),
    )
    await tenant.put(importer(platform, "a", "b"))
    await tenant.succeeded("app")
    await platform.put(exporter(22))
    await tenant.says("app", f"waiting for {platform.namespace}:b")
    await platform.put(config_map("5"))
    await tenant.holds("app", a="a(22)", b="b(a(22))")
    await tenant.succeeded("app")

    await tenant.restart("controller-1-of-2")
    await tenant.deploy(installation("later", relay("later")))
    assert await tenant.runs("app") == [2]

    with pytest.raises(Invalid, match=f"breaks {tenant.namespace}:app"):
        await platform.put(installation("b", slow, imports={"a": "a"}))
    await platform.delete("b")
    await platform.says("b", f"depends on it: {tenant.namespace}:app")
    await tenant.delete("app")
    await platform.gone("b")


async def test_a_plan_reaches_the_importers_and_a_tenant_can_plan_alone(sides, tmp_path):
    platform, tenant = sides
    await platform.deploy(grant("a"), exporter(1))
    await tenant.put(importer(platform, "a"))
    await tenant.succeeded("app")
    planned = await platform.cli("plan", "-f", "-", stdin=as_file(exporter(2)))
    assert f'Installation {tenant.namespace}:app runs: import "a" changed' in planned.out, planned.err

    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "ServiceAccount", "name": "dev", "namespace": tenant.namespace}]
    binding = kube("rbac.authorization.k8s.io/v1", "RoleBinding", "dev", roleRef=role, subjects=subjects)
    await tenant.put(kube("v1", "ServiceAccount", "dev"), binding)
    await write_kubeconfig(tenant.plane, Key(tenant.namespace, "dev"), own := tmp_path / "kubeconfig")
    alone = await landscaper("--kubeconfig", own, "plan", "-f", "-", stdin=as_file(importer(platform, "a")))
    assert (alone.status, f"may not read the namespace {platform.namespace}" in alone.err) == (0, True), alone


def test_only_a_root_imports_from_another_namespace_and_offline_a_grant_is_assumed():
    imports = {"a": {"dataRef": "a", "namespace": "platform"}}
    assert configs(simulate(installation("app", relay("app", "a"), imports=imports)))
    parent = blueprint(imports=["a"], subinstallations=[child("part", relay("part", "a"), imports=imports)])
    assert "only roots import from other" in simulate(installation("app", parent, values={"a": 1})).errors[0]
