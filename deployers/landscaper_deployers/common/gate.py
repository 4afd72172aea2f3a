"""Decides whether a job may begin: it waits for approval, and spares a take-over the hooks that have run."""

from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import replace

from landscaper.api import names
from landscaper.api.meta.base import Json
from landscaper.apply.operations.preview import Refused
from landscaper.base.errors import counted, listed_briefly
from landscaper.base.values import merged
from landscaper.formats.diff import differences
from landscaper.sdk import Change, Cluster, Preview
from landscaper_deployers.common.argo_cd import TRACKING_ID, wait_for_argo_cd
from landscaper_deployers.common.argo_sync import Sync
from landscaper_deployers.common.sync_options import SyncOptions

_MARKS = {
    "labels": ("app.kubernetes.io/managed-by",),
    "annotations": (
        *(TRACKING_ID, "argocd.argoproj.io/installation-id", names.KEPT),
        *("meta.helm.sh/release-name", "meta.helm.sh/release-namespace"),
    ),
}


def is_take_over(cluster: Cluster, options: SyncOptions) -> bool:
    return options.replaces_argo_cd and cluster.is_new


def only_adopts(changes: list[Change], options: SyncOptions) -> bool:
    """Whether the objects are as Argo CD has synced them, so that it has run their hooks too."""
    return not any(change.action != "run" and _described(change, options) for change in changes)


async def pass_gate(
    cluster: Cluster, options: SyncOptions, preview: Callable[[Cluster], Awaitable[Preview]]
) -> bool:
    """Returns whether the job only adopts what Argo CD has synced. `preview` tells what the job would do."""
    if options.approval != "always" and not is_take_over(cluster, options):
        return False
    # The preview looks again, with the objects. A job that must wait need not render them at each attempt.
    await wait_for_argo_cd(cluster, options, [], "default")
    # The job asks for the approval of a removal when it gets there.
    trial = copy(cluster)
    trial.context, trial.notes = replace(cluster.context, approve_removal=_approved), dict(cluster.notes)
    try:
        changes = (await preview(trial)).changes
    except Refused as error:
        # A dry run lacks the objects that come first, such as a pod's ServiceAccount.
        await _ask(cluster, options, [], f"apply all objects, although a dry run was refused: {error}")
        return False
    if is_take_over(cluster, options) and only_adopts(changes, options):
        return True
    await _ask(cluster, options, changes)
    return False


async def completed(found: Preview, cluster: Cluster, options: SyncOptions, sync: Sync | None) -> Preview:
    """Adds the hooks that would run, and has a plan show the approval."""
    if is_take_over(cluster, options) and only_adopts(found.changes, options):
        return found
    changes = [*(sync.preview(cluster.job) if sync else ()), *found.changes]
    if cluster.job.is_preview and options.approval == "always":
        await _ask(cluster, options, changes)
    return replace(found, changes=changes)


async def _ask(cluster: Cluster, options: SyncOptions, changes: list[Change], otherwise: str = "") -> None:
    lines = list(filter(None, [otherwise, *(_described(change, options) for change in changes)]))
    if lines and options.approval == "always":
        going = [_described(change, options) for change in changes if change.action in ("delete", "replace")]
        await cluster.job.require_approval("\n".join([counted(len(lines), "change"), *lines]), "Plan", going)


async def _approved(*_: object) -> None:
    pass


def _described(change: Change, options: SyncOptions) -> str:
    """Names no values, as they may be secret. A change of only the tools' own marks has no description."""
    if change.action != "update":
        return f"{change.action} {change.subject}"
    before, after = (_without_marks(content or {}, options) for content in (change.before, change.after))
    paths = [found.path.removeprefix(".") for found in differences(before, after)]
    return f"update {change.subject}: {listed_briefly(paths)}" if paths else ""


def _without_marks(content: Json, options: SyncOptions) -> Json:
    marks = {section: dict.fromkeys(keys) for section, keys in _MARKS.items()}
    if options.take_over_from:
        marks["labels"][options.take_over_from.tracking_label] = None
    return dict(merged(content | {"metadata": content.get("metadata") or {}}, {"metadata": marks}))
