"""A fake Cluster API provider. It sets status on the real CRDs and creates kubeconfig Secrets."""

import asyncio
from contextlib import asynccontextmanager, suppress

from landscaper.api.builtin import CRD, Secret
from landscaper.api.meta.base import Key, utc_now
from landscaper.apply.wait.readiness import wait_until_ready
from landscaper.base.tasks import stop, until_first
from landscaper.formats import yaml
from landscaper.kube.client import key_of
from landscaper.kube.errors import Conflict, NotFound
from landscaper.runtime.informer import Informer
from landscaper.runtime.workqueue import WorkQueue
from landscaper.sandbox.components import components
from tests.builders import crd

TEMPLATES = {
    "DockerClusterTemplate": "infrastructure",
    "DockerMachineTemplate": "infrastructure",
    "KubeadmConfigTemplate": "bootstrap",
    "KubeadmControlPlaneTemplate": "controlplane",
}


class Provider:
    """`stage(cluster)` says how far a new spec has come: unseen, starting, rolling, done or failed."""

    def __init__(self, plane, kind, kubeconfig):
        self.plane = plane
        self.kind = kind
        self.stage = lambda cluster: "done"
        self.clusters = {}
        self._kubeconfig = kubeconfig
        self._queue = WorkQueue(self._reconcile)

    def goes_by(self, stage):
        self.stage = stage
        for key in self.clusters:
            self._queue.add(key)

    async def run(self):
        await until_first(self._queue.run(8), Informer(self.plane.client, self.kind, self._note).run())

    def _note(self, key, cluster):
        if cluster:
            self.clusters[key] = cluster
            self._queue.add(key)
        else:
            del self.clusters[key]

    async def _reconcile(self, key):
        cluster, client = self.clusters.get(key), self.plane.client
        if not cluster or (stage := self.stage(cluster)) == "unseen":
            return
        status = self._status(cluster, stage)
        if _status_summary(status) == _status_summary(cluster.get("status", {})):
            return
        with suppress(Conflict, NotFound):
            if "status" not in cluster:
                labels = {"cluster.x-k8s.io/cluster-name": key.name}
                metadata = Key(key.namespace, f"{key.name}-kubeconfig")._asdict() | {"labels": labels}
                secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
                await client.apply(Secret.kind, secret | {"stringData": {"value": self._kubeconfig}})
                await client.patch(
                    self.kind, key, {"spec": {"controlPlaneEndpoint": {"host": "lb", "port": 6443}}}
                )
            await client.patch(self.kind, key, {"status": status}, "status")

    def _status(self, cluster, stage):
        generation, done = cluster["metadata"]["generation"], stage == "done"
        status = {"observedGeneration": generation, "phase": "Failed" if stage == "failed" else "Provisioned"}
        common = {"lastTransitionTime": utc_now().isoformat(), "reason": "Simulated"}
        if self.kind.api_version.endswith("v1beta1"):
            holding = {
                "ControlPlaneInitialized": stage != "starting",
                "Ready": True,
                "TopologyReconciled": done,
            }
        else:
            status["initialization"] = {"controlPlaneInitialized": stage != "starting"}
            common |= {"observedGeneration": generation, "message": ""}
            holding = {"Available": stage != "starting", "TopologyReconciled": True, "RollingOut": not done}
            holding |= {"ControlPlaneMachinesUpToDate": done, "WorkerMachinesUpToDate": done}
        return status | {
            "conditions": [{"type": name, "status": str(holds)} | common for name, holds in holding.items()]
        }


def _status_summary(status):
    return (
        status.get("observedGeneration"),
        status.get("phase"),
        [each["status"] for each in status.get("conditions", ())],
    )


def version_of(cluster):
    return cluster["spec"]["topology"]["version"]


@asynccontextmanager
async def cluster_api(new_plane, corpus, version, workload_plane):
    """A management cluster of its own, as the CRDs can store only one version without their webhook."""
    definitions = [yaml.load(file.read_text()) for file in sorted((corpus / "cluster-api").glob("*.yaml"))]
    for each in definitions:
        each["spec"]["versions"] = [
            one | {"storage": True} for one in each["spec"]["versions"] if one["name"] == version
        ]
    for kind, group in TEMPLATES.items():
        template = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        definitions.append(crd(f"{group}.cluster.x-k8s.io", kind, template=template))
        definitions[-1]["spec"]["versions"][0]["name"] = version
        del definitions[-1]["metadata"]["namespace"]
    async with new_plane() as plane:
        stored = [await plane.client.create(CRD, each) for each in definitions]
        await wait_until_ready(plane.client, {(CRD, key_of(each)): each for each in stored}, lambda _: None)
        kind = await plane.client.kind(f"cluster.x-k8s.io/{version}", "Cluster")
        provider = Provider(plane, kind, workload_plane.kubeconfig.read_text())
        task = asyncio.create_task(provider.run())
        try:
            async with components(plane, ["manifest", "helm"], "--lease-duration=2m"):
                yield provider
        finally:
            await stop([task])
