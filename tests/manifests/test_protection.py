"""Tests of what pruning, uninstalling and recreating leave in place, and of what their approvals show."""

import json

import pytest

from landscaper.api import names
from landscaper.api.meta.base import Key
from landscaper.jobs.storage import State
from tests.builders import (
    as_file,
    blueprint,
    chart,
    claim,
    config_map,
    crd,
    installation,
    item,
    kube,
    ours,
    typed_item,
    unplaced,
    workload,
)
from tests.tenant import Tenant

CLAIM, CRD = "PersistentVolumeClaim", "CustomResourceDefinition"
HELM_KEEP = {"annotations": {"helm.sh/resource-policy": "keep"}}
MARKS = {
    "helm": HELM_KEEP,
    "flux": {"annotations": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}},
    "flux-label": {"labels": {"kustomize.toolkit.fluxcd.io/prune": "Disabled"}},
    "flux-reconcile": {"annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}},
    "argo-prune": {"annotations": {"argocd.argoproj.io/sync-options": "Validate=false, Prune=false"}},
    "argo-delete": {"annotations": {"argocd.argoproj.io/sync-options": "Delete=false"}},
    "kpt": {"annotations": {"cli-utils.sigs.k8s.io/on-remove": "keep"}},
    "config-sync": {"annotations": {"client.lifecycle.config.k8s.io/deletion": "detach"}},
    "gardener": {"annotations": {"resources.gardener.cloud/keep-object": "True"}},
    "kapp": {"annotations": {"kapp.k14s.io/delete-strategy": "orphan"}},
    "timoni": {"annotations": {"action.timoni.sh/prune": "disabled"}},
}
NO_MARKS = {
    "flux-enabled": {"annotations": {"kustomize.toolkit.fluxcd.io/prune": "enabled"}},
    "argo-other": {"annotations": {"argocd.argoproj.io/sync-options": "PruneLast=true"}},
}


def main(*objects, name="main", **config):
    return item(name, *objects, readinessChecks={"disableDefault": True}, **config)


def app(*objects, **config):
    return installation("app", blueprint(main(*objects, **config)))


def helm_app(tenant, files, *others, **config):
    config = {"name": "release", "namespace": tenant.namespace} | config
    helm = typed_item("helm", "chart", {"path": "chart"}) | {"config": config}
    return installation("app", blueprint(helm, *others, files={"chart": files}))


def namespace(name):
    return unplaced(kube("v1", "Namespace", name))


def inside(name, obj):
    return obj | {"metadata": obj["metadata"] | {"namespace": name}}


def with_policy(policy, obj):
    return {"policy": policy, "manifest": obj}


def stateful_set(replicas, **policy):
    template = {"metadata": {"name": "data"}, "spec": claim("data")["spec"]}
    spec = {"volumeClaimTemplates": [template], "persistentVolumeClaimRetentionPolicy": policy}
    return workload("db", "StatefulSet", replicas=replicas, **spec)


async def mark(tenant, kind, name, metadata=HELM_KEEP):
    await tenant.patch(kind, name, {"metadata": metadata}, manager="kubectl-annotate")


async def alive(tenant, kind, name):
    """Returns the object's UID, or None if it is gone or going."""
    obj = await tenant.get(kind, name)
    return obj["metadata"]["uid"] if obj and "deletionTimestamp" not in obj["metadata"] else None


async def question(tenant, text):
    await tenant.says("app", text)
    return (await tenant.get("Installation", "app"))["status"]["pendingApproval"]["summary"].splitlines()


async def uninstall(tenant, name="app"):
    await tenant.uninstall(name)


async def planned(tenant, root):
    ran = await tenant.cli("plan", "-f", "-", "-o", "json", stdin=as_file(root))
    items = [one for each in json.loads(ran.out)["installations"] for one in each["items"]]
    return [(change["action"], change["subject"]) for one in items for change in one["changes"]]


