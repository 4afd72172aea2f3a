"""Tests of how single objects are judged: by conventions, by rules, in files, and in a job."""

import json

import pytest

from landscaper.api.meta.base import Kind
from landscaper.apply.health.checks import parse_rules
from landscaper.apply.health.item import ItemJudge
from landscaper.apply.health.judge import judge
from landscaper.apply.health.rules import all_rules
from landscaper.apply.model.options import ReadinessChecks
from landscaper.base.errors import BadInput
from landscaper.kube.errors import Forbidden
from landscaper.runtime.workers import Workers
from tests.builders import blueprint, crd, installation, item, kube
from tests.tenant import landscaper

WIDGET = Kind("example.com/v1", "Widget", "widgets")


def says(*conditions):
    """Each condition is written as Type=Status or Type=Status/Reason."""
    fields = (text.replace("/", "=").split("=") for text in conditions)
    return {"conditions": [dict(zip(("type", "status", "reason"), one, strict=False)) for one in fields]}


def thing(status, kind="example.com/v1:Widget", **spec):
    api_version, _, name = kind.rpartition(":")
    metadata = {"name": "it", "generation": 2}
    return {"apiVersion": api_version, "kind": name, "metadata": metadata, "spec": spec, "status": status}


def reporting_crd(group="example.com", path=".status.phase", column_type="string"):
    definition = crd(group)
    (version,) = definition["spec"]["versions"]
    version["additionalPrinterColumns"] = [{"name": "State", "type": column_type, "jsonPath": path}]
    version["subresources"] = {"status": {}}
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version["schema"]["openAPIV3Schema"]["properties"]["status"] = anything
    return definition


def accepted(status, generation):
    return {"conditions": [{"type": "Accepted", "status": status, "observedGeneration": generation}]}


@pytest.mark.parametrize(
    ("status", "state"),
    [
        (says("Ready=True", "Migratable=False/DisksNotShared", "Degraded=False"), "Healthy"),
        (says("Ready=True", "Synced=False/ReconcileError"), "Degraded"),
        (says("Ready=False/Creating"), "Progressing"),
        (says("Available=True", "Degraded=True"), "Degraded"),
        (says("Available=True", "Progressing=True/NewReplicaSetAvailable"), "Healthy"),
        (says("Available=True", "Progressing=True/ReplicaSetUpdated"), "Progressing"),
        (says("NoErrors=True", "BackupReady=False/BackupDisabled"), "Healthy"),
        (says("NotReady=True"), "Degraded"),
        (says("NotReady=True", "Ready=True"), "Healthy"),
        (says("Complete=True/JobFailed"), "Degraded"),
        (says("Ready=True") | {"observedGeneration": "1"}, "Progressing"),
        (accepted("True", 1), "Progressing"),
        ({"parents": [accepted("True", 1)]}, "Progressing"),
        ({"parents": [accepted("True", 2), accepted("False", 2)]}, "Progressing"),
        ({"parents": [accepted("True", 2), accepted("False", 1)]}, "Healthy"),
        ({"phase": "ProvisioningComplete"}, "Healthy"),
        ({"phase": "Waiting for pods to be ready"}, "Progressing"),
        ({"phase": "Running", "steps": [{"phase": "Failed"}]}, "Healthy"),
        ({"phase": "Ready", "storage": {"health": "HEALTH_ERR"}}, "Degraded"),
        ({"clusterState": "CREATE_FAILED", "desiredState": "Running"}, "Degraded"),
        ({"phase": "Purple"}, "Unknown"),
        ("Failed", "Degraded"),
        ({"readyToUse": False}, "Progressing"),
        ({"error": {"message": "no space"}}, "Degraded"),
        ({"replicas": 3, "readyReplicas": 2}, "Progressing"),
        ({"replicas": 3, "updatedReplicas": 3}, "Progressing"),
        ({"scale": {"readyReplicas": "1/2"}}, "Progressing"),
        ({"conditions": [1, {"type": []}], "phase": 7, "replicas": "x", 3: [[]]}, "Healthy"),
    ],
)
def test_an_unknown_kind_is_judged_by_conventions(status, state):
    verdict = judge(thing(status))
    assert (verdict.state, verdict.is_final) == (state, False)
    assert verdict.holds_job == (state in ("Progressing", "Degraded"))


