"""Resolves a Fleet's template once, into the snapshot that all its members read.

The snapshot is an immutable Secret that holds the blueprint's files and the values of the shared imports.
"""

from collections.abc import Iterable
from dataclasses import replace

from landscaper.api import names
from landscaper.api.builtin import Secret, encoded_data
from landscaper.api.kinds.fleet import Fleet, FleetStatus
from landscaper.api.kinds.installation import Installation, InstallationStatus, Run
from landscaper.api.kinds.wiring import Exports, InputFields
from landscaper.api.meta.base import Key, ObjectMeta
from landscaper.api.meta.causes import Reason
from landscaper.base.errors import BadInput
from landscaper.engine.core import graph
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Waiting
from landscaper.engine.core.slots import imported_slots
from landscaper.engine.core.writes import Create, Write
from landscaper.engine.inputs.gather import gather
from landscaper.engine.inputs.snapshots import SNAPSHOT_KEY, snapshot_name
from landscaper.engine.inputs.sources import available_pins, sources_changed_since
from landscaper.engine.installation.settled import is_settled, require_settled_upstream
from landscaper.engine.module.catalog import CLUSTER


def as_installation(fleet: Fleet) -> Installation:
    """Returns what all members share as an Installation, the form that the rest of the engine reads."""
    template, status = fleet.spec.template, fleet.status
    shared = tuple(
        each for each in template.imports.targets if not (fleet.spec.targets and each.name == CLUSTER)
    )
    spec = template.replace(
        imports=template.imports.replace(targets=shared),
        values={},
        exports=Exports(),
        import_data_mappings={},
        export_data_mappings={},
    )
    run = Run(number=0, inputs=status.inputs, snapshot=status.snapshot, generation=0, origin=status.origin)
    return Installation.model_construct(
        metadata=ObjectMeta(name=f"fleet/{fleet.name}", namespace=fleet.key.namespace),
        spec=spec,
        status=InstallationStatus(run=run if status.snapshot else None),
    )


def shared_snapshot(
    view: View, fleet: Fleet, members: Iterable[Installation]
) -> tuple[FleetStatus, list[Write]]:
    """Returns the status that names the current snapshot, and the write that creates it if needed.

    It raises Waiting or BadInput if the template's inputs are not ready or not valid.
    """
    template, status, namespace = as_installation(fleet), fleet.status, fleet.key.namespace
    sources = tuple(sorted({name for each in members for name in each.status.sources}))
    try:
        inputs = gather(view, template)
    except (Waiting, BadInput):
        _require_settled_upstream(view, template)
        raise
    status = status.replace(sources=sources, origin=inputs.blueprint_origin, blocked_revision="")
    stored = status.snapshot and view.get(Secret, Key(namespace, status.snapshot))
    if (
        stored
        and inputs.content == status.inputs
        and not sources_changed_since(view, template, status.snapshot, sources)
    ):
        return status, []
    _require_settled_upstream(view, template)
    if inputs.holds_secrets:
        inputs = replace(inputs, salt=inputs.salt.or_new())
    # Each member has the input fields in its own spec.
    shared = replace(inputs, spec=InputFields())
    content = shared.to_snapshot(run=0, sources=available_pins(view, template)).encoded()
    key = Key(namespace, snapshot_name(f"{fleet.name}-fleet", content))
    fields = {"immutable": True, "data": encoded_data({SNAPSHOT_KEY: content})}
    creation = Create(Secret, key, fields, {"labels": {names.FLEET: fleet.name}})
    writes: list[Write] = [] if view.get(Secret, key) else [creation]
    return status.replace(snapshot=key.name, inputs=inputs.content), writes


def _require_settled_upstream(view: View, template: Installation) -> None:
    exporters = [each for slot in imported_slots(template) for each in graph.exporters(view, slot, template)]
    named = (graph.sibling(view, name, template) for name in template.spec.depends_on)
    for predecessor in filter(None, (*exporters, *named)):
        if not view.memoized(is_settled, predecessor.key):
            raise Waiting(
                Reason.WAITING_FOR_PREDECESSOR,
                f"waiting for {predecessor.path}",
                waiting_for=predecessor.name,
            )
        require_settled_upstream(view, predecessor)