async def test_live_marks_outlast_updates_and_hold_in_a_plan_a_prune_and_an_uninstall(tenant):
    marks = MARKS | NO_MARKS

    def version(value, *prefixes):
        return app(*(config_map(f"{prefix}-{name}", v=value) for prefix in prefixes for name in marks))

    async def left(prefix):
        found = (obj["metadata"]["name"].partition("-") for obj in await tenant.all("ConfigMap"))
        return {name for start, _, name in found if start == prefix}

    await tenant.deploy(version("1", "pruned", "last"))
    for name, metadata in marks.items():
        for prefix in ("pruned", "last"):
            await mark(tenant, "ConfigMap", f"{prefix}-{name}", metadata)
    await mark(tenant, "ConfigMap", "last-helm", {"annotations": {"by": "hand"}})
    await tenant.deploy(version("2", "pruned", "last"))
    assert "by" not in (await tenant.get("ConfigMap", "last-helm"))["metadata"]["annotations"]
    assert set(await planned(tenant, version("2", "last"))) == {
        ("delete", f"ConfigMap {tenant.namespace}/pruned-{name}") for name in NO_MARKS
    }
    await tenant.deploy(version("2", "last"))
    await uninstall(tenant)
    assert await left("pruned") == await left("last") == set(MARKS)


async def test_a_mark_that_the_manifest_drops_no_longer_holds(tenant):
    await tenant.deploy(app(kube("v1", "ConfigMap", "it", metadata=HELM_KEEP)))
    await tenant.deploy(app(config_map("it")))
    await uninstall(tenant)
    assert not await alive(tenant, "ConfigMap", "it")


async def test_objects_keep_their_uid_between_the_roles_of_a_chart(tenant):
    group, space = f"{tenant.namespace}.example.com", f"{tenant.namespace}-made"
    settings = unplaced(config_map("settings", v="{{ .Chart.Version }}"))
    hook = settings | {"metadata": {"name": "settings", "annotations": {"helm.sh/hook": "pre-upgrade"}}}

    def definition(field):
        return unplaced(crd(group, **{field: {"type": "string"}}))

    def plain(version):
        files = chart(version, crd=definition("old"), space=namespace(space), settings=settings)
        return helm_app(tenant, files, namespace=space)

    async def uids():
        places = (tenant, CRD, f"widgets.{group}"), (tenant, "Namespace", space)
        places += (tenant, f"{group}/v1:Widget", "it"), (Tenant(tenant.plane, space), "ConfigMap", "settings")
        return [await alive(*place) for place in places]

    await tenant.deploy(plain("1.0.0"))
    await tenant.put(kube(f"{group}/v1", "Widget", "it"))
    before = await uids()
    files = chart("2.0.0", {"crds": {"crd.yaml": as_file(definition("new")).decode()}}, settings=hook)
    other_roles = helm_app(tenant, files, namespace=space, createNamespace=True)
    assert {action for action, _ in await planned(tenant, other_roles)} == {"update", "run"}
    await tenant.deploy(other_roles)
    assert all(before)
    assert await uids() == before
    assert "'new'" in str((await tenant.get(CRD, f"widgets.{group}"))["spec"])
    await tenant.deploy(plain("3.0.0"))
    assert await uids() == before
    stored = await Tenant(tenant.plane, space).get("ConfigMap", "settings")
    assert "helm.sh/hook" not in stored["metadata"]["annotations"]
    await tenant.put(helm_app(tenant, chart("4.0.0", space=namespace(space)), namespace=space))
    assert await question(tenant, "would destroy data") == [
        f"deleting {CRD} widgets.{group} would destroy data",
        f"With {CRD} widgets.{group} would go: Widget {tenant.namespace}/it",
    ]


async def test_what_another_item_shares_is_not_pruned(tenant):
    group = f"{tenant.namespace}.example.com"
    definition = unplaced(crd(group))
    files = chart(files={"crds": {"crd.yaml": as_file(definition).decode()}})

    def version(*managed):
        fallback = main(with_policy("fallback", config_map("it")), name="spare", depends_on=["main"])
        return helm_app(tenant, files, main(*managed), fallback)

    await tenant.deploy(version(definition, config_map("it")))
    before = await alive(tenant, CRD, f"widgets.{group}"), await alive(tenant, "ConfigMap", "it")
    await tenant.deploy(version())
    assert (await tenant.uid(CRD, f"widgets.{group}"), await tenant.uid("ConfigMap", "it")) == before


