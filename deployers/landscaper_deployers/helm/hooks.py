"""Runs a chart's hooks as Helm would: by phase, weight and name, with their delete policies."""

import re
from collections.abc import Iterable

from landscaper.sdk import BadInput, Change, Cluster, Job
from landscaper_deployers.helm.config import HelmConfig
from landscaper_deployers.helm.manifests import HOOK, Object, annotation, annotations_of
from landscaper_deployers.helm.release import Release


class HookFailed(BadInput):
    pass


async def run_hooks(job: Job[HelmConfig], cluster: Cluster, phase: str) -> None:
    """Runs the unfinished hooks of a phase.

    Each hook is recorded when it ends, so it is repeated only after a crash just before that.
    """
    if not (release := Release.stored_in(cluster)):
        return
    hooks = _of_phase(release, phase)
    if not hooks or phase in release.finished_hooks or _is_skipped(job, phase):
        return
    # A hook may run for long, so the revision and the inventory must be stored first.
    await cluster.save()
    for index, hook in enumerate(hooks):
        if (name := _record(release, phase, hook)) in release.finished_hooks:
            continue
        async with job.uninterruptible():
            # A finished Job from an earlier run would be mistaken for this run's.
            if _runs_to_end(hook) or _deleted_on("before-hook-creation", hook):
                await cluster.discard(hook, release.namespace, unless_data=True)
            try:
                await cluster.run(hook, release.namespace)
            except BadInput as error:
                await _clean_up_after_failure(cluster, release, phase, hooks[:index], hook)
                raise HookFailed(f"{phase} hook: {error}") from None
            release = await release.store(cluster, finished_hooks=(*release.finished_hooks, name))
    # Hooks are deleted only at the end of the phase, because later hooks may need earlier ones.
    await _discard(cluster, release, reversed(hooks), "hook-succeeded")
    await release.store(cluster, finished_hooks=(*release.finished_hooks, phase))


def _is_skipped(job: Job[HelmConfig], phase: str) -> bool:
    try:
        return job.config.skips_hooks(phase)
    except BadInput:
        return False  # An uninstall needs no valid configuration.


def preview_hooks(job: Job[HelmConfig], release: Release, *phases: str) -> list[Change]:
    return [
        Change("run", f"{phase} hook {hook['kind']} {hook['metadata']['name']}")
        for phase in phases
        if phase not in release.finished_hooks and not _is_skipped(job, phase)
        for hook in _of_phase(release, phase)
    ]


async def _clean_up_after_failure(
    cluster: Cluster, release: Release, phase: str, succeeded: list[Object], failed: Object
) -> None:
    # The next attempt must create again what the failed hook may need, such as its service account.
    needed_again = {
        _record(release, phase, hook)
        for hook in succeeded
        if _deleted_on("hook-succeeded", hook) and not _runs_to_end(hook)
    }
    finished = tuple(each for each in release.finished_hooks if each not in needed_again)
    await release.store(cluster, finished_hooks=finished)
    await _discard(cluster, release, [failed], "hook-failed")
    await _discard(cluster, release, succeeded, "hook-succeeded")


def _of_phase(release: Release, phase: str) -> list[Object]:
    """The sort is stable, so hooks of one weight and name stay in Helm's order of kinds."""
    hooks = (obj for obj in release.objects if phase in annotation(obj, HOOK))
    return sorted(hooks, key=lambda hook: (_weight(hook), hook["metadata"]["name"]))


def _weight(hook: Object) -> int:
    weight = str(annotations_of(hook).get(f"{HOOK}-weight"))
    return int(weight) if re.fullmatch(r"[-+]?[0-9]{1,18}", weight) else 0


def _record(release: Release, phase: str, hook: Object) -> str:
    """Returns the entry of `finished_hooks` for a hook."""
    record = f"{phase}/{hook['kind']}/{hook['metadata']['name']}"
    namespace = hook["metadata"].get("namespace")
    return f"{record}/{namespace}" if namespace and namespace != release.namespace else record


def _runs_to_end(hook: Object) -> bool:
    return (hook["apiVersion"], hook["kind"]) in (("batch/v1", "Job"), ("v1", "Pod"))


async def _discard(cluster: Cluster, release: Release, hooks: Iterable[Object], policy: str) -> None:
    for hook in hooks:
        if _deleted_on(policy, hook):
            await cluster.discard(hook, release.namespace)


def _deleted_on(policy: str, hook: Object) -> bool:
    policies = annotation(hook, f"{HOOK}-delete-policy") or ["before-hook-creation"]
    return policy in policies and hook["kind"] != "CustomResourceDefinition"
