"""Reads from a pod's status why it is not ready, or why it has failed.

A cause names no restart count and no time, because each new message is written to the whole tree.
"""

from dataclasses import dataclass

from landscaper.api.meta.base import Json

_PULL_ERRORS = (
    *("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"),
    *("RegistryUnavailable", "SignatureValidationFailed"),
)
_UNDER_WAY = ("ContainerCreating", "PodInitializing", "CrashLoopBackOff")


@dataclass(frozen=True)
class PodCause:
    summary: str
    """It stays the same for as long as the cause does."""
    container: str = ""
    """The container whose output tells more."""
    previous: bool = False
    """Whether that container has been started again since."""
    unscheduled: bool = False
    pull_failed: bool = False
    backing_off: bool = False
    """Whether the kubelet pauses between pulls. An older kubelet then leaves out the error."""
    detail: str = ""

    @property
    def text(self) -> str:
        return self.summary + self.detail


def cause_of(pod: Json) -> PodCause | None:
    status = pod.get("status") or {}
    if status.get("phase") == "Failed" and status.get("reason"):
        return PodCause(f"it was stopped ({status['reason']})", detail=_detail(status))
    for condition in status.get("conditions") or ():
        if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
            return PodCause("it cannot be scheduled", unscheduled=True, detail=_detail(condition))
    specs = {spec["name"]: spec for spec in containers_of(pod)}
    causes = (_container_cause(pod, specs.get(status["name"], {}), status) for status in statuses_of(pod))
    return next(filter(None, causes), None)


def containers_of(pod: Json) -> list[Json]:
    return [*(pod["spec"].get("initContainers") or ()), *pod["spec"]["containers"]]


def statuses_of(pod: Json) -> list[Json]:
    status = pod.get("status") or {}
    return [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]


def _container_cause(pod: Json, spec: Json, status: Json) -> PodCause | None:
    name, state = status["name"], status.get("state") or {}
    subject, waiting = f'container "{name}"', state.get("waiting") or {}
    if (reason := waiting.get("reason")) in _PULL_ERRORS:
        text = f'{subject} cannot pull the image "{spec.get("image")}"'
        return PodCause(
            text, pull_failed=True, backing_off=reason == "ImagePullBackOff", detail=_detail(waiting)
        )
    if reason and reason not in _UNDER_WAY:
        return PodCause(f"{subject} cannot start ({reason})", detail=_detail(waiting))
    ended = state.get("terminated") or (status.get("lastState") or {}).get("terminated")
    must_keep_running = pod["spec"].get("restartPolicy") == "Always" and spec in pod["spec"]["containers"]
    if status.get("ready") or not ended or not (ended["exitCode"] or must_keep_running):
        return None
    text = f"{subject} has exited with code {ended['exitCode']}{_detail(ended)}"
    if ended.get("reason") == "OOMKilled":
        limit = ((spec.get("resources") or {}).get("limits") or {}).get("memory")
        text = f"{subject} has run out of memory (OOMKilled)" + (f"; its limit is {limit}" if limit else "")
    return PodCause(text, name, previous="running" in state)


def _detail(holder: Json) -> str:
    # A container that has run may have written this message itself, with any of its secrets.
    written_by_container = "exitCode" in holder and holder.get("reason") != "StartError"
    message = "" if written_by_container else (holder.get("message") or "").strip()
    return f": {message}" if message else ""
