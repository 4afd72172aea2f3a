"""A Target and its credentials last until the uninstalls that need them have ended."""

import pytest

from landscaper.api import names
from landscaper.api.meta.base import Key
from landscaper.jobs.storage import State
from tests.builders import (
    admin_account,
    as_file,
    blueprint,
    chart,
    claim,
    config_map,
    installation,
    item,
    kube,
    ours,
    relay,
    secret,
    target,
    typed_item,
    unplaced,
)
from tests.tenant import Tenant

RBAC = "rbac.authorization.k8s.io"
SELF = {"selfConfig": {"serviceAccount": {"name": "robot"}}}


def finalizers(obj):
    return obj["metadata"].get("finalizers", [])


def deleted(obj):
    return "deletionTimestamp" in obj["metadata"]


def bound(account_namespace, account="robot", role="admin"):
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": account_namespace}]
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    return kube(f"{RBAC}/v1", "RoleBinding", account, roleRef=reference, subjects=subjects)


def placed(obj, tenant):
    return obj | {"metadata": obj["metadata"] | {"namespace": tenant.namespace}}


@pytest.fixture
async def neighbour(tenant):
    other = Tenant(tenant.plane, f"{tenant.namespace}-apps")
    await other.put(kube("v1", "Namespace", other.namespace))
    return other


async def test_a_namespace_with_a_root_and_its_target_ends_after_the_uninstall(tenant, remote):
    release = typed_item("helm", "release", source={"path": "chart"})
    release["config"] = {"name": "it", "namespace": tenant.namespace}
    files = {"chart": chart(it=unplaced(config_map("charted")))}
    await tenant.deploy(
        installation("app", blueprint(item("main", config_map("it")), release, files=files), target="remote")
    )
    await tenant.delete(tenant.namespace, "Namespace")
    await tenant.gone(tenant.namespace, "Namespace")
    assert [await remote.get("ConfigMap", name) for name in ("it", "charted")] == [None, None]


async def test_an_exported_target_outlasts_the_approval_in_a_deleted_namespace(tenant, remote):
    exported = {"type": names.KUBERNETES_CLUSTER, "config": {"kubeconfig": "{{ imports.kubeconfig }}"}}
    maker = blueprint(
        imports=["kubeconfig"],
        exports={"made": exported},
        exportPorts=[{"name": "made", "targetType": "kubernetes-cluster"}],
    )
    given = {"kubeconfig": {"secretRef": {"name": "remote", "key": "kubeconfig"}}}
    cluster = installation("cluster", maker, imports=given)
    cluster["spec"]["exports"] = {"targets": [{"name": "made", "target": "made"}]}
    await tenant.deploy(cluster, installation("db", blueprint(item("main", claim("data"))), target="made"))
    sealed = (await tenant.get("Target", "made"))["spec"]["secretRef"]["name"]

    await tenant.delete(tenant.namespace, "Namespace")
    await tenant.says("db", "landscaper approve")
    await tenant.until("Secret", sealed, deleted)
    await tenant.restart("controller")
    assert not deleted(await remote.get("PersistentVolumeClaim", "data"))
    ran = await tenant.cli("delete", "db", "--approve")
    assert ran.status == 0, ran
    await tenant.gone(tenant.namespace, "Namespace")
    assert await remote.get("PersistentVolumeClaim", "data") is None


@pytest.mark.parametrize("impersonates", [False, True])
async def test_a_service_account_uninstalls_after_its_namespace_has_taken_it(tenant, neighbour, impersonates):
    objects, config = [placed(claim("data"), neighbour)], {}
    if impersonates:
        await tenant.put(*admin_account(tenant.namespace, "robot"))
        await neighbour.put(bound(neighbour.namespace, "app"))
        config = {"impersonate": {"serviceAccount": "app", "namespace": neighbour.namespace}}
    else:
        await tenant.put(kube("v1", "ServiceAccount", "robot"), bound(tenant.namespace))
        await neighbour.put(bound(tenant.namespace))
        objects.append(config_map("at-home"))
    await tenant.deploy(
        target("own", SELF), installation("app", blueprint(item("main", *objects, **config)), target="own")
    )
    await tenant.delete(tenant.namespace, "Namespace")
    await tenant.gone("robot", "ServiceAccount")
    # The deployer now has no token from before.
    await tenant.restart("deployer-manifest")
    await tenant.approve_deletion("app")
    await tenant.gone(tenant.namespace, "Namespace")
    assert await neighbour.get("PersistentVolumeClaim", "data") is None


