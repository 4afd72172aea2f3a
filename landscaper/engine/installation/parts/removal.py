"""Uninstalls items and children: all of them on deletion, or those that a new version has dropped."""

from dataclasses import replace
from datetime import datetime, timedelta

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.data import Target
from landscaper.api.kinds.deployitem import DeployItem, JobMode
from landscaper.api.kinds.history import Installed
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.approval import Approval
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.advice import annotating
from landscaper.base.errors import listed_briefly
from landscaper.engine.core.controls import Controls
from landscaper.engine.core.graph import tree_of
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Outcome, asking, in_progress, item_outcome
from landscaper.engine.core.writes import Change, Decision, Delete, annotate
from landscaper.engine.inputs.item_moves import move_hint
from landscaper.engine.inputs.part_names import rename_hint
from landscaper.engine.inputs.template_state import stored_state, template_entries
from landscaper.engine.installation.parts import jobs, moves
from landscaper.engine.installation.parts.children import child_outcome
from landscaper.engine.installation.parts.items import depends_on

_RETRY_DELETE_AFTER = timedelta(minutes=1)


def remove_children(controls: Controls, children: list[Installation], decision: Decision) -> list[Outcome]:
    """Deletes all the children at once and returns their outcomes. Each waits for its own successors."""
    for child in children:
        if not controls.lineage[0].deleting:
            decision.writes += annotate(child, names.DROPPED, "true")
        if not child.deleting:
            decision.writes.append(Delete(child))
    return [child_outcome(child) if child.deleting else in_progress(child) for child in children]


def await_state_approval(
    view: View, controls: Controls, dropped: list[Installation], decision: Decision
) -> list[Outcome]:
    """Returns an outcome for each dropped child whose template state must not go without an approval.

    That state may hold the only copy of a generated password.
    """
    waiting = []
    for child in dropped:
        approval = Approval.covering("Removal", [child.metadata.uid, "state"])
        if child.deleting or approval.is_given(child):
            continue
        holders = [
            owner.path for owner in tree_of(view, child) if _has_only_copy(view, owner, controls.lineage[0])
        ]
        if not holders:
            continue
        if controls.approves(approval):
            # The annotation on the root may be needed for another approval before the child goes.
            decision.writes += annotate(child, names.APPROVE, approval.id)
            waiting.append(in_progress(controls.lineage[0]))
            continue
        summary = f"dropping it would destroy the state that the templates of {listed_briefly(holders)} keep"
        waiting.append(
            asking(child, Phase.PROGRESSING, approval.replace(summary=summary), controls.root.name)
        )
    return waiting


def _has_only_copy(view: View, holder: Installation, parent: Installation) -> bool:
    """A parent that has taken its blueprint back from a part has the same state."""
    state = template_entries(stored_state(view, holder))
    is_wrapper = parent.status.installed and parent.status.installed.moved_into == holder.name
    return bool(state) and not (is_wrapper and state.items() <= stored_state(view, parent).items())


def suggest_rename(
    outcome: Outcome, installed: Installed, children: list[Installation], items: list[DeployItem]
) -> Outcome:
    """Adds the suggestion of `movedFrom` to an approval that one of these dropped parts waits for."""
    cause, approval = outcome.cause, outcome.approval
    if not approval:
        return outcome
    move = installed.likely_moves.get(cause.object.name) if cause.object else None
    hints = [move_hint(move)] if move else []
    hints += [rename_hint(installed.items, item) for item in items if cause.originates_in(item)]
    hints += [
        rename_hint(installed.subinstallations, child)
        for child in children
        if f"{cause.path}/".startswith(f"{child.path}/")
    ]
    if not (hint := next(filter(None, hints), "")):
        return outcome
    approval = approval.replace(summary=f"{approval.summary}\n{hint}")
    return replace(outcome, cause=cause.with_next_action(hint), approval=approval)


def orphan_items(
    view: View, controls: Controls, items: list[DeployItem], now: datetime, decision: Decision
) -> list[Outcome]:
    """Removes the items without an uninstall. A running job ends first, so that its state is complete."""
    for item in items:
        if item.status.job_open:
            decision.writes += jobs.interrupt(item, "the item is being deleted", now)
        else:
            decision.writes += jobs.orphan(view, item) if item.deleting else [Delete(item)]
    return [jobs.awaiting_stop(controls, item) for item in items]


