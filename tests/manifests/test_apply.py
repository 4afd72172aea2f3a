"""Tests of how manifest items apply objects, wait for readiness and export values."""

import pytest

from landscaper.api import names
from landscaper.api.meta.base import MESSAGE_LIMIT
from tests.builders import blueprint, child, config_map, crd, gate, installation, item, job, kube, workload


def app(*objects, **config):
    return installation("app", blueprint(item("main", *objects, **config)))


async def test_a_custom_resource_may_precede_its_crd_and_both_may_gain_fields(tenant):
    group, text = f"{tenant.namespace}.example.com", {"type": "string"}
    await tenant.deploy(app(kube(f"{group}/v1", "Widget", "w", spec={"a": "1"}), crd(group, a=text)))
    await tenant.deploy(
        app(kube(f"{group}/v1", "Widget", "w", spec={"a": "1", "b": "2"}), crd(group, a=text, b=text))
    )
    assert (await tenant.get(f"{group}/v1:Widget", "w"))["spec"] == {"a": "1", "b": "2"}
    await tenant.uninstall("app")
    assert await tenant.get("CustomResourceDefinition", f"widgets.{group}") is None


@pytest.mark.parametrize("first", ["giver", "taker", "neither"])
@pytest.mark.parametrize("across_children", [False, True])
async def test_an_object_moves_between_items_with_its_uid(tenant, first, across_children):
    def version(holder):
        after = {name: [first] if first not in (name, "neither") else [] for name in ("giver", "taker")}
        objects = {name: [config_map("moving", **{name: "x"})] if name == holder else [] for name in after}
        if not across_children:
            return installation(
                "app", blueprint(*(item(name, *objects[name], depends_on=after[name]) for name in after))
            )
        parts = [
            child(name, blueprint(item("main", *objects[name])), dependsOn=after[name]) for name in after
        ]
        return installation("app", blueprint(subinstallations=parts))

    await tenant.deploy(version("giver"))
    uid = await tenant.uid("ConfigMap", "moving")
    await tenant.deploy(version("taker"))
    assert await tenant.uid("ConfigMap", "moving") == uid
    assert await tenant.data("moving") == {"taker": "x"}


async def test_two_items_that_want_one_object_report_a_conflict(tenant):
    await tenant.deploy(installation("first", blueprint(item("main", config_map("shared", by="first")))))
    before = await tenant.get("ConfigMap", "shared")
    await tenant.put(installation("second", blueprint(item("main", config_map("shared", by="second")))))
    await tenant.fails(
        "second", f"DeployItem {tenant.namespace}/{names.part_name('first', 'main')} manages it too"
    )
    await tenant.uninstall("second")
    assert await tenant.get("ConfigMap", "shared") == before


@pytest.mark.parametrize(
    ("old", "new"),
    [(job("it"), job("it", image="other")), (workload("it"), workload("it", app="other"))],
    ids=["Job", "Deployment"],
)
async def test_an_immutable_field_is_reported_and_recreate_replaces_once(tenant, old, new):
    await tenant.deploy(app(old))
    async with tenant.history(old["kind"]) as changes:
        await tenant.put(app(new))
        assert "recreate: true" in await tenant.fails("app", "field is immutable")
        assert all(obj for _, obj in changes)
        await tenant.deploy(app(new, recreate=True))
        await tenant.annotate("app", names.OPERATION, "reconcile")
        await tenant.succeeded("app")
    assert len({obj["metadata"]["uid"] for _, obj in changes if obj}) == 2


async def test_recreate_deletes_nothing_if_the_new_object_is_invalid(tenant):
    await tenant.deploy(app(workload("it")))
    uid = await tenant.uid("Deployment", "it")
    await tenant.put(app(workload("it", app="other", replicas=-1), recreate=True))
    await tenant.fails("app", "must be greater than or equal to 0")
    assert await tenant.uid("Deployment", "it") == uid


