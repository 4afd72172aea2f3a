"""Tests of how drift in deployed objects is detected, reported and repaired."""

import asyncio
import base64

from landscaper.api import names
from landscaper.base.tasks import stop
from landscaper.runtime.informer import Informer
from landscaper.sandbox.components import component
from tests.builders import (
    blueprint,
    chart,
    child,
    config_map,
    crd,
    installation,
    item,
    job,
    kube,
    relay,
    secret,
    target,
    typed_item,
    unplaced,
    workload,
)
from tests.tenant import message

LOOPING_DEPLOYER = """
import asyncio
import itertools

from landscaper.sdk import ApplyOptions, Cluster, Deployer, Manifest

class Options(ApplyOptions):
    manifests: list[Manifest]
    counts: bool = False

class Looping(Deployer[Options]):
    type = "example.com/looping"

    async def apply(self, job):
        await (await Cluster.open(job)).apply(job.config.manifests, job.config, job.namespace)

    async def delete(self, job):
        pass

    async def monitor(self, job):
        if not job.config.counts:
            await (await Cluster.as_left(job)).monitor(job.config.manifests, job.config, job.namespace)
            await job.request_job("Cluster.monitor must not return")
        for count in itertools.count():
            await job.next_interval("1s")
            if count == 2:
                await job.report_drift("counted to three")
                await asyncio.Event().wait()
"""


def app(*objects, wired=None, **config):
    return installation("app", blueprint(item("main", *objects, **config)), **wired or {})


def canary():
    return config_map("canary", alive="yes")


async def wait_for_drift_check(tenant):
    """Returns once the monitor has dealt with all earlier changes to ConfigMaps."""
    await tenant.patch("ConfigMap", "canary", {"data": {"alive": "no"}})
    await tenant.holds("canary", alive="yes")


async def test_an_edit_and_a_deletion_are_repaired_without_a_job(tenant):
    await tenant.deploy(app(config_map("it", a="1", b="2"), secret("it", key="value")))
    before = await tenant.get("DeployItem", "app/main"), await tenant.get("Installation", "app")
    await tenant.patch("ConfigMap", "it", {"data": {"a": "edited", "b": None}})
    await tenant.holds("it", a="1", b="2")
    await tenant.patch("ConfigMap", "it", {"metadata": {"labels": None, "annotations": None}})
    await tenant.until("ConfigMap", "it", lambda obj: names.MANAGED in obj["metadata"].get("labels", {}))
    await tenant.patch("Secret", "it", {"stringData": {"key": "other"}})
    await tenant.until("Secret", "it", lambda obj: base64.b64decode(obj["data"]["key"]) == b"value")
    await tenant.delete("it", "ConfigMap")
    await tenant.holds("it", a="1", b="2")
    assert (await tenant.get("DeployItem", "app/main"), await tenant.get("Installation", "app")) == before

    await tenant.delete("app")
    await tenant.gone("app")
    assert await tenant.get("ConfigMap", "it") is None


async def test_ignored_fields_and_those_of_other_managers_are_left_alone(tenant):
    ignored = [".data.theirs", {"kind": "Secret", "jsonPath": ".data.ours"}]
    await tenant.deploy(app(config_map("it", ours="1", theirs="1"), ignoreFields=ignored))
    await tenant.patch(
        "ConfigMap", "it", {"data": {"ours": "2", "theirs": "2", "added": "2"}}, manager="operator"
    )
    await tenant.holds("it", ours="1", theirs="2", added="2")
    await tenant.deploy(app(config_map("it", ours="3", theirs="3"), ignoreFields=ignored))
    assert await tenant.data("it") == {"ours": "3", "theirs": "2", "added": "2"}


async def test_an_autoscaler_causes_no_write_but_scaling_by_hand_is_undone(tenant):
    await tenant.deploy(app(workload("scaled", replicas=1), workload("fixed", replicas=1)))
    await tenant.patch(
        "Deployment", "scaled", {"spec": {"replicas": 3}}, subresource="scale", manager="autoscaler"
    )
    assert (await tenant.kubectl("scale", "deployment/fixed", "--replicas=2")).status == 0
    await tenant.until("Deployment", "fixed", lambda obj: obj["spec"]["replicas"] == 1)
    scaled = await tenant.until("Deployment", "scaled", lambda obj: obj["status"].get("readyReplicas") == 3)
    assert (scaled["spec"]["replicas"], scaled["metadata"]["generation"]) == (3, 2)


