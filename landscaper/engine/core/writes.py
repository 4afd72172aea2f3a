"""What the engine decides: writes, to be made in order, stopping at the first that fails."""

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
        metadata = self.metadata | {"name": self.key.name, "namespace": self.key.namespace}
        kind = self.model.kind
        return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata} | self.fields


@dataclass(frozen=True)
class Change:
    """Holds only if the object is still as it was seen. None removes a field, label or annotation."""

    subject: Resource
    fields: Json = field(default_factory=dict)
    labels: Mapping[str, str | None] = field(default_factory=dict)
    annotations: Mapping[str, str | None] = field(default_factory=dict)
    finalizers: tuple[str, ...] | None = None


@dataclass(frozen=True)
class SetStatus:
    """Holds only if the object is still as it was seen, or as an earlier write of the decision left it."""

    subject: Resource | Create
    status: ReadyStatus


@dataclass(frozen=True)
class Delete:
    subject: Resource


Write = Create | Change | SetStatus | Delete


@dataclass
class Decision:
    writes: list[Write] = field(default_factory=list)
    requeue_at: datetime | None = None

    def requeue_by(self, moment: datetime | None) -> None:
        if moment and (not self.requeue_at or moment < self.requeue_at):
            self.requeue_at = moment


def annotate(subject: Resource, annotation: str, value: str | None) -> list[Write]:
    unchanged = subject.metadata.annotations.get(annotation) == value
    return [] if unchanged else [Change(subject, annotations={annotation: value})]


def add_finalizer(subject: Resource) -> list[Write]:
    held = subject.metadata.finalizers
    return [] if names.FINALIZER in held else [Change(subject, finalizers=(*held, names.FINALIZER))]


def remove_finalizers(subject: Resource) -> list[Write]:
    held = subject.metadata.finalizers
    kept = tuple(finalizer for finalizer in held if finalizer not in names.OUR_FINALIZERS)
    return [] if kept == held else [Change(subject, finalizers=kept)]


def finalize_and_delete(subject: Resource) -> list[Write]:
    return [*remove_finalizers(subject), *([] if subject.deleting else [Delete(subject)])]


def owner_reference(owner: Installation) -> Json:
    identity = {"apiVersion": names.API_VERSION, "kind": owner.kind.name, "name": owner.name}
    return identity | {"uid": owner.metadata.uid, "controller": True, "blockOwnerDeletion": True}


def new_secret(
    owner: Installation, name: str, data: Mapping[str, bytes], immutable: bool = True, **metadata: Any
) -> Create:
    """It has no owner reference: the garbage collector must not take it before the uninstall is over."""
    fields = {"immutable": immutable, "data": encoded_data(data)}
    key = Key(owner.metadata.namespace, name)
    return Create(Secret, key, fields, {"labels": {names.INSTALLATION: owner.name}, **metadata})
