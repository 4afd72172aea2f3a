"""Carries a recorded run to its end: hooks, apply, hooks, prune, publish, tidy up."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation, Run
from landscaper.api.meta.causes import DRIFT_REASONS, Reason
from landscaper.api.meta.status import Phase
from landscaper.engine.core.controls import Controls, is_current
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import (
    SUCCEEDED,
    Outcome,
    in_progress,
    item_outcome,
    outcome_of,
    outcome_of_error,
    report,
    reported_outcome,
    summarize,
)
from landscaper.engine.core.writes import Decision
from landscaper.engine.inputs.snapshots import Snapshot
from landscaper.engine.inputs.sources import source_failure
from landscaper.engine.inputs.upgrades import after_success, installed_of
from landscaper.engine.installation import publication, revisions
from landscaper.engine.installation.children import apply_children
from landscaper.engine.installation.cleanup import clean_up
from landscaper.engine.installation.hooks import Hooks, is_hook
from landscaper.engine.installation.items import Items
from landscaper.engine.installation.removal import remove_children, remove_items
from landscaper.engine.installation.settled import parts_digest
from landscaper.formats.errors import BadInput


@dataclass
class RunReconciler:
    view: View
    controls: Controls
    run: Run
    snapshot: Snapshot
    now: datetime
    rolls_back: bool
    decision: Decision = field(default_factory=Decision)

    @property
    def _own(self) -> Installation:
        return self.controls.lineage[0]

    def reconcile(self) -> Decision:
        items = Items(self.view, self.controls, self.snapshot, self.now, self.decision)
        hooks = Hooks(items)
        if records := hooks.records():
            return Decision(records)
        unfinished = (
            hooks.outdated()
            or hooks.run("preInstall", "preUpgrade")
            or items.apply()
            + apply_children(self.view, self._own, self.snapshot, self.run.snapshot, self.decision)
            or hooks.run("postInstall", "postUpgrade")
        )
        if unfinished:
            self._unfinished(summarize(self._own, unfinished))
        elif (stale := self._has_stale_objects(items)) and self.controls.pruning:
            self._unfinished(summarize(self._own, self._prune(items)))
        elif stale and not self._own.parent:
            self._unfinished(in_progress(self._own), pruning=True)
        else:
            self._succeed(stale)
        if not self.decision.writes:
            self.decision.writes += clean_up(self.view, self._own, self.snapshot)
        return self.decision

    def _unfinished(self, outcome: Outcome, **changes: Any) -> None:
        own, run = self._own, self.run.replace(parts="", **changes)
        rollback = revisions.rollback_for(own, run, self.snapshot, outcome, self._sources())
        if rollback and self.rolls_back:
            self._report(revisions.as_rollback(own, rollback, in_progress(own)), run=run, rollback=rollback)
        else:
            self._report(outcome, run=run)

    def _report(self, outcome: Outcome, **changes: Any) -> None:
        own = self._own
        if own.status.rollback and not own.spec.revision:
            outcome = revisions.as_rollback(own, own.status.rollback, outcome)
        self.decision.writes += report(
            own, outcome, self.now, sources=self._sources(), blocked_revision="", **changes
        )

    def _sources(self) -> tuple[str, ...]:
        below = (child.status.sources for child in self._children() if is_current(child, self._own))
        return tuple(sorted(self.snapshot.source_names.union(*below)))

    def _succeed(self, stale: bool) -> None:
        view, own = self.view, self._own
        parts, exports = parts_digest(view, own), self.run.exports
        if parts != self.run.parts or not publication.exports_intact(view, own):
            try:
                writes, exports = publication.publish(view, own, self.snapshot, parts)
            except BadInput as error:
                self._unfinished(outcome_of_error(own, error, Reason.EXPORT_FAILED))
                return
            self.decision.writes += writes
        run = self.run.replace(parts=parts, exports=exports, pruning=False)
        history = (
            {}
            if own.parent
            else revisions.history_after_success(view, own, run, self.snapshot, self._sources(), self.now)
        )
        installed = after_success(installed_of(view, own), run.snapshot, self.snapshot)
        self._report(self._success(), run=run, pending_prune=stale, installed=installed, **history)

    def _success(self) -> Outcome:
        """With what a person should know all the same."""
        own = self._own
        for item in self.view.owned(DeployItem, own):
            if item.status.reason in DRIFT_REASONS:
                return item_outcome(own, item, Phase.SUCCEEDED, item.status.reason, item.status.message)
        for child in self._children():
            if child.status.reason in DRIFT_REASONS:
                return Outcome(Phase.SUCCEEDED, reported_outcome(child).cause)
        if own.spec.revision:
            return revisions.pinned(own)
        if not own.parent and (failure := source_failure(self.view, own)):
            return outcome_of(own, Phase.SUCCEEDED, Reason.SUCCEEDED, failure)
        return SUCCEEDED

    def _dropped_items(self) -> list[DeployItem]:
        """A hook that somebody has deleted is not made again."""
        return [
            item
            for item in self.view.owned(DeployItem, self._own)
            if item.name not in self.run.items or (item.deleting and is_hook(item))
        ]

    def _children(self) -> list[Installation]:
        return self.view.owned(Installation, self._own)

    def _has_stale_objects(self, items: Items) -> bool:
        below = any(
            not is_current(child, self._own) or (child.status.pending_prune and not child.spec.suspend)
            for child in self._children()
        )
        return below or bool(self._dropped_items() or items.with_stale_objects())

    def _prune(self, items: Items) -> list[Outcome]:
        """Dropped parts go first: they may live in a namespace, or use a CRD, that a kept item drops."""
        dropped = [child for child in self._children() if not is_current(child, self._own)]
        unfinished = remove_children(self.controls, dropped, self.decision)
        unfinished += remove_items(self.view, self.controls, self._dropped_items(), self.now, self.decision)
        return unfinished or items.prune()
