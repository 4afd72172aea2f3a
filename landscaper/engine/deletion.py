"""Deletion runs backwards, and from stored state only: no blueprint is read and no import resolved."""

from datetime import datetime

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.deployitem import DeployItem
from landscaper.api.installation import Installation
from landscaper.api.status import Phase
from landscaper.engine import graph
from landscaper.engine.controls import Controls, is_current, is_doomed
from landscaper.engine.landscape import View, controls_facet
from landscaper.engine.outcomes import in_progress, outcome_of, report, summary
from landscaper.engine.publishing import published
from landscaper.engine.removal import remove_children, remove_items
from landscaper.engine.writes import Decision, Delete, discard, release

_UNINSTALLING = (Phase.DELETING, Phase.DELETE_FAILED)
_NAMES_SHOWN = 10


def delete(view: View, controls: Controls, now: datetime) -> Decision:
    installation = controls.lineage[0]
    if names.FINALIZER not in installation.metadata.finalizers:
        return Decision()
    if not _is_meant_to_go(view, controls):
        return _let_parent_recreate(view, controls)
    if holders := _holders(view, controls):
        more = f" and {len(holders) - _NAMES_SHOWN} more" if len(holders) > _NAMES_SHOWN else ""
        message = (
            f"deletion waits for what imports from it or depends on it: {', '.join(holders[:_NAMES_SHOWN])}"
            f"{more}. Delete them, or annotate it with {names.DELETE_IGNORE_SUCCESSORS}=true"
        )
        outcome = outcome_of(installation, Phase.INIT_DELETE, "WaitingForImporters", message)
        return Decision(report(installation, outcome, now))
    items, children = view.owned(DeployItem, installation), view.owned(Installation, installation)
    if not items and not children:
        exports = [Delete(stored) for stored in published(view, installation)]
        secrets = [write for secret in view.owned(Secret, installation) for write in discard(secret)]
        return Decision([*exports, *secrets, *release(installation)])
    if installation.status.phase not in _UNINSTALLING:
        # Children take this phase as their permission to go.
        return Decision(report(installation, in_progress(installation), now))
    decision = Decision()
    unfinished = remove_children(controls, children, decision) + remove_items(
        view, controls, items, now, decision
    )
    decision.writes += report(installation, summary(installation, unfinished), now)
    return decision


def _is_meant_to_go(view: View, controls: Controls) -> bool:
    if controls.orphaned:
        return view.outline(controls_facet, controls.root) is None
    for each, parent in zip(controls.lineage, controls.lineage[1:], strict=False):
        if each.flag(names.DROPPED):
            return True
        if not parent.deleting or parent.status.phase not in _UNINSTALLING:
            return False
    return True


def _let_parent_recreate(view: View, controls: Controls) -> Decision:
    """A child that is deleted while wanted goes without an uninstall. Its successor finds the inventories."""
    child, *ancestors = controls.lineage
    undecided = ancestors and (ancestors[0].deleting or not is_current(child, ancestors[0]))
    if undecided or is_doomed(view, controls, child.metadata.uid):
        return Decision()
    return Decision(release(child))


def _holders(view: View, controls: Controls) -> list[str]:
    installation, *ancestors = controls.lineage
    if installation.flag(names.DELETE_IGNORE_SUCCESSORS) or installation.status.phase in _UNINSTALLING:
        return []
    holders = graph.successors(view, installation)
    if ancestors and not ancestors[0].deleting:
        # Siblings that stay have moved on to another exporter.
        holders = [each for each in holders if not is_current(each, ancestors[0])]
    if holders and all(each.deleting for each in holders):
        # In a cycle no order is right, and waiting would never end.
        holders = [each for each in holders if not _leads_back(view, each, installation)]
    return sorted(each.path for each in holders)


def _leads_back(view: View, successor: Installation, installation: Installation) -> bool:
    return any(each.key == installation.key for each in graph.downstream(view, successor))