def test_a_stalled_object_has_failed_for_good_unless_it_is_suspended():
    assert judge(thing(says("Stalled=True"))).is_final
    suspended = judge(thing(says("Stalled=True"), suspend=True))
    assert not suspended.is_final
    assert not suspended.holds_job


def test_an_object_waits_for_a_first_report_only_if_one_is_promised():
    ready_column = reporting_crd(path='.status.conditions[?(@.type=="Ready")].status')
    assert judge(thing({}), reporting_crd()).holds_job
    assert judge(thing(says("Synced=True")), ready_column).holds_job
    assert judge(thing({}, "cert-manager.io/v1:Certificate")).holds_job
    assert not judge(thing({}, paused=True), reporting_crd()).holds_job
    for silent in (crd("example.com"), reporting_crd(path=".spec.size"), reporting_crd(column_type="date")):
        assert judge(thing({}), silent).is_healthy
    assert judge(thing({"count": 0}), reporting_crd(path=".status.count")).is_healthy
    static = thing({"observedGeneration": -1}, "source.toolkit.fluxcd.io/v1:HelmRepository", type="oci")
    assert judge(static, ready_column).is_healthy


def test_a_degraded_installation_counts_but_holds_no_job_that_applies_it():
    status = says("Ready=False/Degraded") | {"phase": "Succeeded", "health": {"state": "Degraded"}}
    verdict = judge(thing(status, "landscaper.gardener.cloud/v1alpha1:Installation"))
    assert (verdict.state, verdict.holds_job, verdict.is_excused) == ("Degraded", False, False)


def test_every_case_of_our_rules_has_valid_paths_and_explains_trouble():
    for rule in all_rules().values():
        for case in rule.cases:
            assert case.message or case.health == "Healthy"
            for path in case.when:
                probe = rule.replace(cases=(case.replace(when={path: "absent"}),))
                assert probe.verdict({}, is_stale=False)


@pytest.mark.parametrize(
    ("kind", "status", "state", "is_excused"),
    [
        ("v1:Service", {}, "Progressing", True),
        ("networking.k8s.io/v1:Ingress", {"loadBalancer": {}}, "Progressing", True),
        ("networking.k8s.io/v1:Ingress", {"loadBalancer": {"ingress": [{"ip": "x"}]}}, "Healthy", False),
        (
            "autoscaling/v2:HorizontalPodAutoscaler",
            says("ScalingActive=False/FailedGetResourceMetric"),
            "Degraded",
            True,
        ),
        (
            "autoscaling/v2:HorizontalPodAutoscaler",
            says("AbleToScale=False/FailedGetScale"),
            "Degraded",
            False,
        ),
        ("batch/v1:CronJob", {"lastScheduleTime": "2025", "lastSuccessfulTime": "2024"}, "Degraded", False),
        ("apiregistration.k8s.io/v1:APIService", says("Available=False"), "Degraded", False),
        (
            "policy/v1:PodDisruptionBudget",
            {"expectedPods": 1, "currentHealthy": 1, "desiredHealthy": 2},
            "Degraded",
            True,
        ),
        (
            "policy/v1:PodDisruptionBudget",
            {"expectedPods": 3, "currentHealthy": 1, "desiredHealthy": 2},
            "Degraded",
            False,
        ),
        ("apps/v1:Deployment", {"observedGeneration": 2}, "Healthy", False),
    ],
)
def test_built_in_kinds_are_judged_without_holding_a_job_for_a_missing_controller(
    kind, status, state, is_excused
):
    verdict = judge(thing(status, kind, type="LoadBalancer", paused=True))
    assert (verdict.state, verdict.is_excused, verdict.holds_job) == (state, is_excused, False)


