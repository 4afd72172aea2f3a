"""Tests of Fleets that create and upgrade clusters through Cluster API."""

import pytest

from landscaper.formats import yaml
from tests.builders import kube, ours, target
from tests.fleets.provider import cluster_api, version_of
from tests.pages import ROOT
from tests.tenant import Tenant, phase

CLUSTER, CLASS = (f"cluster.x-k8s.io/v1beta2:{kind}" for kind in ("Cluster", "ClusterClass"))
EXAMPLE = ROOT / "examples" / "fleet"


@pytest.fixture(scope="module")
async def provider(new_plane, corpus, remote_plane):
    async with cluster_api(new_plane, corpus, "v1beta2", remote_plane) as started:
        yield started


async def test_the_example_brings_up_three_clusters_with_addons_and_changes_them_by_one_edit(
    provider, remote_plane
):
    tenant, workload = Tenant(provider.plane, "default"), Tenant(remote_plane, "")
    addon = "scheduling.k8s.io/v1:PriorityClass", "platform"
    document = yaml.load((EXAMPLE / "clusters.yaml").read_text().replace("soak: 10m", "soak: 0s"))
    values, production = document["spec"]["template"]["values"], document["spec"]["members"][2]["values"]
    # One API server stands in for all three.
    values["addons"]["priorities"]["config"]["manifests"][0]["policy"] = "fallback"

    async def apply(*flags):
        ran = await tenant.cli(
            "apply",
            "-f",
            EXAMPLE / "management.yaml",
            "-f",
            EXAMPLE / "class.yaml",
            "-f",
            "-",
            *flags,
            stdin=yaml.dump(document).encode(),
        )
        return ran.status, ran.err

    provider.goes_by(lambda _: "starting")
    assert await apply() == (0, "")
    await tenant.says("clusters", "its control plane does not answer yet", kind="Fleet")
    provider.goes_by(lambda _: "rolling")
    await workload.until(*addon)
    await tenant.says(
        "clusters", "it has yet to settle: ControlPlaneMachinesUpToDate, RollingOut", kind="Fleet"
    )
    assert not await tenant.get("Target", "cluster-dev")
    provider.goes_by(lambda _: "done")
    await tenant.says("clusters", "landscaper approve fleet/clusters", kind="Fleet")
    await tenant.cli("approve", "clusters")
    await tenant.succeeded("clusters", kind="Fleet")
    exported = await tenant.get("Target", "cluster-staging")
    assert exported["spec"]["secretRef"] == {"name": "clusters-staging-kubeconfig", "key": "value"}
    assert exported["metadata"]["labels"]["env"] == "staging"

    del document["spec"]["rollout"]["waves"][2]["approval"]
    for edit in (
        {"general": {"replicas": 8}},
        {"gpu": {"class": "worker", "replicas": 2, "variables": {"big": True}}},
    ):
        production["workers"] = production.get("workers", {}) | edit
        assert await apply("--wait") == (0, "")
    assert (await tenant.get(CLUSTER, "clusters-production"))["spec"]["topology"]["workers"][
        "machineDeployments"
    ] == [
        {"name": "general", "class": "worker", "replicas": 8},
        {
            "name": "gpu",
            "class": "worker",
            "replicas": 2,
            "variables": {"overrides": [{"name": "big", "value": True}]},
        },
    ]
    assert await tenant.runs("clusters-dev", "clusters-production") == [1, 3]

    values["version"] = "v1.35.0"
    status, said = await apply("--wait")
    assert status == 1
    assert "it is on v1.33.4, and its minor version can only stay or rise by one" in said
    assert version_of(await tenant.get(CLUSTER, "clusters-dev")) == "v1.33.4"

    sync = {"secretNameExpression": "-kubeconfig$", "key": "value", "copyLabels": ["env"]}
    await tenant.put(ours("TargetSync", "all", spec=sync))
    await tenant.until(
        "Target", "clusters-dev-kubeconfig", lambda obj: obj and obj["metadata"]["labels"].get("env") == "dev"
    )

    by_hand = {"topology": {"classRef": {"name": "docker-v1"}, "version": "v1.33.4"}}
    await tenant.put(kube("cluster.x-k8s.io/v1beta2", "Cluster", "by-hand", spec=by_hand))
    async with tenant.history("DeployItem") as changes:
        assert (await tenant.cli("delete", "--approve", "clusters")).status == 0
    gone = [name for name, obj in changes if not obj and name.startswith("clusters-dev")]
    assert [name.split("-")[2] for name in gone if "version" not in name] == ["ready", "addons", "cluster"]
    assert not await workload.get(*addon)
    await tenant.delete("docker-v1")
    await tenant.says("docker-v1", "the ClusterClass default/docker-v1 is used by default/by-hand")
    assert await tenant.all("infrastructure.cluster.x-k8s.io/v1beta2:DockerMachineTemplate")
    await tenant.delete("by-hand", CLUSTER)
    await tenant.gone("docker-v1")
    assert await tenant.all(CLASS) == []


