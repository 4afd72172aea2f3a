"""Simulates a node: it writes the status of pods and volume claims, and runs nothing."""

from contextlib import suppress
from functools import partial

from landscaper.api import names
from landscaper.api.meta.base import Json, Key, Kind, utc_now
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict, NotFound
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import until_first
from landscaper.runtime.workqueue import Retry, WorkQueue

_SIMULATE = f"{names.GROUP}/simulate"

_NODE = Kind("v1", "Node", "nodes", namespaced=False)
_POD = Kind("v1", "Pod", "pods")
_CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")


class SimulatedNode:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._reports: dict[tuple[Kind, Key], Json] = {}
        self._queue: WorkQueue[tuple[Kind, Key]] = WorkQueue(self._report)

    async def run(self) -> None:
        # DaemonSets make a pod for each Node.
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": "simulated"}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "simulated", "labels": labels}}
        with suppress(Conflict):
            await self._client.create(_NODE, node | {"status": {"conditions": [_condition("Ready", True)]}})
        informers = (Informer(self._client, kind, partial(self._observe, kind)) for kind in (_POD, _CLAIM))
        await until_first(self._queue.run(8), *(informer.run() for informer in informers))

    def _observe(self, kind: Kind, key: Key, obj: Json | None) -> None:
        status = obj and (_pod_status(obj) if kind == _POD else {"phase": "Bound"})
        if obj and status and _phase_and_readiness(status) != _phase_and_readiness(obj["status"]):
            self._reports[kind, key] = {"metadata": {"uid": obj["metadata"]["uid"]}, "status": status}
            self._queue.add((kind, key))
        else:
            self._reports.pop((kind, key), None)

    async def _report(self, subject: tuple[Kind, Key]) -> None:
        try:
            with suppress(NotFound):
                if report := self._reports.get(subject):
                    await self._client.patch(*subject, report, "status")
        except ApiError:
            raise Retry from None


def _pod_status(pod: Json) -> Json | None:
    if pod["status"].get("phase") in ("Succeeded", "Failed") or "deletionTimestamp" in pod["metadata"]:
        return None
    simulated = (pod["metadata"].get("annotations") or {}).get(_SIMULATE)
    ends = pod["spec"].get("restartPolicy") in ("Never", "OnFailure")
    phase = {"fail": "Failed", "hang": "Running"}.get(simulated or "", "Succeeded") if ends else "Running"
    ready = phase == "Running" and simulated not in ("fail", "hang")
    return {
        "phase": phase,
        "message": f"failed, as the annotation {_SIMULATE} asks" if simulated == "fail" else None,
        "startTime": utc_now().isoformat(),
        "conditions": [_condition("PodScheduled", True), _condition("Ready", ready)],
    }


def _condition(kind: str, holds: bool) -> Json:
    return {"type": kind, "status": str(holds), "lastTransitionTime": utc_now().isoformat()}


def _phase_and_readiness(status: Json) -> object:
    return status.get("phase"), [
        each["status"] for each in status.get("conditions", []) if each["type"] == "Ready"
    ]
