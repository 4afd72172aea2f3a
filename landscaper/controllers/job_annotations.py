"""Requests a job in the same write that creates or updates its DeployItem, where the deployer allows that.

The status is a subresource, so a job ID in the status always costs a write of its own.
"""

import time
from dataclasses import dataclass, replace

from cachetools import LRUCache

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem, DeployItemStatus, job_annotation
from landscaper.api.meta.base import Json
from landscaper.engine.core.writes import Change, Create, SetStatus, Write

_ROUTES_KEPT = 4096
_STUCK_SECONDS = 3


@dataclass
class _Route:
    """What is known of the jobs for one type, namespace and Target. Those decide which deployer gets them."""

    defers_pickup: bool
    waiting_since: float | None = None
    """When the first job was annotated since one last ended."""


class JobAnnotations:
    def __init__(self) -> None:
        self._routes: LRUCache[tuple[str, str, str], _Route] = LRUCache(_ROUTES_KEPT)

    def observe(self, item: DeployItem, is_gone: bool = False) -> None:
        """Learns from the last job what the item's deployer can do."""
        status, ended = item.status, is_gone or not item.status.job_open
        if status.deployer and (status.picked_up or ended):
            key = _route_key(item.metadata.namespace, item.metadata.annotations)
            known = None if ended else self._routes.get(key)
            self._routes[key] = _Route(status.deployer.defers_pickup, known.waiting_since if known else None)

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
        route, now = self._routes.get(_route_key(namespace, annotations)), time.monotonic()
        # The core treats a hook differently once it has been picked up.
        if names.HOOK in annotations or not route or not route.defers_pickup:
            return False
        # A reconcile waits for an annotated job. For a deployer or a Target that is down, all would wait.
        route.waiting_since = route.waiting_since or now
        return now - route.waiting_since < _STUCK_SECONDS


def has_annotated_job(write: Write) -> bool:
    if isinstance(write, Create):
        return write.model is DeployItem and names.JOB in write.metadata["annotations"]
    return isinstance(write, Change) and names.JOB in write.annotations


def _route_key(namespace: str, annotations: Json) -> tuple[str, str, str]:
    return namespace, annotations.get(names.DEPLOYER_TYPE, ""), annotations.get(names.DEPLOYER_TARGET, "")


def _annotated(creation: Create, job: str | None) -> Create:
    annotations = creation.metadata["annotations"] | {names.JOB: job}
    given = {name: value for name, value in annotations.items() if value is not None}
    return replace(creation, metadata=creation.metadata | {"annotations": given})
