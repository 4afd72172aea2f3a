"""Tests that a workload keeps its pods when an autoscaler takes the place of its `replicas`."""

import pytest

from landscaper.api import names
from tests.builders import blueprint, chart, installation, item, kube, unplaced, workload
from tests.deployers.test_helm_lifecycle import app as release


def autoscaler(name, kind="Deployment"):
    target = {"apiVersion": "apps/v1", "kind": kind, "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": 4, "maxReplicas": 9}
    return kube("autoscaling/v2", "HorizontalPodAutoscaler", name, spec=spec)


def app(*objects, **config):
    return installation("app", blueprint(item("main", *objects, **config)))


def as_chart(*objects):
    return release(chart(**{obj["kind"]: unplaced(obj) for obj in objects}))


def counts(changes):
    return {obj["spec"]["replicas"] for _, obj in changes if obj}


@pytest.mark.parametrize("root", [app, as_chart], ids=["manifest", "helm"])
async def test_the_replicas_stay_when_an_upgrade_hands_them_to_an_autoscaler(tenant, root):
    await tenant.deploy(root(workload("web", replicas=6)))
    async with tenant.history("Deployment") as changes:
        await tenant.deploy(root(workload("web"), autoscaler("web")))
        await tenant.annotate("app", names.OPERATION, "reconcile")
        await tenant.succeeded("app")
        await tenant.deploy(root(workload("web", replicas=None, minReadySeconds=0), autoscaler("web")))
    assert counts(changes) == {6}
    await tenant.deploy(root(workload("web")))
    assert (await tenant.get("Deployment", "web"))["spec"]["replicas"] == 1


async def test_the_replicas_stay_through_an_adoption_and_a_replacement(tenant):
    made = workload("db", "StatefulSet", replicas=5)
    made["metadata"]["namespace"] = tenant.namespace
    await tenant.client.apply((await tenant.locate("StatefulSet"))[0], made, "helm")
    await tenant.put(autoscaler("db", "StatefulSet"))
    async with tenant.history("StatefulSet") as changes:
        await tenant.deploy(app(workload("db", "StatefulSet")))
        await tenant.deploy(app(workload("db", "StatefulSet", podManagementPolicy="Parallel"), recreate=True))
    assert len({obj["metadata"]["uid"] for _, obj in changes if obj}) == 2
    assert counts(changes) == {5}
