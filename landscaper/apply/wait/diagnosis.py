"""Finds out why a workload is not ready, from its pods, their claims and their Events.

A diagnosis only adds to a message. Where the credentials may not read something, it says so, and the wait
goes on.
"""

import asyncio
from collections.abc import Callable, Collection
from contextlib import aclosing, suppress

from landscaper.api.builtin import CLAIM, EVENT, POD
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.apply.health.judge import is_ready
from landscaper.apply.wait.pod_causes import PodCause, cause_of, containers_of
from landscaper.apply.wait.pod_output import PodOutput
from landscaper.apply.wait.pod_summaries import pods_entry
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, Forbidden
from landscaper.runtime.watch import Selection, Watch

_WORKLOADS = (
    *(("apps", name) for name in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")),
    *(("batch", "Job"), ("", "Pod"), ("", "ReplicationController")),
)
_REVISION_LABELS = ("pod-template-hash", "controller-revision-hash")
MOST_DIAGNOSED = 20
_PODS_DIAGNOSED = 3
_FAILURE_SECONDS = 15
# Is called with a `pods_entry` whenever the pods of a workload have been listed.
OnPods = Callable[[Json], None]


class Diagnosis:
    def __init__(
        self, client: Client, output: PodOutput | None = None, on_pods: OnPods | None = None
    ) -> None:
        """Without `output`, what containers have printed is not read."""
        self._client = client
        self._output = output
        self._on_pods = on_pods
        self._pull_errors: dict[str, PodCause] = {}

    async def of(self, obj: Json, pods: list[Json] | None = None) -> str:
        """Returns why a workload or a volume claim is not ready, or an empty string if nothing is wrong."""
        try:
            if obj["kind"] == CLAIM.name:
                return await self._newest_event(obj)
            pods = pods or await self.pods_of(obj)
        except ApiError as error:
            return f"cannot look for the cause: {error}" if isinstance(error, Forbidden) else ""
        if self._output and runs_once(obj):
            for pod in pods:
                self._output.follow(pod)
        unready = _current([pod for pod in pods if not is_ready(pod) or cause_of(pod)], runs_once(obj))
        for pod in unready[:_PODS_DIAGNOSED]:
            if cause := await self._of_pod(pod):
                return cause if obj["kind"] == POD.name else f"pod {key_of(pod).name}: {cause}"
        with suppress(ApiError):
            # A Deployment has this in a condition. The other controllers report it only as an Event.
            return "" if unready else await self._newest_event(obj, reason="FailedCreate")
        return ""

    async def _of_pod(self, pod: Json) -> str:
        cause, uid = cause_of(pod), pod["metadata"]["uid"]
        if cause and cause.backing_off:
            cause = self._pull_errors.get(uid, cause)
        elif cause and cause.pull_failed:
            self._pull_errors[uid] = cause
        if cause and cause.container:
            return cause.text + (await self._output.log_failure(pod, cause) if self._output else "")
        with suppress(ApiError):
            if not cause:
                return await self._newest_event(pod, type="Warning")
            if cause.unscheduled and (claim := await self._unbound_claim(pod)):
                return f"{cause.text.rstrip('.')}; {claim}"
        return cause.text if cause else ""

    async def of_failed(self, obj: Json) -> str:
        assert self._output
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAILURE_SECONDS):
                detail = await self.of(obj) if _is_workload(obj) else ""
                await self._output.finish()
                return detail
        return ""

    async def collect_output(self, objects: Collection[Json]) -> None:
        assert self._output
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_FAILURE_SECONDS):
                for obj in [one for one in objects if runs_once(one)][:MOST_DIAGNOSED]:
                    for pod in await self.pods_of(obj):
                        self._output.follow(pod, running=False)
                await self._output.finish()

    async def pods_of(self, obj: Json) -> list[Json]:
        if not _is_workload(obj):
            return []
        namespace, name = key_of(obj)
        selectors = {"fieldSelector": f"metadata.name={name}"}
        if obj["kind"] != POD.name:
            selectors = {"labelSelector": selector_text(obj["spec"].get("selector") or {})}
        async with aclosing(self._client.pages(POD, namespace, selectors)) as pages:
            pods = (await anext(pages))["items"]
        if self._on_pods:
            self._on_pods(pods_entry(obj, pods))
        return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])

    async def _unbound_claim(self, pod: Json) -> str:
        for volume in pod["spec"].get("volumes") or ():
            if name := (volume.get("persistentVolumeClaim") or {}).get("claimName"):
                claim = await self._client.get(CLAIM, Key(key_of(pod).namespace, name))
                if claim and not is_ready(claim):
                    return joined(f'the claim "{name}" is not bound', await self._newest_event(claim))
        return ""

    async def _newest_event(self, obj: Json, **fields: str) -> str:
        fields["involvedObject.uid"] = obj["metadata"]["uid"]
        selector = ",".join(f"{name}={value}" for name, value in fields.items())
        events = await self._client.list_all(EVENT, key_of(obj).namespace, {"fieldSelector": selector})
        events.sort(
            key=lambda event: (event.get("type") == "Warning", int(event["metadata"]["resourceVersion"]))
        )
        message = str(events[-1].get("message") or "").strip() if events else ""
        if message and events[-1].get("reason") == "Unhealthy" and _probes_with_command(obj):
            # After the colon, the kubelet quotes what the command has printed.
            pointer = await self._output.log_probe(obj, message) if self._output else ""
            return message.partition(":")[0] + pointer
        return message