async def test_objects_keep_their_uid_between_policies_and_api_groups(tenant):
    policies = ("ignore", "keep", "fallback", "immutable")
    about = {"kind": "ConfigMap", "name": "keep", "namespace": tenant.namespace}
    event = kube("v1", "Event", "it", involvedObject=about)
    managed = app(event, *map(config_map, policies))

    async def uids():
        return [await alive(tenant, "Event", "it"), *[await alive(tenant, "ConfigMap", n) for n in policies]]

    await tenant.deploy(managed)
    before = await uids()
    regrouped = kube("events.k8s.io/v1", "Event", "it", regarding=about)
    for version in (app(regrouped, *(with_policy(each, config_map(each)) for each in policies)), managed):
        await tenant.deploy(version)
        assert await uids() == before
    await uninstall(tenant)
    assert not any(await uids())


async def test_a_namespace_or_crd_stays_for_what_would_go_with_it(tenant):
    group = f"{tenant.namespace}.example.com"
    marked, kept, wanted, foreign = spaces = [f"{tenant.namespace}-{letter}" for letter in "abcd"]
    containers = [*map(namespace, spaces), crd(group)]

    def version(*objects):
        other = main(inside(foreign, config_map("it")), name="other", depends_on=["main"])
        return installation("app", blueprint(main(inside(wanted, config_map("it")), *objects), other))

    await tenant.deploy(version(*containers, with_policy("keep", inside(kept, config_map("it")))))
    await tenant.put(kube(f"{group}/v1", "Widget", "it", metadata=HELM_KEEP))
    await Tenant(tenant.plane, marked).put(kube("v1", "Secret", "it", metadata=MARKS["flux"]))
    await tenant.deploy(version())
    assert all([await alive(tenant, "Namespace", name) for name in spaces])
    assert await alive(tenant, f"{group}/v1:Widget", "it")


async def test_an_uninstall_leaves_the_namespace_of_an_object_that_an_earlier_item_has_kept(tenant):
    space = f"{tenant.namespace}-data"
    data = main(with_policy("keep", inside(space, claim("it"))), name="data", depends_on=["main"])
    await tenant.deploy(installation("app", blueprint(main(namespace(space)), data)))
    await uninstall(tenant)
    assert await alive(tenant, "Namespace", space)


async def test_an_approval_lists_the_claims_that_would_go_and_a_mark_during_the_wait_holds(tenant):
    here, space = tenant.namespace, f"{tenant.namespace}-data"
    asks = {"annotations": {"argocd.argoproj.io/sync-options": "Prune=confirm"}}
    await tenant.put(claim("data-db-0"), claim("data-db-other-0"))
    objects = namespace(space), stateful_set(0, whenDeleted="Delete")
    await tenant.deploy(app(*objects, kube("v1", "ConfigMap", "asks", metadata=asks)))
    await Tenant(tenant.plane, space).put(claim("inner"), config_map("plain"))
    await tenant.put(app())
    assert await question(tenant, "would destroy data") == [
        f"deleting ConfigMap {here}/asks, Namespace {space}, StatefulSet {here}/db would destroy data",
        f"ConfigMap {here}/asks is marked `argocd.argoproj.io/sync-options: Prune=confirm`",
        f"With Namespace {space} would go: {CLAIM} {space}/inner",
        f"With StatefulSet {here}/db would go: {CLAIM} {here}/data-db-0",
    ]
    await mark(Tenant(tenant.plane, space), CLAIM, "inner")
    await tenant.approve("app")
    await tenant.succeeded("app")
    assert await alive(tenant, "Namespace", space)
    assert not await alive(tenant, "StatefulSet", "db")