async def test_policies_patches_and_finished_jobs_are_respected(tenant):
    await tenant.deploy(
        app(
            canary(),
            job("once"),
            {"manifest": config_map("frozen", a="1"), "policy": "immutable"},
            {"manifest": config_map("patched", a="1"), "patchAfterDeployment": {"data": {"a": "2"}}},
        )
    )
    await tenant.delete("once", "Job")
    await tenant.patch("ConfigMap", "frozen", {"data": {"a": "edited"}})
    await wait_for_drift_check(tenant)
    assert (await tenant.data("frozen"), await tenant.data("patched")) == ({"a": "edited"}, {"a": "2"})
    assert await tenant.get("Job", "once") is None
    await tenant.delete("frozen", "ConfigMap")
    await tenant.holds("frozen", a="1")


async def test_reported_drift_reaches_the_root_and_blocks_nothing(tenant):
    part = child("part", blueprint(item("main", config_map("it", a="1"), drift="report")))
    await tenant.deploy(installation("app", blueprint(subinstallations=[part])))
    await tenant.patch("ConfigMap", "it", {"data": {"a": "edited"}}, manager="somebody")
    said = await tenant.says("app", "was changed", "Succeeded")
    assert said == f'app/part/main: ConfigMap {tenant.namespace}/it was changed at .data.a by "somebody"'
    await tenant.deploy(installation("user", relay("user"), dependsOn=["app"]))
    assert await tenant.data("it") == {"a": "edited"}
    await tenant.patch("ConfigMap", "it", {"data": {"a": "1"}})
    await tenant.until("Installation", "app", lambda obj: not message(obj))


async def test_a_conflict_with_another_manager_is_reported_and_backs_off(tenant):
    await tenant.deploy(app(config_map("it", a="ours")))
    undone, rounds = asyncio.Event(), []

    async def rival():
        while True:
            rounds.append(await tenant.patch("ConfigMap", "it", {"data": {"a": "theirs"}}, manager="rival"))
            await undone.wait()
            undone.clear()

    def note(key, obj):
        if rounds and key.name == "it" and obj["data"] == {"a": "ours"}:
            undone.set()

    informer = Informer(tenant.client, (await tenant.locate("ConfigMap"))[0], note, tenant.namespace)
    tasks = [asyncio.create_task(informer.run())]
    await informer.synced.wait()
    tasks.append(asyncio.create_task(rival()))
    try:
        said = await tenant.says("app", "slowed down", "Succeeded")
    finally:
        await stop(tasks)
    assert 'at .data.a by "rival" again and again' in said
    # Each further round takes twice as long, so this many would have taken minutes.
    assert len(rounds) < 14
    await tenant.holds("it", a="ours")


async def test_suspend_stops_repairs_and_what_happened_meanwhile_is_caught_up(tenant):
    watcher = installation("other", blueprint(item("main", canary())))
    await tenant.deploy(app(config_map("it", a="1")), watcher)
    await tenant.put(app(config_map("it", a="1"), wired={"suspend": True}))
    await tenant.until(
        "DeployItem", "app/main", lambda obj: names.HOLD_REPAIR in obj["metadata"]["annotations"]
    )
    await tenant.annotate("other", names.OPERATION, "reconcile")
    await tenant.succeeded("other")
    await tenant.delete("it", "ConfigMap")
    await wait_for_drift_check(tenant)
    assert await tenant.get("ConfigMap", "it") is None
    await tenant.put(app(config_map("it", a="1")))
    await tenant.holds("it", a="1")


async def test_drift_from_while_the_deployer_was_down_is_repaired(tenant):
    group = f"{tenant.namespace}.example.com"
    widget = kube(f"{group}/v1", "Widget", "it", spec={"size": 1})
    files = {
        "folder": {"map.json": '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "filed"}}'}
    }
    made = item("main", crd(group, size={"type": "integer"}), widget, namespace=tenant.namespace)
    await tenant.deploy(installation("app", blueprint(made | {"source": {"path": "folder"}}, files=files)))
    deployer = tenant.plane.processes["deployer-manifest"]
    await deployer.stop()
    try:
        await tenant.delete("filed", "ConfigMap")
        await tenant.patch(f"{group}/v1:Widget", "it", {"spec": {"size": 2}})
    finally:
        await deployer.start()
    await tenant.holds("filed")
    await tenant.until(f"{group}/v1:Widget", "it", lambda obj: obj["spec"]["size"] == 1)
    assert await tenant.runs("app") == [1]


