"""Decides whether an object is ready, by the conventions of kstatus.

To add a readiness rule for a kind, write a function of its spec and status, and list it in `_RULES`. Kinds
without a rule are judged by their Ready, Reconciling and Stalled conditions.
"""

from collections.abc import Callable

from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.base.values import map_at


def why_not_ready(obj: Json) -> str | None:
    """Returns what the object still waits for, or None if it is ready.

    Raises BadInput if it has failed for good.
    """
    metadata = obj["metadata"]
    if "deletionTimestamp" in metadata:
        return "it is being deleted"
    spec, status = map_at(obj, "spec"), map_at(obj, "status")
    rule = _RULES.get((obj["apiVersion"].rpartition("/")[0], obj["kind"]))
    observed = status.get("observedGeneration", 0 if rule in _NEED_OBSERVED_GENERATION else None)
    if isinstance(observed, int) and observed < metadata.get("generation", 0):
        return "its controller has not seen this version yet"
    return (rule or _by_conditions)(spec, status)


def is_ready(obj: Json) -> bool:
    try:
        return why_not_ready(obj) is None
    except BadInput:
        return False


def _condition(status: Json, kind: str, value: str) -> Json | None:
    listed = status.get("conditions")
    conditions = map(map_at, listed if isinstance(listed, list) else [])
    return next((one for one in conditions if (one.get("type"), one.get("status")) == (kind, value)), None)


def _message_of(condition: Json) -> str:
    return str(
        condition.get("message") or condition.get("reason") or f"{condition['type']} is {condition['status']}"
    )


def _by_conditions(_: Json, status: Json) -> str | None:
    if stalled := _condition(status, "Stalled", "True"):
        raise BadInput(_message_of(stalled))
    for kind, value in (("Reconciling", "True"), ("Ready", "False"), ("Ready", "Unknown")):
        if condition := _condition(status, kind, value):
            return _message_of(condition)
    return None


def _missing_pods(wanted: int, status: Json, **counts: str) -> str | None:
    for field, word in counts.items():
        if status.get(field, 0) < wanted:
            return f"{status.get(field, 0)} of {wanted} pods are {word}"
    return None


def _extra_pods(wanted: int, status: Json) -> str | None:
    extra = status.get("replicas", 0) - wanted
    return f"{extra} old pods have yet to end" if extra > 0 else None


def _deployment(spec: Json, status: Json) -> str | None:
    stuck = _condition(status, "Progressing", "False")
    if stuck and stuck.get("reason") == "ProgressDeadlineExceeded":
        raise BadInput(_message_of(stuck))
    wanted = spec.get("replicas", 1)
    lacking = _missing_pods(wanted, status, updatedReplicas="updated")
    return _replica_failure(status) or lacking or _replica_set(spec, status)


def _replica_failure(status: Json) -> str | None:
    failure = _condition(status, "ReplicaFailure", "True")
    return _message_of(failure) if failure else None


def _replica_set(spec: Json, status: Json) -> str | None:
    wanted = spec.get("replicas", 1)
    lacking = _missing_pods(wanted, status, readyReplicas="ready", availableReplicas="available")
    return _replica_failure(status) or lacking or _extra_pods(wanted, status)


def _stateful_set(spec: Json, status: Json) -> str | None:
    wanted, strategy = spec.get("replicas", 1), map_at(spec, "updateStrategy")
    held_back = (
        wanted
        if strategy.get("type") == "OnDelete"
        else map_at(strategy, "rollingUpdate").get("partition", 0)
    )
    lacking = _missing_pods(wanted - held_back, status, updatedReplicas="updated")
    return lacking or _missing_pods(wanted, status, readyReplicas="ready") or _extra_pods(wanted, status)


def _daemon_set(spec: Json, status: Json) -> str | None:
    wanted = status.get("desiredNumberScheduled", 0)
    rolls = map_at(spec, "updateStrategy").get("type") != "OnDelete"
    lacking = _missing_pods(wanted if rolls else 0, status, updatedNumberScheduled="updated")
    return lacking or _missing_pods(wanted, status, numberReady="ready", numberAvailable="available")


def _job(spec: Json, status: Json) -> str | None:
    if failed := _condition(status, "Failed", "True"):
        raise BadInput(_message_of(failed))
    return (
        None if spec.get("suspend") or _condition(status, "Complete", "True") else "it has not completed yet"
    )


def _pod(_: Json, status: Json) -> str | None:
    if status.get("phase") == "Failed":
        raise BadInput(status.get("reason") or status.get("message") or "its phase is Failed")
    is_done = status.get("phase") == "Succeeded" or _condition(status, "Ready", "True")
    return None if is_done else "it is not ready yet"


def _volume_claim(_: Json, status: Json) -> str | None:
    return None if status.get("phase") == "Bound" else "it is not bound yet"


def _service(spec: Json, _: Json) -> str | None:
    return (
        "it has no cluster IP yet"
        if spec.get("type") == "LoadBalancer" and not spec.get("clusterIP")
        else None
    )


def _crd(_: Json, status: Json) -> str | None:
    if refused := _condition(status, "NamesAccepted", "False"):
        raise BadInput(_message_of(refused))
    return None if _condition(status, "Established", "True") else "it is not established yet"


_RULES: dict[tuple[str, str], Callable[[Json, Json], str | None]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "ReplicaSet"): _replica_set,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("batch", "Job"): _job,
    ("", "Pod"): _pod,
    ("", "ReplicationController"): _replica_set,
    ("", "PersistentVolumeClaim"): _volume_claim,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _crd,
}
# The controllers of these kinds always set observedGeneration, so its absence means "not seen yet".
_NEED_OBSERVED_GENERATION = (_deployment, _replica_set, _stateful_set, _daemon_set)
