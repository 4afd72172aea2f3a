"""Resolves a Fleet's template once, into the snapshot that all its members read.

The snapshot is an immutable Secret that holds the blueprint's files and the values of the shared imports.
It also fixes the revision of each Source, so a wave gets the commit that it was approved at.
"""

from collections.abc import Collection
from dataclasses import replace

from landscaper.api import names
from landscaper.api.builtin import Secret, encoded_data
from landscaper.api.kinds.fleet import Fleet, FleetStatus
from landscaper.api.kinds.installation import BlueprintLocation, Installation, InstallationStatus, Run
from landscaper.api.kinds.source import Pin, Source
from landscaper.api.kinds.wiring import Exports, InputFields
from landscaper.api.meta.base import Key, ObjectMeta
from landscaper.base.errors import BadInput
from landscaper.engine.core import graph
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Waiting
from landscaper.engine.core.slots import imported_slots
from landscaper.engine.core.writes import Create, Write
from landscaper.engine.fleet.revisions.template import template_of
from landscaper.engine.fleet.roster import wanted_digest
from landscaper.engine.inputs.gather import gather
from landscaper.engine.inputs.snapshots import SNAPSHOT_KEY, last_snapshot, snapshot_name
from landscaper.engine.inputs.source_files import (
    are_compared,
    are_latest,
    joined_files,
    merged_files,
    read_by,
)
from landscaper.engine.inputs.sources import (
    available_pins,
    commit_of,
    missing_revision,
    require_latest_blueprint,
    require_spec_of_commit,
    sources_changed_since,
)
from landscaper.engine.inputs.stored_files import is_complete, needing
from landscaper.engine.installation.settled import is_settled, require_settled_upstream, waiting_for


def as_installation(fleet: Fleet) -> Installation:
    """Returns what all members share as an Installation, the form that the rest of the engine reads."""
    template, status = fleet.spec.template, fleet.status
    shared = template_of(fleet.spec).shared
    spec = template.replace(
        imports=shared.imports,
        depends_on=shared.depends_on,
        values={},
        exports=Exports(),
        import_data_mappings={},
        export_data_mappings={},
        # Only the files of the parts are shared. Each member has their definitions in its own spec.
        parts=None if template.parts is None else {},
        publish={},
        target=None,
    )
    if template_of(fleet.spec).has_own_blueprint:
        spec = spec.replace(blueprint=BlueprintLocation(), parts={})
    run = Run(number=0, inputs=status.inputs, snapshot=status.snapshot, generation=0)
    run = run.replace(origin=status.origin, blueprint=status.blueprint)
    return Installation.model_construct(
        metadata=ObjectMeta(name=f"fleet/{fleet.name}", namespace=fleet.key.namespace),
        spec=spec,
        status=InstallationStatus(run=run if status.snapshot else None, sources=status.sources),
    )


def shared_snapshot(
    view: View, fleet: Fleet, members: Collection[Installation]
) -> tuple[FleetStatus, list[Write]]:
    """Returns the status that names the current snapshot, and the write that creates it if needed.

    It raises Waiting or BadInput if the template's inputs are not ready or not valid.
    """
    template, namespace = as_installation(fleet), fleet.key.namespace
    try:
        inputs = gather(view, template)
    except (Waiting, BadInput):
        require_settled_inputs(view, template)
        raise
    status = _with_files(view, fleet, template, members).replace(
        origin=inputs.blueprint_origin, blueprint=inputs.blueprint_files, blocked_revision=""
    )
    wanted_for = wanted_digest(view, fleet) if view.has(Source, "in", namespace) else ""
    has_same_inputs = inputs.content == status.inputs
    stored = status.snapshot and is_complete(view, Key(namespace, status.snapshot))
    failed = status.rollback.files if status.rollback else ()
    followed = ((), failed) if failed else (status.sources, status.files)
    has_same_files = not sources_changed_since(view, template, status.snapshot, *followed)
    keeps_revision = stored and has_same_inputs and has_same_files
    if not keeps_revision:
        require_latest_blueprint(view, namespace, inputs.blueprint_files)
        require_spec_of_commit(view, fleet)
        _require_first_commit(view, fleet)
        require_settled_inputs(view, template)
    elif not are_compared(view, namespace, status.files):
        return status, []
    # New members and values may name files that nobody has read so far, and must not find old ones.
    elif status.pinned_for in ("", wanted_for) or _pins(view, template) == available_pins(view, template):
        return status.replace(pinned_for=wanted_for), []
    pins = available_pins(view, template)
    if inputs.holds_secrets:
        inputs = replace(inputs, salt=inputs.salt.or_new())
    # Each member has the input fields in its own spec.
    shared, writes = replace(inputs, spec=InputFields()).with_stored_files(view, fleet.key, names.FLEET)
    content = shared.to_snapshot(run=0, sources=pins).encoded()
    key = Key(namespace, snapshot_name(f"{fleet.name}-fleet", content))
    fields = {"immutable": True, "data": encoded_data({SNAPSHOT_KEY: content})}
    creation = Create(Secret, key, fields, {"labels": {names.FLEET: fleet.name}} | needing(shared.folder))
    writes += [] if view.get(Secret, key) else [creation]
    read = status.files if keeps_revision else [files for own in members for files in read_by(own).files]
    # Files that are unchanged keep their digest, so that a comparison needs no earlier revision.
    read = [
        files.replace(pin=pins[files.name]) if are_latest(view, namespace, [files]) else files
        for files in read
        if files.name in pins
    ]
    return status.replace(
        snapshot=key.name,
        inputs=inputs.content,
        inputs_snapshot=(status.inputs_snapshot or status.snapshot) if stored and has_same_inputs else "",
        files_snapshot=(status.files_snapshot or status.snapshot) if keeps_revision else "",
        pinned_for=wanted_for,
        commit=commit_of(view, fleet, status.sources) if keeps_revision else status.commit,
        files=merged_files(read, pins),
    ), writes


def _require_first_commit(view: View, fleet: Fleet) -> None:
    """A revision from before the first fetch of the parts' Source could deploy nothing."""
    name, namespace = (
        fleet.spec.template.source.name if fleet.spec.template.source else "",
        fleet.key.namespace,
    )
    source = view.get(Source, Key(namespace, name)) if name and not fleet.spec.preview_source else None
    if source and not source.status.pin:
        raise missing_revision(view, namespace, source.name, for_items=False)


def _with_files(
    view: View, fleet: Fleet, template: Installation, members: Collection[Installation]
) -> FleetStatus:
    """Returns the status with what the members read, at the revisions of the Fleet's snapshot."""
    status = fleet.status
    parts = [read_by(member) for member in members if member.status.sources]
    read = joined_files(parts, _pins(view, template) if parts else {})
    known = {(files.pin, files.paths): files for files in status.files if files.digest}
    listed = tuple(known.get((files.pin, files.paths), files) for files in read.files)
    return status.replace(sources=read.sources, files=listed)


def _pins(view: View, template: Installation) -> dict[str, Pin]:
    snapshot = last_snapshot(view, template)
    return snapshot.sources if snapshot else {}


def require_settled_inputs(view: View, template: Installation) -> None:
    exporters = [each for slot in imported_slots(template) for each in graph.exporters(view, slot, template)]
    named = (graph.sibling(view, name, template) for name in template.spec.depends_on)
    for predecessor in filter(None, (*exporters, *named)):
        if not view.memoized(is_settled, predecessor.key):
            raise waiting_for(view, template, predecessor.key)
        require_settled_upstream(view, predecessor, template)
