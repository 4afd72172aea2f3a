"""Decides whether an Installation's status is stored at once, or deferred.

A status that only says that plain work has begun is deferred: it is put into the cache and not stored. If the
work ends within a moment, the result takes its place, which saves a write. Otherwise it is stored after all.

A restart loses a deferred status. So it is stored before any write that needs it, and the next process
renders the same run again and finds the items with the digests that it wants.
"""

from dataclasses import replace
from datetime import datetime

from landscaper.api.builtin import Secret
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.kinds.deployitem import DEFER_FOR, DeployItem
from landscaper.api.kinds.installation import Installation, InstallationStatus
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.engine.core.landscape import View
from landscaper.engine.core.writes import Change, Decision, Delete, SetStatus, Write, written_object
from landscaper.engine.installation.parts.jobs import is_annotated_job

# Each reconcile of a deferred run reads all its items, and a larger run gains little from one write less.
_MOST_ITEMS = 20


def defer_or_store(view: View, key: Key, decision: Decision, now: datetime) -> Decision:
    """Returns the decision of an Installation's reconcile, with its status deferred or stored as is due."""
    installation, writes = view.get(Installation, key), decision.writes
    if not installation:
        return decision
    if not view.has_deferred_status(key):
        if not (begun := _deferrable(installation, writes)):
            return decision
        return replace(decision, writes=[*writes[:-1], replace(begun, deferred=True)], keeps_worker=True)
    if all(_is_safe_without_status(installation, write) for write in writes):
        if writes and _is_own(installation, writes[-1]):
            return decision  # It stores a later status, or lets the Installation go.
        store_at = (installation.status.phase_transition_time or now) + DEFER_FOR
        if now < store_at and (writes or _awaits_only_unreported_jobs(view, installation)):
            decision.requeue_by(store_at)
            return replace(decision, keeps_worker=True)
    return replace(decision, writes=[SetStatus(installation, installation.status), *writes])


def _deferrable(installation: Installation, writes: list[Write]) -> SetStatus | None:
    """Returns the last write, if it sets a status that may be deferred."""
    match writes:
        case [*earlier, SetStatus(status=InstallationStatus() as status) as last] if status.run:
            snapshot = Secret, Key(installation.key.namespace, status.run.snapshot)
            # Templates that have changed their state might not render the same again.
            stores_only_snapshot = all(written_object(write) == snapshot for write in earlier)
            if stores_only_snapshot and _is_own(installation, last) and _begins_work(installation, status):
                return last
    return None


def _begins_work(installation: Installation, status: InstallationStatus) -> bool:
    """Whether the status only says that plain work has begun, and a restart would come to the same one."""
    before, old, new = installation.status, installation.status.run, status.run
    if not new or new.has_hooks or len(new.items) > _MOST_ITEMS:
        return False
    if status.cause or status.rollback or status.installed != before.installed:
        return False
    if status.reason == Reason.DELETING:
        # Importers and children read from this status that the uninstall has begun.
        return before.reason == Reason.SUCCEEDED and not new.exports and not installation.parent
    if status.reason != Reason.PROGRESSING or new.restores:
        return False
    # Deployers read the stored run to tell which items are being dropped or replaced.
    return not old or (old.number != new.number and bool(old.parts) and old.items.keys() == new.items.keys())


def _is_safe_without_status(installation: Installation, write: Write) -> bool:
    if is_annotated_job(write):
        return True
    if isinstance(write, SetStatus):
        return _is_own(installation, write)
    model, _ = written_object(write)
    if installation.status.reason != Reason.DELETING:
        # The stored status may name what is deleted.
        return model in (Secret, DataObject, Target) and not isinstance(write, Delete)
    if _is_own(installation, write):
        return isinstance(write, Change) and write.finalizers is not None
    return model is Secret or (model is DeployItem and isinstance(write, Delete))


def _awaits_only_unreported_jobs(view: View, installation: Installation) -> bool:
    """A deployer reports a pickup only for a job that takes a while, and that is not worth waiting for."""
    open_jobs = [item.status for item in view.owned(DeployItem, installation) if item.status.job_open]
    return bool(open_jobs) and all(job.job_annotated for job in open_jobs)


def _is_own(installation: Installation, write: Write) -> bool:
    return written_object(write) == (Installation, installation.key)
