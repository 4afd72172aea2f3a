"""Finds the revision of a Source that an Installation uses.

A pin names one exact revision. A root uses the latest pin of each Source, and a child uses the pins in its
parent's snapshot.
"""

from collections.abc import Iterator
from contextlib import suppress

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Pin, Source, SourceFolder
from landscaper.api.meta.base import Key, Resource
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, located, suggestion
from landscaper.engine.core.landscape import View, is_observed
from landscaper.engine.core.outcomes import Waiting
from landscaper.engine.core.ownership import applier_of
from landscaper.engine.core.requests import ReadSource
from landscaper.engine.inputs.snapshots import fetched_before, parent_snapshot, stored_snapshot
from landscaper.formats.folders import Folder


def available_pins(view: View, installation: Installation) -> dict[str, Pin]:
    if parent := parent_snapshot(view, installation):
        return parent.sources
    sources = view.find(Source, "in", installation.key.namespace)
    return {source.name: source.status.pin for source in sources if source.status.pin and is_observed(source)}


def _pin_of(view: View, installation: Installation, name: str) -> Pin | None:
    if parent := parent_snapshot(view, installation):
        return parent.sources.get(name)
    source = view.get(Source, Key(installation.key.namespace, name))
    if source and not is_observed(source):
        raise Waiting(Reason.WAITING_FOR_SOURCE, f'waiting for the Source "{name}"')
    return source.status.pin if source else None


def missing_revision(view: View, namespace: str, name: str, for_items: bool = True) -> Waiting:
    """Returns the error to raise for a Source that has no revision.

    With `for_items`, the error carries the Source's name, which is then recorded in `status.sources`.
    """
    noted = name if for_items else ""
    if not (source := view.get(Source, Key(namespace, name))):
        hint = suggestion(name, (each.name for each in view.find(Source, "in", namespace)))
        return Waiting(Reason.WAITING_FOR_SOURCE, f'the Source "{name}" does not exist{hint}', source=noted)
    if source.status.phase == Phase.FAILED and is_observed(source):
        return Waiting(Reason.SOURCE_FAILED, f'Source "{name}": {source.status.message}', Phase.FAILED, noted)
    return Waiting(Reason.WAITING_FOR_SOURCE, f'waiting for the Source "{name}"', source=noted)


def sources_changed(view: View, installation: Installation) -> bool:
    """Whether a Source that the last run used has moved to another revision.

    Only rendering shows which Sources are used, so they cannot be part of the inputs' digest.
    """
    run, used = installation.status.run, installation.status.sources
    return (
        run is not None and not run.restores and sources_changed_since(view, installation, run.snapshot, used)
    )


def sources_changed_since(
    view: View, installation: Installation, snapshot_name: str, used: tuple[str, ...]
) -> bool:
    snapshot = stored_snapshot(view, installation, snapshot_name) if used else None
    return snapshot is not None and any(
        _pin_of(view, installation, name) != snapshot.sources.get(name) for name in used
    )


def blueprint_from_source(view: View, installation: Installation, given: SourceFolder) -> tuple[Folder, str]:
    """Returns the blueprint's files and their origin, which is a digest of the URL, revision and path."""
    if not (pin := _pin_of(view, installation, given.name)):
        raise missing_revision(view, installation.key.namespace, given.name, for_items=False)
    origin = digest([pin.url, pin.revision, given.path, *pin.selection], 16)
    if snapshot := fetched_before(view, installation, lambda known: known.startswith(origin)):
        return snapshot.folder, origin
    with located(f'Source "{given.name}" at {pin.revision.removeprefix("sha256:")[:12]}'):
        return view.request(ReadSource(installation.key.namespace, pin, given.path, installation.key)), origin


def blueprint_revision(view: View, installation: Installation) -> str:
    with suppress(Waiting, BadInput):
        if (given := installation.spec.blueprint.source) and (pin := _pin_of(view, installation, given.name)):
            return pin.revision
    return ""


def source_failure(view: View, root: Installation) -> str | None:
    """Returns a message about a failed Source that the root's tree uses, if there is one."""
    own = root.spec.blueprint.source
    for name in (*([own.name] if own else []), *root.status.sources):
        source = view.get(Source, Key(root.key.namespace, name))
        if source and source.status.phase == Phase.FAILED:
            return f'it stays on the last revision of the Source "{name}": {source.status.message}'
    return None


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