async def test_replicas_that_an_autoscaler_owns_survive_an_upgrade(tenant):
    await tenant.deploy(app(workload("it", replicas=1)))
    await tenant.patch(
        "Deployment", "it", {"spec": {"replicas": 3}}, subresource="scale", manager="autoscaler"
    )
    await tenant.deploy(app(workload("it", replicas=1, revisionHistoryLimit=2)))
    spec = (await tenant.get("Deployment", "it"))["spec"]
    assert (spec["replicas"], spec["revisionHistoryLimit"]) == (3, 2)


async def test_members_of_lists_are_tracked_individually(tenant):
    def lists(*members):
        roles = [{"metadata": {"name": name, "namespace": tenant.namespace}} for name in members]
        return app(
            {"apiVersion": "v1", "kind": "List", "items": [config_map(name) for name in members]},
            {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleList", "items": roles},
        )

    await tenant.deploy(lists("stays", "leaves"))
    await tenant.deploy(lists("stays"))
    for kind in ("ConfigMap", "Role"):
        assert await tenant.get(kind, "stays")
        assert await tenant.get(kind, "leaves") is None


async def test_a_bare_equals_sign_and_a_huge_crd_both_apply(tenant):
    group = f"{tenant.namespace}.example.com"
    fields = {f"field{number}": {"type": "string", "description": "long " * 200} for number in range(300)}
    files = blueprint(item("main", crd(group, operator={"type": "string", "enum": ["EQUALS"]}, **fields)))
    await tenant.deploy(
        installation("app", {"blueprint.yaml": files["blueprint.yaml"].replace("EQUALS", "=")})
    )
    stored = await tenant.get("CustomResourceDefinition", f"widgets.{group}")
    spec = stored["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert spec["properties"]["operator"]["enum"] == ["="]
    assert len(str(stored)) > 256 * 1024


async def test_three_thousand_objects_apply_and_prune(tenant):
    text = """
deployItems:
- name: main
  type: landscaper.gardener.cloud/kubernetes-manifest
  target: {import: cluster}
  config:
    manifests:
    {%- for number in range(imports.count) %}
    - manifest: {apiVersion: v1, kind: PodTemplate, metadata: {name: n{{ number }}, namespace: {{ installation.namespace }}}, template: {spec: {containers: [{name: c, image: i}]}}}
    {%- endfor %}
""".replace(", template:", ",\n        template:")  # noqa: E501
    files = blueprint(imports=["count"], deployExecutions=[{"type": "Jinja", "template": text}])
    await tenant.deploy(installation("app", files, values={"count": 3000}))
    status = (await tenant.get("DeployItem", "app/main"))["status"]
    assert status["providerStatus"]["managedResourceCount"] == len(await tenant.all("PodTemplate")) == 3000
    await tenant.deploy(installation("app", files, values={"count": 2900}))
    assert len(await tenant.all("PodTemplate")) == 2900
    # Or each later restart of the deployer would look at them all.
    await tenant.annotate("app", names.PAUSED, "true")


async def test_an_error_of_40_kb_still_reaches_status(tenant):
    await tenant.put(app(config_map("it", **{f"bad key {number}": "" for number in range(200)})))
    said = await tenant.fails("app", "characters cut")
    assert len(said) <= MESSAGE_LIMIT
    assert "a valid config key" in said


async def test_other_kinds_apply_while_an_aggregated_api_is_down(tenant, remote):
    spec = {"group": "down.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    service = {"service": {"name": "nothing", "namespace": remote.namespace}, "insecureSkipTLSVerify": True}
    kind, name = "apiregistration.k8s.io/v1:APIService", "v1.down.example.com"
    await remote.put(kube(*kind.split(":"), name, spec=spec | service))
    try:
        await remote.until(kind, name, lambda obj: "False" in str(obj["status"]))
        fine = blueprint(item("main", config_map("it"), workload("it")))
        await tenant.put(
            installation(
                "needy", blueprint(item("main", kube("down.example.com/v1", "Thing", "it"))), target="remote"
            )
        )
        await tenant.deploy(installation("fine", fine, target="remote"))
        await tenant.says("needy", "down.example.com/v1", "Progressing")
        await tenant.uninstall("needy")
    finally:
        await remote.delete(name, kind)


async def test_workloads_of_every_kind_become_ready(tenant):
    kinds = ("Deployment", "StatefulSet", "DaemonSet")
    await tenant.deploy(app(*(workload(kind.lower(), kind) for kind in kinds), job("job")))
    assert (await tenant.get("Job", "job"))["status"]["succeeded"] == 1
    assert (await tenant.get("DaemonSet", "daemonset"))["status"]["numberReady"] == 1
    assert (await tenant.get("StatefulSet", "statefulset"))["status"]["readyReplicas"] == 1


async def test_a_failed_job_fails_the_item_at_once(tenant):
    await tenant.put(app(job("migrate", simulate="fail")))
    await tenant.fails("app", f"Job {tenant.namespace}/migrate has failed")


async def test_a_fix_does_not_wait_for_the_stuck_runs_timeout(tenant):
    await tenant.put(app(workload("it", simulate="hang"), timeout="1h"))
    await tenant.says("app", f"waiting for Deployment {tenant.namespace}/it: 0 of 1 pods are ready")
    await tenant.deploy(app(workload("it"), timeout="1h"))


async def test_default_readiness_can_be_replaced_by_a_check_on_labels(tenant):
    requirement = {"jsonPath": ".data.state", "operator": "in", "values": [{"value": "up"}]}
    selector = {"apiVersion": "v1", "kind": "ConfigMap", "matchLabels": {"of": tenant.namespace}}
    checks = {
        "disableDefault": True,
        "custom": [{"name": "state", "labelSelector": selector, "requirements": [requirement]}],
    }
    await tenant.put(app(workload("it", simulate="hang"), readinessChecks=checks))
    await tenant.says("app", "waits for a ConfigMap with the labels")
    await tenant.put(
        kube("v1", "ConfigMap", "probe", metadata={"labels": selector["matchLabels"]}, data={"state": "down"})
    )
    await tenant.says("app", ".data.state must be one of up")
    await tenant.patch("ConfigMap", "probe", {"data": {"state": "up"}})
    await tenant.succeeded("app")


async def test_an_export_can_follow_a_reference_and_look_in_another_target(tenant, remote):
    await remote.put(config_map("pointer", to="value"), config_map("value", **{"tls.crt": "found"}))
    pointer = {"apiVersion": "v1", "kind": "ConfigMap", "name": "pointer", "namespace": tenant.namespace}
    further = {"apiVersion": "v1", "kind": "ConfigMap", "jsonPath": r"{.data.tls\.crt}"}
    export = {
        "key": "k",
        "fromResource": pointer,
        "jsonPath": ".data.to",
        "fromObjectRef": further,
        "targetName": "remote",
    }
    files = blueprint(
        item("main", config_map("pointer", to="nothing"), exports={"exports": [export]}),
        exports={"out": "{{ deployitems.main.k }}"},
    )
    await tenant.deploy(installation("app", files, exports={"out": "out"}))
    assert await tenant.data("out", "DataObject") == "found"


async def test_a_self_target_has_only_its_service_accounts_rights(tenant):
    await tenant.put(kube("v1", "ServiceAccount", "weak"))
    await tenant.patch(
        "Target",
        "cluster",
        {"spec": {"config": {"kubeconfig": None, "selfConfig": {"serviceAccount": {"name": "weak"}}}}},
    )
    await tenant.put(app(config_map("it"), **gate("it")))
    await tenant.says("app", f'"system:serviceaccount:{tenant.namespace}:weak" cannot')
    granted = await tenant.kubectl(
        "create",
        "rolebinding",
        "edit",
        "--clusterrole=cluster-admin",
        f"--serviceaccount={tenant.namespace}:weak",
    )
    assert granted.status == 0
    await tenant.succeeded("app")


async def test_a_secret_that_is_not_base64_fails_at_once(tenant):
    await tenant.put(app(kube("v1", "Secret", "it", data={"p": "not base64"})))
    await tenant.fails("app", "illegal base64")