@pytest.mark.parametrize("impersonates", [False, True])
async def test_a_deleted_namespace_gives_its_service_account_no_rights(tenant, neighbour, impersonates):
    await tenant.put(kube("v1", "ServiceAccount", "robot"))
    await neighbour.put(bound(tenant.namespace), bound(neighbour.namespace, "app"))
    config = {"impersonate": {"serviceAccount": "app", "namespace": neighbour.namespace}}
    main = item("main", placed(claim("data"), neighbour), **(config if impersonates else {}))
    await tenant.deploy(target("own", SELF), installation("app", blueprint(main), target="own"))
    await neighbour.delete("robot", "RoleBinding")
    await tenant.delete(tenant.namespace, "Namespace")
    await tenant.gone("robot", "ServiceAccount")
    await tenant.approve_deletion("app")
    assert "forbidden" in await tenant.says("app", names.DELETE_WITHOUT_UNINSTALL)
    await tenant.annotate("app", names.DELETE_WITHOUT_UNINSTALL, "true")
    await tenant.gone(tenant.namespace, "Namespace")
    assert not deleted(await neighbour.get("PersistentVolumeClaim", "data"))


async def test_files_that_list_the_target_before_the_root_are_deleted_in_full(tenant, remote):
    app = installation("app", relay("app"), target="remote")
    await tenant.deploy(app)
    listed = as_file(unplaced(secret("remote")), target("remote"), app)
    assert (await tenant.kubectl("delete", "-f", "-", stdin=listed)).status == 0
    assert await remote.get("ConfigMap", "app") is None
    assert await tenant.all("Secret") == []


@pytest.mark.parametrize("kind", ["Installation", "Fleet"])
async def test_a_target_waits_with_a_deletion_that_asks_for_approval(tenant, remote, kind):
    app = installation("app", blueprint(item("main", claim("data"))), target="remote")
    if kind == "Fleet":
        app = ours("Fleet", "app", spec={"members": [{"name": "a"}], "template": app["spec"]})
    await tenant.put(target("other", {"kubeconfig": remote.plane.kubeconfig.read_text()}))
    await tenant.deploy(app, installation("stays", relay("stays"), target="other"))
    await tenant.delete("app", kind)
    await tenant.says("app", "would destroy data", kind=kind)
    for name, each in (("remote", "Secret"), ("remote", "Target"), ("other", "Target")):
        await tenant.delete(name, each)
    # This Target was deleted last, and nothing that uses it is being deleted.
    await tenant.gone("other", "Target")
    await tenant.approve_deletion("app", kind)
    await tenant.gone("remote", "Target")
    await tenant.gone("remote", "Secret")
    assert await remote.get("PersistentVolumeClaim", "data") is None


async def test_applying_the_files_again_brings_back_the_target_with_its_root(tenant, remote):
    files = as_file(
        unplaced(secret("remote", kubeconfig=remote.plane.kubeconfig.read_text())),
        target("remote", secretRef={"name": "remote", "key": "kubeconfig"}),
        installation("app", blueprint(item("main", claim("data"))), target="remote"),
    )
    assert (await tenant.cli("apply", "-f", "-", "--wait", stdin=files)).status == 0
    uid = await remote.uid("PersistentVolumeClaim", "data")
    await tenant.kubectl("delete", "-f", "-", "--wait=false", stdin=files)
    await tenant.says("app", "would destroy data")
    ran = await tenant.cli("apply", "-f", "-", "--wait", stdin=files)
    assert ran.status == 0, ran
    assert not any([deleted(await tenant.get(kind, "remote")) for kind in ("Target", "Secret")])
    assert await remote.uid("PersistentVolumeClaim", "data") == uid

    await tenant.until("Target", "remote", finalizers)
    await tenant.until("Secret", "remote", finalizers)
    await tenant.delete(tenant.namespace, "Namespace")
    for kind in ("Target", "Secret"):
        await tenant.until(kind, "remote", deleted)
    assert "is being terminated" in (await tenant.cli("apply", "-f", "-", stdin=files)).err
    await tenant.approve_deletion("app")
    await tenant.gone(tenant.namespace, "Namespace")
    assert await remote.get("PersistentVolumeClaim", "data") is None