async def test_scaling_down_waits_for_approval_if_it_deletes_claims(tenant):
    await tenant.put(claim("data-db-0"), claim("data-db-1"))
    await tenant.deploy(app(stateful_set(2, whenScaled="Delete")))
    await tenant.put(app(stateful_set(1, whenScaled="Delete")))
    assert await question(tenant, "would destroy data") == [
        f"scaling down StatefulSet {tenant.namespace}/db would destroy data",
        f"Its retention policy would delete: {CLAIM} {tenant.namespace}/data-db-1",
    ]
    await mark(tenant, CLAIM, "data-db-0")
    await tenant.put(app(stateful_set(0, whenScaled="Delete")))
    await tenant.fails("app", "data-db-0 would go with it, and is marked")
    assert (await tenant.get("StatefulSet", "db"))["spec"]["replicas"] == 2


async def test_neither_a_repair_nor_dropping_the_replicas_deletes_claims_unasked(tenant):
    await tenant.deploy(app(stateful_set(1, whenScaled="Delete")))
    deployer = tenant.plane.processes["deployer-manifest"]
    await deployer.stop()
    try:
        await tenant.patch("StatefulSet", "db", {"spec": {"replicas": 2}}, manager="kubectl-edit")
        await tenant.until(CLAIM, "data-db-1")
    finally:
        await deployer.start()
    await tenant.says("app", "is not repaired: scaling down")
    unscaled = stateful_set(1, whenScaled="Delete")
    del unscaled["spec"]["replicas"]
    await tenant.put(app(unscaled))
    assert "data-db-1" in (await question(tenant, "would delete"))[-1]
    assert (await tenant.get("StatefulSet", "db"))["spec"]["replicas"] == 2


async def test_a_recreate_names_the_fields_that_force_it_and_spares_a_marked_object(tenant):
    await tenant.deploy(app(claim("it")))
    uid, changed = await tenant.uid(CLAIM, "it"), claim("it")
    changed["spec"]["accessModes"] = ["ReadWriteMany"]
    await tenant.put(app(changed, recreate=True))
    assert await question(tenant, "would destroy data") == [
        f"replacing {CLAIM} {tenant.namespace}/it would destroy data",
        "The replacement is forced by: spec.accessModes",
    ]
    await mark(tenant, CLAIM, "it")
    await tenant.approve("app")
    await tenant.fails("app", "but it is marked `helm.sh/resource-policy: keep`")
    assert await alive(tenant, CLAIM, "it") == uid


async def test_pruning_an_installation_a_fleet_or_a_module_waits_for_approval(tenant):
    held = claim("data") | {"metadata": {"name": "data", "namespace": tenant.namespace}}
    root = installation("inner", blueprint(main(held)))
    members = {"targets": {"matchLabels": {"matches": "nothing"}}}
    fleet = ours("Fleet", "inner", spec=members | {"template": {"blueprint": root["spec"]["blueprint"]}})
    module = ours("Module", "inner", spec={"target": "none", "catalog": "none", "name": "none"})
    await tenant.deploy(app(root, fleet, module, namespace=tenant.namespace))
    await tenant.succeeded("inner")
    await tenant.put(app())
    listed = ", ".join(f"{kind} {tenant.namespace}/inner" for kind in ("Fleet", "Installation", "Module"))
    assert await question(tenant, "would destroy data") == [f"deleting {listed} would destroy data"]
    assert await alive(tenant, CLAIM, "data")
    await tenant.approve("app")
    # That request has not shown the claim.
    await tenant.says("app", f"deleting {CLAIM} {tenant.namespace}/data would destroy data")
    assert await alive(tenant, CLAIM, "data")
    await tenant.approve("inner")
    await tenant.gone("data", CLAIM)


@pytest.mark.parametrize("finalizers", [[], ["example.com/other"]])
async def test_saving_state_puts_its_finalizer_back(tenant, finalizers):
    state, name = State(tenant.client, Key(tenant.namespace, "item")), "item/deployer-state"
    await state.save("same")
    await tenant.patch("Secret", name, {"metadata": {"finalizers": finalizers}})
    await state.save(await state.load())
    stored = await tenant.get("Secret", name)
    assert stored["metadata"]["finalizers"] == [*finalizers, names.SECRET_FINALIZER]
