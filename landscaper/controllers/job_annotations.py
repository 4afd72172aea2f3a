"""Requests a job in the same write that creates or updates its DeployItem, where the deployer allows that.

The status is a subresource, so a job ID in the status always costs a write of its own.
"""

from dataclasses import replace

from cachetools import LRUCache

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem, DeployItemStatus, job_annotation
from landscaper.api.meta.base import Json
from landscaper.engine.core.writes import Change, Create, SetStatus, Write

_ROUTES_KEPT = 4096


class JobAnnotations:
    def __init__(self) -> None:
        # The type, the namespace and the Target decide which deployer gets an item.
        self._defers_pickup: LRUCache[tuple[str, str, str], bool] = LRUCache(_ROUTES_KEPT)

    def observe(self, item: DeployItem) -> None:
        """Learns from the last job what the item's deployer can do."""
        status = item.status
        if status.deployer and (status.picked_up or not status.job_open):
            route = _route(item.metadata.namespace, item.metadata.annotations)
            self._defers_pickup[route] = status.deployer.defers_pickup

    def merged(self, writes: list[Write]) -> list[Write]:
        """Returns the writes with the new jobs in annotations."""
        result: list[Write] = []
        for write in writes:
            if isinstance(write, Create) and names.JOB in write.metadata.get("annotations", ()):
                write = _annotated(write, None)  # A copy of a deleted item must not repeat its first job.
            if isinstance(write, SetStatus) and (both := self._combined(result[-1:], write)):
                earlier, write = both
                del result[len(result) - earlier :]
            result.append(write)
        return result

    def _combined(self, previous: list[Write], write: SetStatus) -> tuple[int, Write] | None:
        """Returns one write for the job, and how many previous writes it includes."""
        subject, status = write.subject, write.status
        if not isinstance(status, DeployItemStatus):
            return None
        if isinstance(subject, Create):
            wanted = previous == [subject] and self._allows(
                subject.key.namespace, subject.metadata["annotations"]
            )
            return (1, _annotated(subject, job_annotation("", status))) if wanted else None
        assert isinstance(subject, DeployItem)
        if status.job_id == subject.status.job_id:
            return None
        updates = [each for each in previous if isinstance(each, Change) and each.subject is subject]
        change = updates[0] if updates else Change(subject)
        annotations = subject.metadata.annotations | {k: v for k, v in change.annotations.items() if v}
        # An uninstall gains no write here, but its pickup need not be reported.
        if not (updates or subject.deleting) or not self._allows(subject.key.namespace, annotations):
            return None
        job = {names.JOB: job_annotation(subject.status.job_id, status)}
        return len(updates), replace(change, annotations={**change.annotations, **job}, untracked=True)

    def _allows(self, namespace: str, annotations: Json) -> bool:
        # The core treats a hook differently once it has been picked up.
        is_hook = names.HOOK in annotations
        return not is_hook and self._defers_pickup.get(_route(namespace, annotations), False)


def has_annotated_job(write: Write) -> bool:
    if isinstance(write, Create):
        return write.model is DeployItem and names.JOB in write.metadata["annotations"]
    return isinstance(write, Change) and names.JOB in write.annotations


def _route(namespace: str, annotations: Json) -> tuple[str, str, str]:
    return namespace, annotations.get(names.DEPLOYER_TYPE, ""), annotations.get(names.DEPLOYER_TARGET, "")


def _annotated(creation: Create, job: str | None) -> Create:
    annotations = creation.metadata["annotations"] | {names.JOB: job}
    given = {name: value for name, value in annotations.items() if value is not None}
    return replace(creation, metadata=creation.metadata | {"annotations": given})
