"""Finds the commit and the approvers that a revision records."""

from collections.abc import Iterator
from datetime import datetime

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.history import Approved
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Pin, Source
from landscaper.api.meta.base import Key, Resource
from landscaper.api.meta.status import Approval
from landscaper.engine.core.landscape import View
from landscaper.formats.errors import shortened

_APPROVALS_KEPT = 10
_APPROVERS_KEPT = 100


def applier_of(resource: Resource) -> Key | None:
    """Returns the key of the DeployItem that has applied the object, such as that of the root `bootstrap`."""
    namespace, slash, name = resource.metadata.annotations.get(names.ITEM, "").partition("/")
    return Key(namespace, name) if slash else None


def commit_of(view: View, resource: Resource, sources: tuple[str, ...] = ()) -> str:
    """Returns the revision of the Source that the object, or else its blueprint or its items, come from."""
    if commit := resource.metadata.annotations.get(names.FLEET_COMMIT):
        return commit
    item = view.get(DeployItem, applier) if (applier := applier_of(resource)) else None
    applied = item.spec.source.pin if item and item.spec.source else None
    for pin in _own_pins(view, resource, sources):
        # A run on a new commit's files may start before the item that applies the object has that commit.
        if not applied or pin.replace(revision=applied.revision) == applied:
            return pin.revision
    return applied.revision if applied else ""


def _own_pins(view: View, resource: Resource, sources: tuple[str, ...]) -> Iterator[Pin]:
    if isinstance(resource, Installation | Fleet):
        own = (resource.spec.template if isinstance(resource, Fleet) else resource.spec).blueprint.source
        for name in (own.name, *sources) if own else sources:
            if (source := view.get(Source, Key(resource.key.namespace, name))) and source.status.pin:
                yield source.status.pin


def with_approval(
    known: tuple[Approved, ...], resource: Resource, asked: Approval | None, now: datetime
) -> tuple[Approved, ...]:
    """Adds what was asked to the known approvals, if the object's annotations approve it."""
    annotations = resource.metadata.annotations
    if not asked or annotations.get(names.APPROVE) != asked.id or (known and known[-1].id == asked.id):
        return known
    approved_id, _, user = annotations.get(names.APPROVED_BY, "").partition(" ")
    by = user if approved_id == asked.id else ""
    new = Approved(id=asked.id, summary=shortened(asked.summary, 200), by=shortened(by, 200), time=now)
    return joined(known, (new,))


def joined(first: tuple[Approved, ...], second: tuple[Approved, ...]) -> tuple[Approved, ...]:
    """Keeps the latest approvals, and of the older ones the last of each approver."""
    both = (*first, *second)
    last_of = {each.by: each for each in both}
    older = (each for each in both[:-_APPROVALS_KEPT] if last_of[each.by] is each)
    return (*older, *both[-_APPROVALS_KEPT:])[-_APPROVERS_KEPT:]
