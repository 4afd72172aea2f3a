"""The writes that a reconcile returns. The caller makes them in order and stops at the first that fails."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from landscaper.api import names
from landscaper.api.builtin import Secret, encoded_data
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key, Resource
from landscaper.api.meta.status import ReadyStatus


@dataclass(frozen=True)
class Create:
    model: type[Resource]
    key: Key
    fields: Json
    metadata: Json

    @property
    def body(self) -> Json:
        return self.model.manifest(self.key, self.metadata, **self.fields)


@dataclass(frozen=True)
class Change:
    """Updates an object, provided that it has not changed since it was read.

    A value of None removes a field, label or annotation.
    """

    subject: Resource
    fields: Json = field(default_factory=dict)
    labels: Mapping[str, str | None] = field(default_factory=dict)
    annotations: Mapping[str, str | None] = field(default_factory=dict)
    finalizers: tuple[str, ...] | None = None
    owner: Installation | None = None
    """The Installation that becomes the object's only owner."""
    in_spec: Json = field(default_factory=dict)
    """Single fields to set in a spec that is somebody else's."""
    untracked: bool = False
    """Whether to clear managedFields. The server then stops tracking them, and each write costs it less."""


@dataclass(frozen=True)
class SetStatus:
    """Replaces a status, provided that only this decision has changed the object since it was read."""

    subject: Resource | Create
    status: ReadyStatus
    deferred: bool = False
    """Whether an Installation's status is only put into the cache, where it stays until one is stored."""


@dataclass(frozen=True)
class Delete:
    subject: Resource


Write = Create | Change | SetStatus | Delete


@dataclass
class Decision:
    """The result of a reconcile: the writes to make, and when to reconcile again if nothing changes."""

    writes: list[Write] = field(default_factory=list)
    requeue_at: datetime | None = None
    keeps_worker: bool = False
    """Whether the worker waits for the object's next reconcile, which is due within a moment. Jobs then start
    no faster than they end, and so stay quick.
    """

    def requeue_by(self, moment: datetime | None) -> None:
        """Makes sure that the next reconcile happens no later than `moment`."""
        if moment and (not self.requeue_at or moment < self.requeue_at):
            self.requeue_at = moment


def written_object(write: Write) -> tuple[type[Resource], Key]:
    target = write if isinstance(write, Create) else write.subject
    return target.model if isinstance(target, Create) else type(target), target.key


def annotate(subject: Resource, annotation: str, value: str | None) -> list[Write]:
    unchanged = subject.metadata.annotations.get(annotation) == value
    return [] if unchanged else [Change(subject, annotations={annotation: value})]


def add_finalizer(subject: Resource) -> list[Write]:
    finalizers = subject.metadata.finalizers
    return (
        [] if names.FINALIZER in finalizers else [Change(subject, finalizers=(*finalizers, names.FINALIZER))]
    )


def remove_finalizers(subject: Resource) -> list[Write]:
    """Returns the write that removes Landscaper's finalizers and keeps all others."""
    finalizers = subject.metadata.finalizers
    kept = tuple(finalizer for finalizer in finalizers if finalizer not in names.OUR_FINALIZERS)
    return [] if kept == finalizers else [Change(subject, finalizers=kept)]


def finalize_and_delete(subject: Resource) -> list[Write]:
    return [*remove_finalizers(subject), *([] if subject.deleting else [Delete(subject)])]


def owner_reference(owner: Installation) -> Json:
    identity = {"apiVersion": names.API_VERSION, "kind": owner.kind.name, "name": owner.name}
    return identity | {"uid": owner.metadata.uid, "controller": True, "blockOwnerDeletion": True}


def new_secret(
    owner: Installation, name: str, data: Mapping[str, bytes], immutable: bool = True, **metadata: Any
) -> Create:
    """Returns the write that creates a Secret for an Installation.

    The Secret has no owner reference, because the garbage collector must not delete it before the uninstall
    is over.
    """
    fields = {"immutable": immutable, "data": encoded_data(data)}
    key = Key(owner.metadata.namespace, name)
    return Create(Secret, key, fields, {"labels": {names.INSTALLATION: owner.name}, **metadata})
