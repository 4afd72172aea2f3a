"""The rules for the kinds of Kubernetes itself.

To add one, write a function of the object's spec and status, and list it in `RULES`. It returns None for a
healthy object.
"""

from collections.abc import Callable

from landscaper.api.meta.base import Json
from landscaper.apply.health.verdict import (
    Verdict,
    condition,
    degraded,
    maps_in,
    message_of,
    number_at,
    progressing,
)
from landscaper.base.values import map_at

# The groups that end in k8s.io and yet come from CRDs, such as Gateway API's, are not among these.
GROUPS = frozenset(
    {"", "apps", "autoscaling", "batch", "extensions", "policy"}
    | {
        f"{name}.k8s.io"
        for name in (
            *("admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination"),
            *("discovery", "events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization"),
            *("resource", "scheduling", "storage"),
        )
    }
)


def _missing_pods(wanted: int, status: Json, **counts: str) -> Verdict | None:
    for field, word in counts.items():
        if number_at(status, field) < wanted:
            return progressing(f"{number_at(status, field)} of {wanted} pods are {word}")
    return None


def _extra_pods(wanted: int, status: Json) -> Verdict | None:
    extra = number_at(status, "replicas") - wanted
    return progressing(f"{extra} old pods have yet to end") if extra > 0 else None


def _replica_failure(status: Json) -> Verdict | None:
    failure = condition(status, "ReplicaFailure", "True")
    return degraded(message_of(failure)) if failure else None


def _deployment(spec: Json, status: Json) -> Verdict | None:
    wanted = number_at(spec, "replicas", 1)
    if spec.get("paused"):
        # Its rollout will not go on, so only the pods that it has can count.
        return _missing_pods(min(wanted, number_at(status, "replicas")), status, readyReplicas="ready")
    stuck = condition(status, "Progressing", "False")
    if stuck and stuck.get("reason") == "ProgressDeadlineExceeded":
        return degraded(message_of(stuck), is_final=True, is_timeout=True)
    lacking = _missing_pods(wanted, status, updatedReplicas="updated")
    return _replica_failure(status) or lacking or _replica_set(spec, status)


def _replica_set(spec: Json, status: Json) -> Verdict | None:
    wanted = number_at(spec, "replicas", 1)
    lacking = _missing_pods(wanted, status, readyReplicas="ready", availableReplicas="available")
    return _replica_failure(status) or lacking or _extra_pods(wanted, status)


def _stateful_set(spec: Json, status: Json) -> Verdict | None:
    wanted, strategy = number_at(spec, "replicas", 1), map_at(spec, "updateStrategy")
    partition = number_at(map_at(strategy, "rollingUpdate"), "partition")
    held_back = wanted if strategy.get("type") == "OnDelete" else partition
    lacking = _missing_pods(wanted - held_back, status, updatedReplicas="updated")
    return lacking or _missing_pods(wanted, status, readyReplicas="ready") or _extra_pods(wanted, status)


def _daemon_set(spec: Json, status: Json) -> Verdict | None:
    wanted = number_at(status, "desiredNumberScheduled")
    rolls = map_at(spec, "updateStrategy").get("type") != "OnDelete"
    lacking = _missing_pods(wanted if rolls else 0, status, updatedNumberScheduled="updated")
    return lacking or _missing_pods(wanted, status, numberReady="ready", numberAvailable="available")


def _job(spec: Json, status: Json) -> Verdict | None:
    if failed := condition(status, "Failed", "True"):
        return degraded(message_of(failed), is_final=True)
    is_over = spec.get("suspend") or condition(status, "Complete", "True")
    return None if is_over else progressing("it has not completed yet")


def _cron_job(spec: Json, status: Json) -> Verdict | None:
    # These times are in UTC and of one length, so they compare as text. A success is not recorded if its
    # Job is deleted at once, so a CronJob that has none is not known to fail.
    started, succeeded = (
        str(status.get("lastScheduleTime") or ""),
        str(status.get("lastSuccessfulTime") or ""),
    )
    if spec.get("suspend") or status.get("active") or not succeeded or started <= succeeded:
        return None
    return degraded(f"its Job of {started} has not succeeded", is_awaited=False)


