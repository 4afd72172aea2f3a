"""Runs a chart's hooks as Helm would: by phase and weight, with their delete policies."""

import re
from typing import Any

from landscaper.sdk import BadInput, Change, Cluster, Job
from landscaper_deployers.helm.release import Release

Object = dict[str, Any]

_HOOK = "helm.sh/hook"
# At equal weight these kinds come last, after the objects that they may need.
_RUNNING_KINDS = ("Job", "Pod")


def annotation(obj: Object, name: str) -> list[str]:
    """Returns the comma-separated words of an annotation, in lower case."""
    text = str((obj["metadata"].get("annotations") or {}).get(name) or "")
    return [word.strip().lower() for word in text.split(",") if word.strip()]


def is_hook(obj: Object) -> bool:
    return bool(annotation(obj, _HOOK))


async def run_hooks(job: Job[Any], cluster: Cluster, phase: str) -> None:
    """Runs the unfinished hooks of a phase.

    Each hook is recorded when it ends, so it is repeated only after a crash just before that.
    """
    if not (release := Release.stored_in(cluster)):
        return
    hooks = _of_phase(release, phase)
    if not hooks or phase in release.finished_hooks:
        return
    for hook in hooks:
        name = f"{phase}/{hook['kind']}/{hook['metadata']['name']}"
        if name in release.finished_hooks:
            continue
        async with job.uninterruptible():
            # A finished Job from an earlier run would be mistaken for this run's.
            if hook["kind"] in _RUNNING_KINDS or _deleted_on("before-hook-creation", hook):
                await cluster.discard(hook, release.namespace)
            try:
                await cluster.run(hook, release.namespace)
            except BadInput as error:
                await _discard(cluster, release, [hook], "hook-failed")
                raise BadInput(f"{phase} hook: {error}") from None
            release = release.model_copy(update={"finished_hooks": (*release.finished_hooks, name)})
            await release.store(cluster)
    # Hooks are deleted only at the end of the phase, because later hooks may need earlier ones.
    await _discard(cluster, release, hooks[::-1], "hook-succeeded")
    await release.model_copy(update={"finished_hooks": (*release.finished_hooks, phase)}).store(cluster)


def preview_hooks(release: Release, *phases: str) -> list[Change]:
    return [
        Change("run", f"{phase} hook {hook['kind']} {hook['metadata']['name']}")
        for phase in phases
        if phase not in release.finished_hooks
        for hook in _of_phase(release, phase)
    ]


def _of_phase(release: Release, phase: str) -> list[Object]:
    return sorted((obj for obj in release.objects if phase in annotation(obj, _HOOK)), key=_order)


async def _discard(cluster: Cluster, release: Release, hooks: list[Object], policy: str) -> None:
    for hook in hooks:
        if _deleted_on(policy, hook):
            await cluster.discard(hook, release.namespace)


def _deleted_on(policy: str, hook: Object) -> bool:
    policies = annotation(hook, "helm.sh/hook-delete-policy") or ["before-hook-creation"]
    return policy in policies and hook["kind"] != "CustomResourceDefinition"


def _order(hook: Object) -> tuple[int, bool, str]:
    weight = "".join(annotation(hook, "helm.sh/hook-weight"))
    return (
        int(weight) if re.fullmatch(r"[-+]?\d{1,18}", weight) else 0,
        hook["kind"] in _RUNNING_KINDS,
        hook["metadata"]["name"],
    )