async def test_a_reverted_removal_brings_back_the_target_that_an_item_has_applied(tenant, remote):
    made = placed(target("made", {"kubeconfig": remote.plane.kubeconfig.read_text()}), tenant)
    await tenant.deploy(installation("platform", blueprint(item("main", made))))
    await tenant.deploy(installation("app", blueprint(item("main", claim("data"))), target="made"))
    await tenant.delete("app")
    await tenant.says("app", "would destroy data")
    await tenant.deploy(installation("platform", blueprint(item("main"))))
    assert deleted(await tenant.get("Target", "made"))
    await tenant.deploy(installation("platform", blueprint(item("main", made))))
    assert not deleted(await tenant.get("Target", "made"))


async def test_a_member_is_uninstalled_before_its_deleted_target_goes(tenant, remote):
    await tenant.patch("Target", "remote", {"metadata": {"labels": {"ring": "main"}}})
    template = {"blueprint": {"inline": {"filesystem": relay("agent")}}}
    spec = {"targets": {"matchLabels": {"ring": "main"}}, "onLeave": "delete", "template": template}
    await tenant.deploy(ours("Fleet", "agent", spec=spec))
    assert await remote.get("ConfigMap", "agent")
    await tenant.delete("remote", "Target")
    await tenant.gone("agent-remote")
    await tenant.gone("remote", "Target")
    assert await remote.get("ConfigMap", "agent") is None


async def test_an_item_that_has_applied_its_own_target_is_uninstalled(tenant):
    own = target("own", {"kubeconfig": tenant.plane.kubeconfig.read_text()})
    await tenant.deploy(own, installation("app", blueprint(item("main", placed(own, tenant))), target="own"))
    await tenant.uninstall("app")
    await tenant.gone("own", "Target")


async def test_the_finalizer_repeats_no_failed_job_and_goes_with_the_last_user(tenant, remote):
    await tenant.put(installation("app", blueprint(typed_item("mock", phase="Failed")), target="remote"))
    await tenant.says("app", "", "Failed")
    await tenant.until("Secret", "remote", finalizers)
    # As at an upgrade, a new controller finds a failed job and adds the finalizer.
    await tenant.kill("controller")
    try:
        first = await tenant.job_id("app/main")
        stored = await tenant.get("Secret", "remote")
        await tenant.patch("Secret", "remote", {"metadata": {"finalizers": None}})
    finally:
        await tenant.plane.processes["controller"].start()
    again = await tenant.until("Secret", "remote", finalizers)
    assert again["metadata"]["resourceVersion"] != stored["metadata"]["resourceVersion"]
    await tenant.at_rest()
    assert await tenant.job_id("app/main") == first

    await tenant.patch("Secret", "remote", {"stringData": {"other": "data"}})
    await tenant.until("DeployItem", "app/main", lambda obj: obj["status"]["jobID"] != first)
    await tenant.uninstall("app")
    await tenant.until("Target", "remote", lambda obj: not finalizers(obj))
    left = await tenant.until("Secret", "remote", lambda obj: not finalizers(obj))
    assert not left["metadata"].get("annotations")


async def test_the_state_of_an_item_that_is_gone_does_not_hold_its_namespace(tenant):
    await State(tenant.client, Key(tenant.namespace, "lost")).save("anything")
    await tenant.delete(tenant.namespace, "Namespace")
    await tenant.gone(tenant.namespace, "Namespace")