async def test_a_managed_control_plane_has_no_replicas_and_may_have_machine_pools(provider):
    tenant = Tenant(provider.plane, "managed")
    await tenant.put(
        kube("v1", "Namespace", "managed"),
        target("management", {"kubeconfig": provider.plane.kubeconfig.read_text()}),
    )
    provider.goes_by(lambda _: "done")

    async def topology(**values):
        spec = {
            "blueprint": {"path": "builtin:cluster-api/cluster"},
            "imports": {"targets": [{"name": "management", "target": "management"}]},
            "values": {"class": "hosted", "version": "v1.33.0"} | values,
        }
        given = yaml.dump(ours("Installation", "it", spec=spec)).encode()
        ran = await tenant.cli("apply", "-f", "-", "--wait", stdin=given)
        assert ran.status == 0, ran.err
        return (await tenant.get(CLUSTER, "it"))["spec"]["topology"]

    assert await topology(machinePools={"system": {"class": "nodes", "replicas": 2}}) == {
        "classRef": {"name": "hosted"},
        "version": "v1.33.0",
        "workers": {"machinePools": [{"name": "system", "class": "nodes", "replicas": 2}]},
    }
    assert (await topology(controlPlaneReplicas=3))["controlPlane"] == {"replicas": 3}
    assert "controlPlane" not in await topology(controlPlaneReplicas=None)


async def test_a_hundred_clusters_are_upgraded_in_three_waves_from_one_edit(provider):
    tenant = Tenant(provider.plane, "hundred")
    await tenant.put(
        kube("v1", "Namespace", "hundred"),
        target("management", {"kubeconfig": provider.plane.kubeconfig.read_text()}),
    )
    rings = {f"c{n:02}": "canary" if n < 2 else "early" if n < 22 else "rest" for n in range(100)}
    limits = {"canary": 1, "early": 5, "rest": 39}

    def clusters(version, waves=()):
        template = {
            "blueprint": {"path": "builtin:cluster-api/cluster"},
            "imports": {"targets": [{"name": "management", "target": "management"}]},
            "values": {"class": "any", "version": version},
        }
        members = [{"name": name, "labels": {"ring": ring}} for name, ring in rings.items()]
        rollout = {"waves": list(waves), "maxUnavailable": "50%" if waves else "100%"}
        return yaml.dump(
            ours("Fleet", "f", spec={"members": members, "template": template, "rollout": rollout})
        ).encode()

    async def upgraded():
        return {
            each["metadata"]["name"][2:]
            for each in await tenant.all(CLUSTER)
            if version_of(each) == "v1.34.0"
        }

    provider.goes_by(lambda _: "done")
    assert (await tenant.cli("apply", "-f", "-", "--wait", stdin=clusters("v1.33.0"))).status == 0
    waves = [
        {"name": ring, "matchLabels": {"ring": ring}, "maxUnavailable": share}
        for ring, share in (("canary", 1), ("early", "25%"))
    ]
    async with tenant.history("Installation") as changes:
        provider.goes_by(lambda _: "unseen")
        await tenant.cli("apply", "-f", "-", stdin=clusters("v1.34.0", waves))
        await tenant.says("f", "its controller has not seen this version yet", kind="Fleet")
        assert await upgraded() == {"c00"}

        provider.goes_by(lambda cluster: "failed" if version_of(cluster) == "v1.34.0" else "done")
        await tenant.fails("f", "its phase is Failed", "Fleet")
        await tenant.at_rest()
        assert await upgraded() == {"c00"}
        assert {
            each["metadata"]["generation"]
            for each in await tenant.all("Installation")
            if not each["metadata"]["name"].startswith("f-c00")
        } == {1}

        provider.goes_by(
            lambda cluster: (
                "rolling"
                if version_of(cluster) == "v1.34.0" and cluster["metadata"]["name"] > "f-c04"
                else "done"
            )
        )
        await tenant.until(CLUSTER, "f-c00", lambda obj: obj["status"]["phase"] != "Failed")
        await tenant.cli("reconcile", "f")
        await tenant.until(CLUSTER, "f-c09", lambda obj: version_of(obj) == "v1.34.0")
        await tenant.restart("controller")
        provider.goes_by(lambda _: "done")
        assert (await tenant.cli("wait", "f")).status == 0
    assert await upgraded() == rings.keys()

    moved, busy, most = set(), set(), dict.fromkeys(limits, 0)
    for name, obj in ((name[2:], obj) for name, obj in changes if name[2:] in rings):
        if obj["metadata"]["generation"] == 2:
            moved.add(name)
            is_done = (
                phase(obj) == "Succeeded"
                and obj["status"]["run"]["generation"] == 2
                and obj["status"]["revision"] == 2
            )
            busy = busy - {name} if is_done else busy | {name}
            earlier = {
                other
                for other, ring in rings.items()
                if list(limits).index(ring) < list(limits).index(rings[name])
            }
            assert earlier <= moved - busy
            most[rings[name]] = max(most[rings[name]], len(busy))
    assert most == limits
