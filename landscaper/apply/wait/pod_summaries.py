"""Sums up a workload's pods for an item's status. It takes no text that a container may have written."""

from collections.abc import Iterable

from landscaper.api.builtin import POD
from landscaper.api.kinds.managed_resources import PodSummary, dated
from landscaper.api.meta.base import Json
from landscaper.apply.health.judge import is_ready
from landscaper.apply.wait.pod_causes import statuses_of

MOST_WORKLOADS = 20
_MOST_PODS = 10
_LONGEST_REASON = 60


def pods_entry(workload: Json, pods: Iterable[Json]) -> Json:
    """Returns a `ResourcePods` without its time."""
    own = [_summary(pod) for pod in pods if _belongs_to(pod, workload)]
    own.sort(key=lambda pod: (pod.ready == pod.containers, not pod.restarts, pod.name))
    resource = {field: workload[field] for field in ("apiVersion", "kind")}
    resource |= {field: workload["metadata"][field] for field in ("namespace", "name")}
    return {"resource": resource, "count": len(own), "pods": [pod.to_json() for pod in own[:_MOST_PODS]]}


def updated_pods(stored: list[Json], fresh: Iterable[Json]) -> list[Json]:
    """Puts fresh entries in the place of stored ones. If they are too many, those with unready pods stay."""
    entries = dated(fresh, stored)
    replaced = [entry["resource"] for entry in entries]
    entries += [entry for entry in stored if entry["resource"] not in replaced]
    entries.sort(key=lambda entry: (all_ready(entry), sorted(entry["resource"].items())))
    return [entry for entry in entries if entry["count"]][:MOST_WORKLOADS]


def all_ready(entry: Json) -> bool:
    return all(pod["ready"] == pod["containers"] for pod in entry.get("pods", ()))


def _belongs_to(pod: Json, workload: Json) -> bool:
    """A selector may also match the pods of others, such as those of a Job from the same chart."""
    metadata = workload["metadata"]
    return workload["kind"] == POD.name or (
        "deletionTimestamp" not in pod["metadata"]
        and any(
            owner["uid"] == metadata["uid"]
            or (owner["kind"], owner["name"].rpartition("-")[0]) == ("ReplicaSet", metadata["name"])
            for owner in pod["metadata"].get("ownerReferences") or ()
        )
    )


def _summary(pod: Json) -> PodSummary:
    status, containers = pod.get("status") or {}, len(pod["spec"]["containers"])
    ready = sum(bool(container.get("ready")) for container in status.get("containerStatuses") or ())
    # A readiness gate or a lost node makes a pod unready, whatever its containers say.
    ready = containers if is_ready(pod) else min(ready, containers - 1)
    ends = [end for container in statuses_of(pod) if (end := _last_end(container))]
    last = max(ends, key=lambda end: (bool(end["exitCode"]), end.get("finishedAt") or ""), default=None)
    return PodSummary(
        name=pod["metadata"]["name"],
        ready=ready,
        containers=containers,
        reason=_reason(pod)[:_LONGEST_REASON],
        restarts=sum(container.get("restartCount", 0) for container in statuses_of(pod)),
        exit_code=last["exitCode"] if last else None,
    )


def _last_end(container: Json) -> Json | None:
    """A container that has done its work, as an init container does, has nothing to tell."""
    current = (container.get("state") or {}).get("terminated")
    if current and not current["exitCode"] and not container.get("restartCount"):
        return None
    return current or (container.get("lastState") or {}).get("terminated")


def _reason(pod: Json) -> str:
    status = pod.get("status") or {}
    reasons = [status.get("reason")]
    reasons += [
        condition.get("reason")
        for condition in status.get("conditions") or ()
        if (condition["type"], condition["status"]) == ("PodScheduled", "False")
    ]
    for container in statuses_of(pod):
        state = container.get("state") or {}
        ended = state.get("terminated") and _last_end(container)
        reasons.append((state.get("waiting") or ended or {}).get("reason"))
    return str(next(filter(None, reasons), status.get("phase") or "Pending"))
