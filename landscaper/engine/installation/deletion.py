"""Deletes an Installation, in the reverse of the order in which it was deployed.

A deletion waits for approval if its policy asks for one, and for the successors. It then runs the preDelete
hooks, uninstalls or orphans the items and children, and removes the exports, the Secrets and the finalizer.
It works from stored state only: it reads no blueprint and resolves no import.
"""

from dataclasses import replace
from datetime import datetime

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.advice import annotating, command
from landscaper.base.errors import listed_briefly
from landscaper.engine.core import graph
from landscaper.engine.core.controls import Controls, is_current, is_terminating
from landscaper.engine.core.facets import controls_facet, is_uninstalling, may_run_hooks
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Outcome, in_progress, outcome_of, report, summarize
from landscaper.engine.core.requests import IsTerminating
from landscaper.engine.core.settings import Settings
from landscaper.engine.core.writes import Change, Decision, Delete, finalize_and_delete, remove_finalizers
from landscaper.engine.inputs.snapshots import last_snapshot
from landscaper.engine.inputs.stored_files import is_needed
from landscaper.engine.inputs.template_state import state_key
from landscaper.engine.inputs.upgrades import installed_of, preserve_installed, record_all_names
from landscaper.engine.installation.deletion_policy import await_approval, lacks_approval, policy_of
from landscaper.engine.installation.handover import delay_uninstall
from landscaper.engine.installation.parts.hooks import Hooks
from landscaper.engine.installation.parts.items import Items
from landscaper.engine.installation.parts.moves import has_handed_over
from landscaper.engine.installation.parts.removal import orphan_items, remove_children, remove_items
from landscaper.engine.installation.publication import published
from landscaper.engine.installation.restore import is_restored, save_for_successor

_FOREGROUND = "foregroundDeletion"


def delete(view: View, controls: Controls, settings: Settings, now: datetime) -> Decision:
    installation = controls.lineage[0]
    if names.FINALIZER not in installation.metadata.finalizers and not _waits_for_dependents(installation):
        return Decision()
    if not _should_uninstall(view, controls):
        return _let_parent_recreate(view, controls)
    if names.FINALIZER not in installation.metadata.finalizers:
        return Decision()
    # The policy is for a root that is deleted, and not for a part that an update drops.
    by_policy = controls.root_deleting and not controls.orphaned
    restored = controls.lineage[-1].deleting and is_restored(view, controls.lineage[-1])
    if by_policy and not restored and lacks_approval(view, controls.lineage[-1], settings):
        controls = replace(controls, guards_data=True)
    if controls.guards_data and not installation.parent and not is_uninstalling(installation):
        writes = await_approval(view, installation, [installation], settings, now)
        if writes is not None:
            return Decision(writes)
    orphans = restored or (
        by_policy
        and policy_of(view, controls.lineage[-1], settings) == "orphan"
        and not controls.flag(names.DELETE_WITHOUT_UNINSTALL)
    )
    if not restored and (blockers := _blockers(view, controls)):
        message = (
            f"deletion waits for what imports from it or depends on it: {listed_briefly(blockers)}. "
            f"Delete them, or annotate it with {names.DELETE_IGNORE_SUCCESSORS}=true"
        )
        outcome = outcome_of(installation, Phase.INIT_DELETE, Reason.WAITING_FOR_IMPORTERS, message)
        return Decision(report(installation, outcome, now))
    if settings.waits_for_other_roots and not orphans and (delayed := delay_uninstall(view, installation)):
        return Decision(report(installation, delayed, now))
    if orphans and (writes := record_all_names(view, installation)):
        return Decision(writes)
    if not orphans and (hook_decision := _run_hooks(view, controls, now)):
        return hook_decision
    items, children = view.owned(DeployItem, installation), view.owned(Installation, installation)
    if not items and not children and restored and not installation.parent:
        return _make_way(view, installation)
    if not items and not children:
        return _finish(view, controls, keeps_state=orphans)
    if not is_uninstalling(installation):
        return Decision(report(installation, in_progress(installation), now))
    decision = Decision()
    unfinished = remove_children(controls, children, decision)
    unfinished += (orphan_items if orphans else remove_items)(view, controls, items, now, decision)
    decision.writes += report(installation, summarize(installation, unfinished), now)
    return decision


def _finish(view: View, controls: Controls, keeps_state: bool) -> Decision:
    """Removes the exports, the Secrets and the finalizer of an Installation that has no parts left."""
    installation = controls.lineage[0]
    secrets, writes = view.owned(Secret, installation), []
    # A namespace that is being deleted takes no new Secret, and keeps none.
    if keeps_state and not view.request(IsTerminating(controls.root, "", namespace_only=True)):
        writes = preserve_installed(view, installation)
        secrets = [secret for secret in secrets if secret.key != state_key(installation)]
    if len(controls.lineage) > 1 and (left := _read_by_moved_items(view, secrets)):
        return Decision([Change(secret, labels={names.INSTALLATION: installation.parent}) for secret in left])
    writes += [Delete(stored) for stored in published(view, installation)]
    writes += [write for secret in secrets for write in finalize_and_delete(secret)]
    return Decision([*writes, *remove_finalizers(installation)])


def _read_by_moved_items(view: View, secrets: list[Secret]) -> list[Secret]:
    """Returns the Secrets that the parent must keep from now on, each after those that it refers to."""
    read = [secret for secret in secrets if view.has(DeployItem, "needs", *secret.key)]
    going = {secret.name for secret in secrets} - {secret.name for secret in read}
    stored = (
        secret
        for secret in secrets
        if any(user.name not in going for user in view.find(Secret, "needs", *secret.key))
    )
    return [*stored, *read]


def _make_way(view: View, root: Installation) -> Decision:
    """Lets a root go that is about to be created again. Its exports and snapshots stay."""
    of_items = [secret for secret in view.owned(Secret, root) if secret.metadata.finalizers]
    writes = [
        write
        for secret in of_items
        for write in (remove_finalizers if is_needed(view, secret) else finalize_and_delete)(secret)
    ]
    return Decision([*save_for_successor(view, root), *writes, *remove_finalizers(root)])


def _run_hooks(view: View, controls: Controls, now: datetime) -> Decision | None:
    """Advances the preDelete hooks. Returns None once they have finished, or if they are skipped.

    They are skipped if the Installation has never succeeded, as they would fail and block the deletion.
    """
    installation, root_run = controls.lineage[0], controls.lineage[-1].status.run
    if is_uninstalling(installation) or not may_run_hooks(installation):
        return None
    skipped = controls.flag(names.DELETE_WITHOUT_UNINSTALL) or controls.flag(names.DELETE_WITHOUT_HOOKS)
    rolling_back = root_run and root_run.restores and not controls.root_deleting
    skipped = skipped or has_handed_over(view, controls)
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
            f"To try again, run: {command(namespace, 'reconcile', root)}\n"
            f"To go on without it: {annotating(namespace, 'installation', root, names.DELETE_WITHOUT_HOOKS)}"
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
    # In a foreground deletion the child would wait for its items, and those wait for its successor.
    kept = tuple(each for each in child.metadata.finalizers if each not in (names.FINALIZER, _FOREGROUND))
    return Decision([*preserve_installed(view, child), Change(child, finalizers=kept)])


def _waits_for_dependents(installation: Installation) -> bool:
    return bool(installation.parent) and _FOREGROUND in installation.metadata.finalizers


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
    return sorted(graph.path_from(installation.key.namespace, each) for each in blockers)


def _leads_back(view: View, successor: Installation, installation: Installation) -> bool:
    return any(each.key == installation.key for each in graph.downstream(view, successor))