def remove_items(
    view: View, controls: Controls, items: list[DeployItem], now: datetime, decision: Decision
) -> list[Outcome]:
    """Uninstalls the items that none of the others depends on, and returns their outcomes."""
    needed = {name for item in items for name in depends_on(item)}
    # Items of different versions can depend on each other in a cycle. Then all are removed at once.
    due = [item for item in items if item.short_name not in needed] or items
    outcomes = (_remove(view, controls, item, now, decision) for item in due)
    return [outcome or in_progress(controls.lineage[0]) for outcome in outcomes]


def _remove(
    view: View, controls: Controls, item: DeployItem, now: datetime, decision: Decision
) -> Outcome | None:
    status, writes = item.status, decision.writes
    if receiver := moves.awaited_receiver(view, controls, item):
        detail = f"waiting for {receiver.path} to take it over"
        return item_outcome(controls.lineage[0], item, Phase.PROGRESSING, Reason.WAITING, detail)
    if not item.deleting:
        writes.append(Delete(item))
        return None
    if needs_no_uninstall(view, controls, item):
        writes += jobs.abandon(view, item)
        return None
    uninstall_requested = jobs.goal_of(item) == jobs.DELETE_GOAL
    if status.job_open and not uninstall_requested:
        writes += jobs.interrupt(item, "the item is being deleted", now)
        return jobs.awaiting_stop(controls, item)
    attempt = jobs.attempt_for(view, item.key.namespace, item.spec, controls.forced)
    attempt = jobs.attempt_to_remove(view, item, attempt)
    if jobs.asks_for_lost_objects(view, item, attempt):
        writes += jobs.interrupt(item, "another item has taken objects over", now)
        return None
    if jobs.asks_about_old_target(item, attempt):
        writes += jobs.interrupt(item, "the Target has changed again", now)
        return None
    if status.job_open:
        return _with_next_action(controls, jobs.job_outcome(view, controls, item, now, decision))
    finished = status.transition_times and status.transition_times.finished_time
    retry_at = (finished or status.job_id_generation_time or now) + _RETRY_DELETE_AFTER
    if (
        uninstall_requested
        and jobs.is_attempt(item, attempt)
        and (now < retry_at or not status.is_repeatable)
    ):
        decision.requeue_by(retry_at if status.is_repeatable else None)
        return _with_next_action(controls, jobs.job_outcome(view, controls, item, now, decision))
    mode: JobMode | None = None if controls.root_deleting and not controls.guards_data else "Drop"
    writes += jobs.start(view, Change(item), jobs.DELETE_GOAL, attempt, mode, now)
    return None


def needs_no_uninstall(view: View, controls: Controls, item: DeployItem) -> bool:
    """Whether the uninstall is skipped: on request, or because no deployer has ever handled the item."""
    status = item.status
    # A deployer may be at work on a job from an annotation without having said so.
    picked_up = status.deployer or status.last_reconcile_time or status.job_annotated
    untouched = not (picked_up or view.has(Secret, names.ITEM, *item.key))
    if controls.flag(names.DELETE_WITHOUT_UNINSTALL) or (untouched and not item.flag(names.RESTORED)):
        return True
    if item.spec.on_delete and item.spec.on_delete.skip_uninstall_if_cluster_removed and item.spec.target:
        return view.get(Target, Key(item.key.namespace, item.spec.target.name)) is None
    return False


def _with_next_action(controls: Controls, outcome: Outcome) -> Outcome:
    """Adds the command that skips the uninstall to the outcome of one that is failing or stuck."""
    if not outcome.failed and outcome.reason not in (Reason.RETRYING, Reason.NO_DEPLOYER):
        return outcome
    namespace, root = controls.root
    abandon = annotating(namespace, "installation", root, names.DELETE_WITHOUT_UNINSTALL)
    action = f"Mend that, or leave what is deployed behind: {abandon}"
    return replace(outcome, cause=outcome.cause.with_next_action(action))