async def test_a_deleted_namespace_comes_back_with_its_content_and_new_exports(tenant):
    name = f"{tenant.namespace}-own"
    inside = {"apiVersion": "v1", "kind": "ConfigMap", "name": "it", "namespace": name}
    made = item(
        "main",
        kube("v1", "Namespace", name),
        kube("v1", "ConfigMap", "it", metadata={"namespace": name}),
        exports={"exports": [{"key": "uid", "jsonPath": ".metadata.uid", "fromResource": inside}]},
    )
    files = blueprint(made, exports={"uid": "{{ deployitems.main.uid }}"})
    await tenant.deploy(installation("app", files, exports={"uid": "uid"}))
    first = await tenant.data("uid", "DataObject")
    await tenant.delete(name, "Namespace")
    await tenant.until("DataObject", "uid", lambda obj: obj["data"] != first)
    await tenant.succeeded("app")
    live = await tenant.kubectl("-n", name, "get", "configmap/it", "-o=jsonpath={.metadata.uid}")
    assert live.out == await tenant.data("uid", "DataObject")


async def test_credentials_for_one_namespace_are_enough_and_missing_ones_are_reported(tenant):
    def role(*verbs):
        rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": list(verbs)}]
        return kube("rbac.authorization.k8s.io/v1", "Role", "limited", rules=rules)

    binding = kube(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        "limited",
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "limited"},
        subjects=[{"kind": "ServiceAccount", "name": "limited"}],
    )
    limited = target("limited", {"selfConfig": {"serviceAccount": {"name": "limited"}}})
    await tenant.put(
        kube("v1", "ServiceAccount", "limited"), role("get", "create", "patch"), binding, limited
    )
    await tenant.put(app(config_map("it", a="1"), wired={"target": "limited"}))
    assert "forbidden" in await tenant.says("app", "cannot check for drift", "Succeeded")
    await tenant.put(role("*"))
    await tenant.until("Installation", "app", lambda obj: not message(obj))
    await tenant.delete("it", "ConfigMap")
    await tenant.holds("it", a="1")


async def test_a_chart_is_repaired_from_what_was_rendered_without_its_hooks(tenant):
    hook = unplaced(job("hook"))
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install,pre-upgrade"}
    files = chart(password=unplaced(config_map("it", password="{{ randAlphaNum 12 }}")), hook=hook)
    made = typed_item("helm", source={"path": "chart"}) | {
        "config": {"name": "it", "namespace": tenant.namespace}
    }
    await tenant.deploy(installation("app", blueprint(made, files={"chart": files})))
    before = await tenant.data("it")
    await tenant.delete("hook", "Job")
    await tenant.delete("it", "ConfigMap")
    await tenant.holds("it", **before)
    assert await tenant.get("Job", "hook") is None


async def test_a_key_that_a_version_drops_from_string_data_goes(tenant):
    await tenant.deploy(app(secret("it", old="1", kept="1")))
    await tenant.deploy(app(secret("it", kept="1")))
    assert list(await tenant.data("it", "Secret")) == ["kept"]


async def test_a_third_party_monitor_may_loop_for_ever(tenant, tmp_path):
    (file := tmp_path / "looping.py").write_text(LOOPING_DEPLOYER)
    items = item("repairs", config_map("it", a="1")), item("counts", config_map("other"), counts=True)
    files = blueprint(*(made | {"type": "example.com/looping"} for made in items))
    process = component(tenant.plane, "deployer", str(file), f"--namespaces={tenant.namespace}")
    process.log = tmp_path / "log"
    await process.start()
    try:
        await tenant.deploy(installation("app", files))
        await tenant.says("app", "counted to three", "Succeeded")
        for edit in ("2", "3"):
            await tenant.patch("ConfigMap", "it", {"data": {"a": edit}})
            await tenant.holds("it", a="1")
        assert await tenant.runs("app") == [1]
        await tenant.uninstall("app")
    finally:
        await process.stop()


async def test_a_config_map_with_a_copied_generation_is_repaired(tenant):
    wanted = config_map("it", colour="blue")
    await tenant.put(wanted | {"metadata": {"name": "it", "generation": 1}})
    await tenant.deploy(installation("app", blueprint(item("main", wanted))))
    assert (await tenant.get("ConfigMap", "it"))["metadata"]["generation"] == 1
    await tenant.kubectl("patch", "configmap", "it", "-p", '{"data": {"colour": "red"}}')
    await tenant.until("ConfigMap", "it", lambda obj: obj["data"] == {"colour": "blue"})
