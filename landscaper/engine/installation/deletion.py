"""Deletes an Installation, in the reverse of the order in which it was deployed.

A deletion waits for the successors, runs the preDelete hooks, uninstalls the items and children, and then
removes the exports, the Secrets and the finalizer. It works from stored state only: it reads no blueprint and
resolves no import.
"""

from dataclasses import replace
from datetime import datetime

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.engine.core import graph
from landscaper.engine.core.controls import Controls, is_current, is_terminating
from landscaper.engine.core.landscape import View, controls_facet, is_uninstalling, may_run_hooks
from landscaper.engine.core.outcomes import Outcome, in_progress, outcome_of, report, summarize
from landscaper.engine.core.writes import Decision, Delete, finalize_and_delete, remove_finalizers
from landscaper.engine.inputs.snapshots import last_snapshot
from landscaper.engine.inputs.upgrades import installed_of, preserve_installed
from landscaper.engine.installation.hooks import Hooks
from landscaper.engine.installation.items import Items
from landscaper.engine.installation.publication import published
from landscaper.engine.installation.removal import remove_children, remove_items
from landscaper.formats.errors import listed_briefly


def delete(view: View, controls: Controls, now: datetime) -> Decision:
    installation = controls.lineage[0]
    if names.FINALIZER not in installation.metadata.finalizers:
        return Decision()
    if not _should_uninstall(view, controls):
        return _let_parent_recreate(view, controls)
    if blockers := _blockers(view, controls):
        message = (
            f"deletion waits for what imports from it or depends on it: {listed_briefly(blockers)}. "
            f"Delete them, or annotate it with {names.DELETE_IGNORE_SUCCESSORS}=true"
        )
        outcome = outcome_of(installation, Phase.INIT_DELETE, Reason.WAITING_FOR_IMPORTERS, message)
        return Decision(report(installation, outcome, now))
    if hook_decision := _run_hooks(view, controls, now):
        return hook_decision
    items, children = view.owned(DeployItem, installation), view.owned(Installation, installation)
    if not items and not children:
        exports = [Delete(stored) for stored in published(view, installation)]
        secrets = [
            write for secret in view.owned(Secret, installation) for write in finalize_and_delete(secret)
        ]
        return Decision([*exports, *secrets, *remove_finalizers(installation)])
    if not is_uninstalling(installation):
        return Decision(report(installation, in_progress(installation), now))
    decision = Decision()
    unfinished = remove_children(controls, children, decision) + remove_items(
        view, controls, items, now, decision
    )
    decision.writes += report(installation, summarize(installation, unfinished), now)
    return decision


def _run_hooks(view: View, controls: Controls, now: datetime) -> Decision | None:
    """Advances the preDelete hooks. Returns None once they have finished, or if they are skipped.

    They are skipped if the Installation has never succeeded, as they would fail and block the deletion.
    """
    installation, root_run = controls.lineage[0], controls.lineage[-1].status.run
    if is_uninstalling(installation) or not may_run_hooks(installation):
        return None
    skipped = controls.flag(names.DELETE_WITHOUT_UNINSTALL) or controls.flag(names.DELETE_WITHOUT_HOOKS)
    rolling_back = root_run and root_run.restores and not controls.root_deleting
    if skipped or rolling_back or not installed_of(view, installation).snapshot:
        return None
    if not (snapshot := last_snapshot(view, installation)):
        return None  # A namespace deletion has removed the snapshot, and allows no new item anyway.
    decision = Decision()
    hooks = Hooks(Items(view, controls, snapshot, now, decision))
    if writes := hooks.record_successes():
        return Decision(writes)
    if not (unfinished := hooks.run("preDelete")):
        return None
    outcome = replace(summarize(installation, unfinished), phase=Phase.INIT_DELETE)
    if any(each.failed for each in unfinished):
        namespace, root = controls.root
        advice = (
            f"To try again, run: landscaper reconcile {root}\nTo go on without it: "
            f"kubectl -n {namespace} annotate installation {root} {names.DELETE_WITHOUT_HOOKS}=true"
        )
        cause = outcome.with_reason(Reason.DELETE_HOOK_FAILED).cause.with_next_action(advice)
        outcome = Outcome(Phase.DELETE_FAILED, cause)
    decision.writes += report(installation, outcome, now)
    return decision


def _should_uninstall(view: View, controls: Controls) -> bool:
    """Whether the deletion is intended: it is a root, its parent dropped it, or its ancestors are going."""
    if controls.orphaned:
        return view.get_facet(controls_facet, controls.root) is None
    for each, parent in zip(controls.lineage, controls.lineage[1:], strict=False):
        if each.flag(names.DROPPED):
            return True
        if not parent.deleting or not is_uninstalling(parent):
            return False
    return True


def _let_parent_recreate(view: View, controls: Controls) -> Decision:
    """Lets a child go without an uninstall, because it was deleted while its parent still needs it.

    The parent creates it again, and the new child finds the inventories of the old one.
    """
    child, *ancestors = controls.lineage
    undecided = ancestors and (ancestors[0].deleting or not is_current(child, ancestors[0]))
    if undecided or is_terminating(view, controls, child.metadata.uid):
        return Decision()
    return Decision(preserve_installed(view, child) + remove_finalizers(child))


def _blockers(view: View, controls: Controls) -> list[str]:
    """Returns the paths of the successors that must be deleted first."""
    installation, *ancestors = controls.lineage
    if installation.flag(names.DELETE_IGNORE_SUCCESSORS) or is_uninstalling(installation):
        return []
    blockers = graph.successors(view, installation)
    if ancestors and not ancestors[0].deleting:
        # The parent has dropped this child. The siblings that it keeps use another exporter by now.
        blockers = [each for each in blockers if not is_current(each, ancestors[0])]
    if blockers and all(each.deleting for each in blockers):
        # Installations in a cycle would wait for each other forever.
        blockers = [each for each in blockers if not _leads_back(view, each, installation)]
    return sorted(each.path for each in blockers)


def _leads_back(view: View, successor: Installation, installation: Installation) -> bool:
    return any(each.key == installation.key for each in graph.downstream(view, successor))