def _pod(_: Json, status: Json) -> Verdict | None:
    if status.get("phase") == "Failed":
        cause = status.get("reason") or status.get("message") or "its phase is Failed"
        return degraded(str(cause), is_final=True)
    is_done = status.get("phase") == "Succeeded" or condition(status, "Ready", "True")
    return None if is_done else progressing("it is not ready yet")


def _volume_claim(_: Json, status: Json) -> Verdict | None:
    if status.get("phase") == "Lost":
        return degraded("its volume is lost")
    return None if status.get("phase") == "Bound" else progressing("it is not bound yet")


def _load_balancer(_: Json, status: Json) -> Verdict | None:
    addresses = maps_in(map_at(status, "loadBalancer").get("ingress"))
    for port in (port for address in addresses for port in maps_in(address.get("ports"))):
        if port.get("error"):
            return degraded(f"its port {port.get('port')} has the error {port['error']}", is_awaited=False)
    return None if addresses else progressing("it has no address yet", is_excused=True)


def _service(spec: Json, status: Json) -> Verdict | None:
    return _load_balancer(spec, status) if spec.get("type") == "LoadBalancer" else None


def _autoscaler(_: Json, status: Json) -> Verdict | None:
    if unable := condition(status, "AbleToScale", "False"):
        return degraded(message_of(unable), is_awaited=False)
    inactive = condition(status, "ScalingActive", "False")
    if not inactive or inactive.get("reason") == "ScalingDisabled":
        return None
    # FailedGetResourceMetric and its like are what a cluster without a metrics server says.
    lacks_metrics = str(inactive.get("reason")).startswith("FailedGet")
    return degraded(message_of(inactive), is_awaited=False, is_excused=lacks_metrics)


def _disruption_budget(_: Json, status: Json) -> Verdict | None:
    if "expectedPods" not in status:
        return progressing("its pods have not been counted yet", is_excused=True)
    refusal = condition(status, "DisruptionAllowed", "False")
    if refusal and refusal.get("reason") == "SyncFailed":
        # Budgets for pods that no workload scales end here, and the pods are none the worse for it.
        return degraded(message_of(refusal), is_excused=True)
    healthy, wanted = number_at(status, "currentHealthy"), number_at(status, "desiredHealthy")
    if healthy >= wanted:
        return None
    # Charts often ask for more pods than a small install has.
    has_all = healthy >= number_at(status, "expectedPods")
    return degraded(f"{healthy} of {wanted} pods are healthy", is_awaited=False, is_excused=has_all)


def _api_service(_: Json, status: Json) -> Verdict | None:
    # A job waits for the workload behind it, which may also belong to a later item.
    if down := condition(status, "Available", "False"):
        return degraded(message_of(down), is_awaited=False)
    is_up = condition(status, "Available", "True")
    return None if is_up else progressing("it is not available yet", is_excused=True)


def _crd(_: Json, status: Json) -> Verdict | None:
    if refused := condition(status, "NamesAccepted", "False"):
        return degraded(message_of(refused), is_final=True)
    if unsound := condition(status, "NonStructuralSchema", "True"):
        return degraded(message_of(unsound), is_awaited=not condition(status, "Established", "True"))
    return None if condition(status, "Established", "True") else progressing("it is not established yet")


RULES: dict[tuple[str, str], Callable[[Json, Json], Verdict | None]] = {
    ("", "PersistentVolumeClaim"): _volume_claim,
    ("", "Pod"): _pod,
    ("", "ReplicationController"): _replica_set,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _crd,
    ("apiregistration.k8s.io", "APIService"): _api_service,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "Deployment"): _deployment,
    ("apps", "ReplicaSet"): _replica_set,
    ("apps", "StatefulSet"): _stateful_set,
    ("autoscaling", "HorizontalPodAutoscaler"): _autoscaler,
    ("batch", "CronJob"): _cron_job,
    ("batch", "Job"): _job,
    ("networking.k8s.io", "Ingress"): _load_balancer,
    ("policy", "PodDisruptionBudget"): _disruption_budget,
}
# The controllers of these kinds always set observedGeneration, so its absence means "not seen yet".
NEED_OBSERVED_GENERATION = (_deployment, _replica_set, _stateful_set, _daemon_set)
