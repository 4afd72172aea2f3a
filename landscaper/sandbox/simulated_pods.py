"""The status and the output that the simulated node gives a pod, by its annotation."""

from landscaper.api import names
from landscaper.api.meta.base import Json, utc_now

SIMULATE = f"{names.GROUP}/simulate"
OUTPUT = f"{names.GROUP}/simulate-output"

_EXITS = {"crash": {"reason": "Error", "exitCode": 1}, "oom": {"reason": "OOMKilled", "exitCode": 137}}
_PROBLEMS = ("fail", "hang", "pull-error", "unschedulable", *_EXITS)


def simulated(obj: Json) -> str:
    return str((obj["metadata"].get("annotations") or {}).get(SIMULATE, ""))


def output_of(pod: Json) -> str | None:
    default = f"crashed, as the annotation {SIMULATE} asks\n" if simulated(pod) == "crash" else None
    output: str | None = (pod["metadata"].get("annotations") or {}).get(OUTPUT, default)
    return output


def pod_status(pod: Json) -> Json | None:
    if pod["status"].get("phase") in ("Succeeded", "Failed") or "deletionTimestamp" in pod["metadata"]:
        return None
    problem, because = simulated(pod), f"as the annotation {SIMULATE} asks"
    if problem == "unschedulable":
        refusal = {"reason": "Unschedulable", "message": f"0/1 nodes are available, {because}"}
        return {"phase": "Pending", "conditions": [condition("PodScheduled", False) | refusal]}
    phase = _phase(pod, problem)
    ready = phase == "Running" and problem not in _PROBLEMS
    status = {
        "phase": phase,
        "message": f"failed, {because}" if problem == "fail" else None,
        "startTime": utc_now().isoformat(),
        "conditions": [condition("PodScheduled", True), condition("Ready", ready)],
    }
    if problem in ("pull-error", *_EXITS) or output_of(pod) is not None:
        first = pod["spec"]["containers"][0]
        common = {"name": first["name"], "image": first["image"], "imageID": "", "restartCount": 0}
        status["containerStatuses"] = [common | {"ready": ready} | _states(problem, phase, because)]
    return status


def _phase(pod: Json, problem: str) -> str:
    policy = pod["spec"].get("restartPolicy")
    if problem == "pull-error":
        return "Pending"
    if policy not in ("Never", "OnFailure") or problem == "hang" or (problem in _EXITS and policy != "Never"):
        return "Running"
    return "Failed" if problem in _PROBLEMS else "Succeeded"


def _states(problem: str, phase: str, because: str) -> Json:
    if problem == "pull-error":
        return {"state": {"waiting": {"reason": "ErrImagePull", "message": f"not found, {because}"}}}
    if phase != "Running":
        plain = _EXITS["crash"] if phase == "Failed" else {"reason": "Completed", "exitCode": 0}
        return {"state": {"terminated": _EXITS.get(problem, plain)}}
    if problem in _EXITS:
        return {
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": _EXITS[problem]},
        }
    return {"state": {"running": {"startedAt": utc_now().isoformat()}}}


def condition(kind: str, holds: bool) -> Json:
    return {"type": kind, "status": str(holds), "lastTransitionTime": utc_now().isoformat()}
