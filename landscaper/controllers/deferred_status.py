"""Leaves out an Installation's Progressing or Deleting status if the work ends within a moment.

Such a status is at first only in the cache. It is stored once the moment has passed, or before any write that
would not be safe without it. Until then only jobs in annotations start. If the process dies,
the next one renders the same run again, and finds the items with the digests that it wants.
"""

import time
from dataclasses import dataclass

from landscaper.api.builtin import Secret
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation, InstallationStatus
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.controllers.job_annotations import has_annotated_job
from landscaper.engine.core.writes import Change, Create, Delete, SetStatus, Write

_LONGEST_SECONDS = 5


@dataclass
class DeferredStatus:
    stored: Installation
    status: InstallationStatus
    deadline: float
    has_jobs: bool = False

    @property
    def cached(self) -> Installation:
        return self.stored.replace(status=self.status)

    @property
    def seconds_left(self) -> float:
        """How long it is still worth waiting for the jobs."""
        return self.deadline - time.monotonic() if self.has_jobs else 0


class DeferredStatuses:
    def __init__(self) -> None:
        self._deferred: dict[Key, DeferredStatus] = {}

    def get(self, key: Key) -> DeferredStatus | None:
        return self._deferred.get(key)

    def observe(self, key: Key, stored: Installation | None) -> Installation | None:
        """Returns what to cache for an Installation's new state. Any stored status ends the deferral."""
        if not (deferred := self._deferred.get(key)):
            return stored
        before = deferred.stored
        if not stored or (stored.metadata.uid, stored.status) != (before.metadata.uid, before.status):
            del self._deferred[key]
            return stored
        deferred.stored, deferred.deadline = stored, 0
        return deferred.cached

    def observe_item(self, item: DeployItem) -> None:
        """Ends the wait once a deployer reports a pickup, which it does only for a job that takes a while."""
        deferred = self._deferred.get(Key(item.metadata.namespace, item.installation or ""))
        if deferred and item.status.job_open and item.status.picked_up:
            deferred.deadline = 0

    def defer(self, stored: Installation, status: InstallationStatus) -> Installation:
        """Returns what to cache."""
        deferred = DeferredStatus(stored, status, time.monotonic() + _LONGEST_SECONDS)
        self._deferred[stored.key] = deferred
        return deferred.cached

    def with_status_if_due(self, deferred: DeferredStatus, writes: list[Write]) -> list[Write]:
        """Returns the writes, preceded by the deferred status unless they can do without it."""
        on_time = time.monotonic() < deferred.deadline
        if writes and all(self._needs_no_status(deferred, write) for write in writes):
            deferred.has_jobs |= any(map(has_annotated_job, writes))
            if on_time or _concerns(writes[-1], deferred.stored):
                return writes
        if not writes and deferred.seconds_left > 0:
            return writes
        return [SetStatus(deferred.stored, deferred.status), *writes]

    def _needs_no_status(self, deferred: DeferredStatus, write: Write) -> bool:
        if has_annotated_job(write):
            return True
        if isinstance(write, SetStatus):
            return _concerns(write, deferred.stored)
        model = write.model if isinstance(write, Create) else type(write.subject)
        if deferred.status.reason == Reason.DELETING:
            is_last = (
                isinstance(write, Change)
                and _concerns(write, deferred.stored)
                and write.finalizers is not None
            )
            return is_last or model is Secret or (model is DeployItem and isinstance(write, Delete))
        return model in (Secret, DataObject, Target) and not isinstance(write, Delete)


def deferrable_status(key: Key, writes: list[Write]) -> tuple[Installation, InstallationStatus] | None:
    """Returns the Installation and its new status, if the last write sets one that may be deferred."""
    match writes:
        # Templates that have changed their state might not render the same again.
        case [*earlier, SetStatus(Installation() as before, InstallationStatus() as status)] if status.run:
            plain = all(isinstance(each, Create) and each.key.name == status.run.snapshot for each in earlier)
            if plain and before.key == key and _only_begins_work(before, status):
                return before, status
    return None


def _only_begins_work(before: Installation, status: InstallationStatus) -> bool:
    """Whether the status only says that plain work has begun, and a restart would come to the same one."""
    old, new = before.status.run, status.run
    if (
        not new
        or new.has_hooks
        or status.cause
        or status.rollback
        or status.installed != before.status.installed
    ):
        return False
    if status.reason == Reason.DELETING:
        # Importers and children read from this status that the uninstall has begun.
        return before.status.reason == Reason.SUCCEEDED and not new.exports and not before.parent
    if status.reason != Reason.PROGRESSING or new.restores:
        return False
    # Deployers read the stored run to tell which items are being dropped or replaced.
    return not old or (old.number != new.number and bool(old.parts) and old.items.keys() == new.items.keys())


def _concerns(write: Write, installation: Installation) -> bool:
    subject = None if isinstance(write, Create) else write.subject
    return isinstance(subject, Installation) and subject.key == installation.key