def _probes_with_command(pod: Json) -> bool:
    probes = ("startupProbe", "readinessProbe", "livenessProbe")
    return any("exec" in container.get(probe, ()) for container in containers_of(pod) for probe in probes)


def watch_pods(watch: Watch, namespaces: Collection[str]) -> None:
    """Has the watch report changes of pods and Events, as far as the credentials may watch them."""
    for namespace in namespaces:
        for kind in (POD, EVENT):
            watch.start(
                Selection(kind, namespace), lambda *_: None, metadata_only=True, is_fatal=_is_forbidden
            )


def _is_forbidden(error: ApiError, _: int) -> bool:
    return isinstance(error, Forbidden)


def _current(pods: list[Json], with_failed: bool) -> list[Json]:
    """Returns the pods of the newest revision, newest first. The faults of older ones may have been fixed."""

    def revision(pod: Json) -> list[str | None]:
        return [(pod["metadata"].get("labels") or {}).get(name) for name in _REVISION_LABELS]

    alive = [
        pod
        for pod in reversed(pods)
        if "deletionTimestamp" not in pod["metadata"]
        and (with_failed or pod["status"].get("phase") != "Failed")
    ]
    return [pod for pod in alive if revision(pod) == revision(alive[0])]


def selector_text(selector: Json) -> str:
    # The selector of a ReplicationController is a plain map.
    is_plain = not selector.keys() & {"matchLabels", "matchExpressions"}
    terms = [
        f"{name}={value}"
        for name, value in (selector if is_plain else selector.get("matchLabels") or {}).items()
    ]
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    for term in selector.get("matchExpressions") or ():
        terms.append(forms[term["operator"]].format(term["key"], ",".join(term.get("values") or ())))
    return ",".join(terms)


def _is_workload(obj: Json) -> bool:
    return (obj["apiVersion"].rpartition("/")[0], obj["kind"]) in _WORKLOADS


def runs_once(obj: Json) -> bool:
    return _is_workload(obj) and (
        obj["kind"] == "Job" or obj["spec"].get("restartPolicy", "Always") != "Always"
    )


def has_pods(kind: Kind) -> bool:
    return (kind.group, kind.name) in _WORKLOADS


def can_diagnose(kind: Kind) -> bool:
    return kind == CLAIM or has_pods(kind)


def joined(message: str, detail: str | None) -> str:
    return f"{message.rstrip('.: ')}: {detail}" if detail else message
