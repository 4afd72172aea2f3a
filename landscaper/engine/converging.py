"""Carries a recorded run to its end: apply, prune, publish, tidy up."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.deployitem import DeployItem, ItemSource
from landscaper.api.installation import Installation, Run
from landscaper.api.status import Phase
from landscaper.engine import publishing
from landscaper.engine.children import apply_children
from landscaper.engine.controls import Controls, is_current
from landscaper.engine.items import Items, config_secret_name
from landscaper.engine.landscape import View
from landscaper.engine.outcomes import Outcome, in_progress, outcome_of, report, summary
from landscaper.engine.pinning import source_trouble
from landscaper.engine.removal import remove_children, remove_items
from landscaper.engine.settling import parts_digest
from landscaper.engine.snapshots import Snapshot
from landscaper.engine.state import state_key
from landscaper.engine.writes import Decision, Write, discard
from landscaper.formats.errors import BadInput


@dataclass
class Convergence:
    view: View
    controls: Controls
    run: Run
    snapshot: Snapshot
    now: datetime
    decision: Decision = field(default_factory=Decision)

    @property
    def _own(self) -> Installation:
        return self.controls.lineage[0]

    def step(self) -> Decision:
        items = Items(self.view, self.controls, self.snapshot, self.now, self.decision)
        unfinished = items.apply()
        unfinished += apply_children(self.view, self._own, self.snapshot, self.run.snapshot, self.decision)
        if unfinished:
            self._unfinished(summary(self._own, unfinished))
        elif (leftovers := self._has_leftovers(items)) and self.controls.pruning:
            self._unfinished(summary(self._own, self._prune(items)))
        elif leftovers and not self._own.parent:
            self._unfinished(in_progress(self._own), pruning=True)
        else:
            self._succeed(leftovers)
        if not self.decision.writes:
            self.decision.writes += self._tidy_up()
        return self.decision

    def _unfinished(self, outcome: Outcome, **changes: Any) -> None:
        self._report(outcome, run=self.run.but(parts="", **changes))

    def _report(self, outcome: Outcome, **changes: Any) -> None:
        below = (child.status.sources for child in self._children() if is_current(child, self._own))
        sources = tuple(sorted(self.snapshot.source_names.union(*below)))
        self.decision.writes += report(
            self._own, outcome, self.now, sources=sources, blocked_revision="", **changes
        )

    def _succeed(self, leftovers: bool) -> None:
        parts, exports = parts_digest(self.view, self._own), self.run.exports
        if parts != self.run.parts or not publishing.exports_intact(self.view, self._own):
            try:
                writes, exports = publishing.publish(self.view, self._own, self.snapshot, parts)
            except BadInput as error:
                self._unfinished(outcome_of(self._own, Phase.FAILED, "ExportFailed", error))
                return
            self.decision.writes += writes
        run = self.run.but(parts=parts, exports=exports, pruning=False)
        stale = None if self._own.parent else source_trouble(self.view, self._own)
        outcome = Outcome(Phase.SUCCEEDED, "Succeeded", f"{self._own.path}: {stale}" if stale else "")
        self._report(outcome, run=run, pending_prune=leftovers)

    def _dropped_items(self) -> list[DeployItem]:
        return [item for item in self.view.owned(DeployItem, self._own) if item.name not in self.run.items]

    def _item_sources(self) -> list[ItemSource | None]:
        planned = [item.spec.source for item in self.snapshot.items]
        return planned + [item.spec.source for item in self.view.owned(DeployItem, self._own)]

    def _children(self) -> list[Installation]:
        return self.view.owned(Installation, self._own)

    def _has_leftovers(self, items: Items) -> bool:
        below = any(
            not is_current(child, self._own) or (child.status.pending_prune and not child.spec.suspend)
            for child in self._children()
        )
        return below or bool(self._dropped_items() or items.with_leftovers())

    def _prune(self, items: Items) -> list[Outcome]:
        """Dropped parts go first: they may live in a namespace, or use a CRD, that a kept item drops."""
        dropped = [child for child in self._children() if not is_current(child, self._own)]
        unfinished = remove_children(self.controls, dropped, self.decision)
        unfinished += remove_items(self.view, self.controls, self._dropped_items(), self.now, self.decision)
        return unfinished or items.prune()

    def _tidy_up(self) -> Iterator[Write]:
        own = self._own
        if own.status.phase == Phase.SUCCEEDED:
            yield from publishing.withdrawals(self.view, own)
        secrets = self.view.owned(Secret, own)
        references = [
            *(child.spec.snapshot_ref for child in self._children()),
            *(item.spec.config_ref for item in self.view.owned(DeployItem, own)),
            *(source.secret_ref for source in self._item_sources() if source),
            *map(publishing.secret_of, publishing.published(self.view, own)),
        ]
        needed = {self.run.snapshot, state_key(own).name, *(each.name for each in references if each)}
        needed.update(config_secret_name(own.name, item) for item in self.snapshot.items if item.sealed)
        for secret in secrets:
            if secret.name not in needed and names.ITEM not in secret.metadata.labels:
                yield from discard(secret)