class WithoutCrds:
    reads = 0

    async def get(self, kind, key):
        self.reads += 1
        raise Forbidden("CRDs are none of your business")


async def test_a_target_that_may_not_read_crds_asks_once_and_does_not_wait():
    client = WithoutCrds()
    for _ in range(3):
        assert (await ItemJudge(client).judge(WIDGET, thing({}))).is_healthy
    assert client.reads == 1


async def test_the_items_checks_come_before_the_operators_rules_and_those_before_conventions():
    widgets = [{"apiVersion": "example.com/v1", "kind": "Widget"}]
    rules = parse_rules(json.dumps([{"objects": widgets, "ready": "status.size > 1", "message": "'small'"}]))
    own = ReadinessChecks.model_validate({"cel": [{"objects": widgets, "failed": "status.size == 1"}]})
    requirement = {"jsonPath": ".status.size", "operator": "=", "values": [{"value": 3}]}
    custom = {"name": "three", "labelSelector": widgets[0], "requirements": [requirement]}
    workers = Workers()

    async def verdict(size, checks):
        item_judge = ItemJudge(WithoutCrds(), checks, "", rules, workers)
        return await item_judge.judge(WIDGET, thing({"phase": "Failed", "size": size}))

    try:
        assert (await verdict(2, ReadinessChecks())).is_healthy
        assert (await verdict(0, own)).message == "small"
        assert (await verdict(1, own)).is_final
        assert (await verdict(0, ReadinessChecks(disable_default=True))).is_healthy
        assert "three" in (await verdict(2, ReadinessChecks.model_validate({"custom": [custom]}))).message
    finally:
        await workers.close()
    with pytest.raises(BadInput, match="redy"):
        parse_rules(json.dumps([{"objects": widgets, "redy": "true"}]))


async def test_a_job_waits_for_the_first_report_and_through_a_failure_that_passes(tenant):
    group = f"{tenant.namespace}.example.com"
    balancer = kube("v1", "Service", "web", spec={"type": "LoadBalancer", "ports": [{"port": 80}]})
    objects = reporting_crd(group), kube(f"{group}/v1", "Widget", "w"), balancer
    await tenant.put(installation("app", blueprint(item("main", *objects))))
    await tenant.says("app", "its operator has not reported on it yet")
    await tenant.patch(f"{group}/v1:Widget", "w", {"status": {"phase": "Error"}}, subresource="status")
    await tenant.says("app", "status.phase is Error", "Progressing")
    await tenant.patch(f"{group}/v1:Widget", "w", {"status": {"phase": "Running"}}, subresource="status")
    await tenant.succeeded("app")


async def test_the_command_judges_a_list_with_the_crds_in_it():
    nameless = {"apiVersion": "example.com/v1", "kind": "Widget"}
    items = [nameless, nameless | {"kind": "Gadget"}, reporting_crd() | {"status": says("Established=True")}]
    given = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}).encode()
    ran = await landscaper("health", "-f", "-", "-o", "json", stdin=given)
    rows = json.loads(ran.out)
    assert [row["health"] for row in rows] == ["Progressing", "Unknown", "Healthy"]
    assert (ran.status, list(rows[0])) == (1, ["kind", "name", "health", "message"])


def test_other_projects_objects_are_judged_as_their_authors_judge_them(corpus):
    rows = [json.loads(line) for line in (corpus / "health/objects.jsonl").read_text().splitlines()]

    def share(labels, states, use_rules=True):
        objects = [row["object"] for row in rows if row["health"] in labels]
        return sum(judge(obj, None, use_rules).state in states for obj in objects) / len(objects)

    # Unknown is right for neither side.
    unwell = ("Progressing", "Degraded")
    assert share(unwell, unwell) >= 0.92
    assert share(["Healthy"], ["Healthy"]) >= 0.96
    assert share(unwell, unwell, use_rules=False) >= 0.75
