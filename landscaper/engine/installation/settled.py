"""Makes a run wait until everything upstream has settled, so that it never sees half-updated inputs.

An Installation is settled if it has succeeded on its current inputs, has finished a rollback, or is suspended
or pinned after a success.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from landscaper.api import names
from landscaper.api.kinds.data import DataObject
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import BlockedImport, ImportProblem, Reason
from landscaper.api.meta.status import FAILED_PHASES, Phase
from landscaper.base.digests import digest
from landscaper.engine.core import graph
from landscaper.engine.core.controls import is_current
from landscaper.engine.core.facets import is_observed, spec_facet
from landscaper.engine.core.graph import holds_upstream
from landscaper.engine.core.graph_rules import require_no_cycle
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Waiting
from landscaper.engine.core.slots import slot_for
from landscaper.engine.inputs.rotation import secret_exporters
from landscaper.engine.installation.publication import exports_intact
from landscaper.engine.installation.revisions import runs_latest_inputs
from landscaper.engine.parts.wiring import wiring_of


def require_settled_upstream(
    view: View, installation: Installation, importer: Installation | None = None
) -> None:
    """Raises Waiting unless all direct and indirect predecessors have settled.

    The nearest are checked first, so the message names a neighbour and changes further up cause no requeue.
    The error is for the `importer`, if another one waits through the Installation.
    """
    nearest = _awaited(view, installation.key)
    if all(view.memoized(is_settled, each) for each in nearest) and (
        not nearest or holds_upstream(view, installation.key, _awaited, is_settled)
    ):
        return
    for predecessor in graph.reachable(installation.key, partial(_awaited, view)):
        if not view.memoized(is_settled, predecessor):
            require_no_cycle(view, installation)
            raise waiting_for(view, importer or installation, predecessor)


def waiting_for(view: View, importer: Installation, predecessor: Key) -> Waiting:
    detail = f"waiting for {_described(view, predecessor, importer.key.namespace)}"
    error = Waiting(Reason.WAITING_FOR_PREDECESSOR, detail, waiting_for=predecessor.name)
    if (known := view.get(Installation, predecessor)) and known.status.phase in FAILED_PHASES:
        error.blocked_imports = tuple(_foreign_imports_behind(view, importer, predecessor))
    return error


def _foreign_imports_behind(view: View, importer: Installation, failed: Key) -> Iterator[BlockedImport]:
    """Whoever sees only the importer's namespace cannot follow these imports to the failure."""
    for wanted in wiring_of(importer.spec).imports.data:
        slot = slot_for(importer, DataObject, wanted.data_ref, wanted.namespace)
        if slot.key.namespace == importer.key.namespace:
            continue
        exporters = [exporter.key for exporter in graph.exporters(view, slot, importer)]
        upstream = (graph.reachable(key, partial(_awaited, view)) for key in exporters)
        if failed in chain(exporters, *upstream):
            yield BlockedImport(name=wanted.name, problem=ImportProblem.UPSTREAM_FAILED.value)


def _awaited(view: View, key: Key) -> Sequence[Key]:
    pinned = (known := view.get_facet(spec_facet, key)) and known.spec.revision
    return view.memoized(secret_exporters if pinned else graph.predecessors, key)


def is_settled(view: View, key: Key) -> bool:
    """Whether the Installation's exports will stay the same until something upstream or outside changes."""
    installation = view.get(Installation, key)
    if not installation or not (run := installation.status.run) or not run.parts:
        return False
    status = installation.status
    if installation.deleting:
        return status.phase in (Phase.SUCCEEDED, Phase.INIT_DELETE)
    if installation.spec.suspend or installation.flag(names.PAUSED):
        return True
    return is_up_to_date(view, installation)


def has_succeeded(view: View, key: Key) -> bool:
    """Whether the Installation has succeeded on its current inputs.

    Unlike in `is_settled`, being suspended or rolled back is not enough.
    """
    installation = view.get(Installation, key)
    if not installation or installation.deleting or installation.status.phase != Phase.SUCCEEDED:
        return False
    return is_up_to_date(view, installation) and not will_prune(view, installation)


def will_prune(view: View, root: Installation) -> bool:
    """Whether a root has yet to prune, and does not wait for another root that needs a person first."""
    if root.parent or root.spec.suspend or not root.status.pending_prune:
        return False
    name = root.status.prune_waits_for
    other = view.get(Installation, Key(root.key.namespace, name)) if name else None
    if not other or other.deleting or other.status.observed_generation != other.metadata.generation:
        return True
    status = other.status
    blocked = status.phase == Phase.INIT and status.reason != Reason.WAITING_FOR_PREDECESSOR
    return not (blocked or status.phase == Phase.FAILED or other.spec.suspend or other.flag(names.PAUSED))


def is_up_to_date(view: View, installation: Installation) -> bool:
    """Whether the Installation has succeeded on its current inputs, or has been rolled back from them."""
    status = installation.status
    if not (run := status.run):
        return False
    ended = status.phase == Phase.SUCCEEDED or (status.rollback and status.reason == Reason.ROLLED_BACK)
    if not is_observed(installation) or not ended or not runs_latest_inputs(view, installation):
        return False
    return parts_digest(view, installation) == run.parts and exports_intact(view, installation)


def parts_digest(view: View, installation: Installation) -> str:
    """Returns a digest that changes whenever an item or child does anything that may affect the exports."""
    wanted = installation.status.run.items if installation.status.run else {}
    jobs = [
        (item.name, item.status.job_id, item.status.job_open, item.status.phase, item.status.job_wanted)
        for item in view.owned(DeployItem, installation)
        if item.name in wanted
    ]
    # Only items that have replaced their exports add to the digest, so that stored digests stay valid.
    updates = [
        (item.name, item.status.export_updates)
        for item in view.owned(DeployItem, installation)
        if item.status.export_updates and item.name in wanted
    ]
    children = [
        (child.name, view.memoized(is_settled, child.key), child.status.run and child.status.run.exports)
        for child in view.owned(Installation, installation)
        if is_current(child, installation)
    ]
    return digest([jobs, children, *updates], 16)


def _described(view: View, key: Key, namespace: str) -> str:
    predecessor = view.get(Installation, key)
    if not predecessor:
        return key.name
    path = graph.path_from(namespace, predecessor)
    if predecessor.spec.suspend:
        return f"{path}, which is suspended"
    return path + (", which has failed" if predecessor.status.phase in FAILED_PHASES else "")
