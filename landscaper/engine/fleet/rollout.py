"""Makes the writes that a Fleet's stages allow, and reports its status.

The Fleet reports what its first busy wave does, since that has the newest work. Only a later wave's failure
comes before that. A revision that has reached every member goes into the Fleet's history.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime

from landscaper.api.kinds.fleet import FleetRevision, FleetStatus, KeptRevision, Promotion, WaveStatus
from landscaper.api.meta.approval import Approval, joined
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.advice import command
from landscaper.base.errors import BadInput, listed_briefly
from landscaper.engine.core.outcomes import SUCCEEDED, Outcome, asking, most_urgent, outcome_of, report_status
from landscaper.engine.core.settings import Settings
from landscaper.engine.core.writes import Decision, SetStatus, Write
from landscaper.engine.fleet.approvals import Approvals, Request, change_in, removal, with_changes_named
from landscaper.engine.fleet.members import FleetMembers, Goal, member_revision
from landscaper.engine.fleet.previews import expiries_of, with_listing_told
from landscaper.engine.fleet.promotion import PromotionRequest, promotable, requested_promotion
from landscaper.engine.fleet.revisions.kept import Newest
from landscaper.engine.fleet.rollback import Restoration, after_failure, roll_back, rolled_back
from landscaper.engine.fleet.stages import Stages, Step, WaveStage
from landscaper.engine.installation.restore import remove_by_owner

_CHANGES_KEPT = 5


@dataclass
class Rollout:
    fleet_members: FleetMembers
    newest: Newest
    settings: Settings
    now: datetime
    blocked: Outcome | None = None
    """Why today's spec gives no revision, if it does not. `newest` is then the last one that was made."""
    decision: Decision = field(default_factory=Decision)

    def reconcile(self) -> Decision:
        self.decision.writes = [*self.newest.writes, *self._writes()]
        return self.decision

    def _writes(self) -> list[Write]:
        fleet, newest, dry_run = self.fleet_members.fleet, self.newest, self.settings.dry_run
        goal = Goal(self.fleet_members, newest.status.revisions[-1], newest.contents)
        before = with_changes_named(goal, newest.status)
        approvals = Approvals(self.fleet_members, before, self.settings)
        if (asked := requested_promotion(fleet)) and not dry_run:
            return self._promote(asked, approvals)
        # A plan keeps the annotation, and so knows to the end that it is about this wave.
        before = _with_promotion(before, asked.wave, self._promotion(asked)) if asked else before
        stages = self._stages(before, approvals, asked.wave if asked else "")
        steps = [step for stage in stages.stages for step in stage.steps]
        if writes := approvals.pass_on([member for step in steps for member in step.progress.members]):
            return writes
        first = next((step for step in steps if step.progress.state == "WaitingForApproval"), None)
        request = approvals.request(first.goal, first.progress) if first and not self.blocked else None
        if request and (writes := approvals.record(request, self.now)):
            return writes
        if not stages.has_sent and (failed := after_failure(stages, self.now)):
            return [SetStatus(fleet, failed)]
        rejected = {step.number for step in steps if step.goal.revision.failure}
        restorations = {number: roll_back(stages, number, self.now) for number in sorted(rejected)}
        approval = request.approval if request else None
        status = self._with_history(stages, self._status(stages, approval))
        outcome = with_listing_told(
            self.fleet_members.view, fleet, self._outcome(stages, status, restorations)
        )
        report = report_status(
            fleet, status, self.blocked if self.blocked and not asked else outcome, self.now
        )
        for step in steps:
            self.decision.requeue_by(
                step.verdict.requeue_at if step.verdict and not step.is_done else step.progress.until
            )
        # No member gets a revision before the status says that its wave has it.
        if stages.has_sent or fleet.spec.suspend:
            return report
        moves = [write for restoration in restorations.values() for write in restoration.writes]
        return [*moves, *(write for step in stages.moving() for write in self._moves(step)), *report]

    def _stages(self, status: FleetStatus, approvals: Approvals, only: str = "") -> Stages:
        contents, dry_run, is_blocked = self.newest.contents, self.settings.dry_run, bool(self.blocked)
        return Stages(
            self.fleet_members, status, contents, approvals.given, self.now, dry_run, only, is_blocked
        )

    def _moves(self, step: Step) -> list[Write]:
        writes: list[Write] = []
        for name in step.progress.moves:
            if self.fleet_members.is_leaving(name):
                writes += remove_by_owner(self.fleet_members.installations[name])
            else:
                writes.append(step.goal.move(name))
        return writes

    def _promotion(self, asked: PromotionRequest) -> Promotion:
        fleet = self.fleet_members.fleet
        if promotable(fleet, asked.wave, asked.number).id != asked.revision_id:
            raise BadInput(f"revision {asked.number} is not the one that was promoted")
        newest = promotable(fleet, asked.wave).number
        return Promotion(revision=asked.number, ignore_windows=asked.ignore_windows, skips_to=newest)

    def _promote(self, asked: PromotionRequest, approvals: Approvals) -> list[Write]:
        """A promotion approves the changes of the wave's members, but no deletion, which lists its losses."""
        try:
            promotion = self._promotion(asked)
        except BadInput:
            return [removal(self.fleet_members.fleet)]
        stages = self._stages(_with_promotion(approvals.status, asked.wave, promotion), approvals)
        changes = tuple(
            member.change
            for stage in stages.stages
            for step in stage.steps
            if stage.wave.name == asked.wave and step.number == asked.number
            for member in step.progress.members
            if member.change and member.is_movable and not self.fleet_members.is_leaving(member.name)
        )
        return approvals.recorded(
            Request(asked.approval, asked.wave, asked.number, changes), promotion, self.now
        )

    def _status(self, stages: Stages, approval: Approval | None) -> FleetStatus:
        fleet_members, by_name = self.fleet_members, {stage.wave.name: stage for stage in stages.stages}
        done = {name: stages.done_on_newest(stage) for name, stage in by_name.items()}
        waves = tuple(
            _wave_status(by_name[name], done[name], stages.latest)
            if members
            else WaveStatus(name=name, state="Done")
            for name, members in fleet_members.by_wave.items()
            if members or name != fleet_members.last_wave
        )
        had = {wave.revision for wave in waves}
        placed = {name for wave in waves for name in wave.members}
        return stages.status.replace(
            revisions=tuple(
                self._with_changes(kept) if kept.number in had else kept for kept in stages.kept()
            ),
            progress=f"{sum(done.values())}/{len(placed)}",
            waves=waves,
            left=tuple(sorted(fleet_members.installations.keys() - placed)),
            expiries=expiries_of(fleet_members.view, fleet_members.fleet),
            pending_approval=approval,
        )

    def _with_changes(self, revision: KeptRevision) -> KeptRevision:
        """Takes the version and the changes from the first member that has succeeded on the revision."""
        for own in () if revision.changes else self.fleet_members.installations.values():
            found = member_revision(own, revision.number)
            if found and found.fleet_revision == revision.number:
                return revision.replace(version=found.version, changes=found.changes)
        return revision

    def _outcome(self, stages: Stages, status: FleetStatus, restorations: dict[int, Restoration]) -> Outcome:
        fleet = self.fleet_members.fleet
        for step in (stages.unanswered_failure(), *(stage.shown for stage in stages.stages)):
            if not step or step.progress.state in ("Done", "Waiting"):
                continue
            if step.number in restorations and (outcome := restorations[step.number].outcome):
                return outcome
            return self._outcome_of(step, stages, status.pending_approval)
        # The wave that has failed may have been renamed or emptied since.
        if (failure := stages.revisions[stages.latest].failure) and not stages.only:
            return rolled_back(fleet, failure)
        if behind := next((stage for stage in stages.stages if stage.status.revision != stages.latest), None):
            name, number = behind.wave.name, behind.status.revision
            if stages.only or not behind.status.promotion:
                detail = f'wave "{name}" waits for the earlier waves'
                return outcome_of(fleet, Phase.PROGRESSING, Reason.PROGRESSING, detail)
            detail = f'wave "{name}" stays on revision {number}, which was promoted in place of a later one'
            advice = (
                f"To send it the newest, run: {command(fleet.key.namespace, 'promote', fleet.name, name)}"
            )
            return outcome_of(fleet, Phase.PROGRESSING, Reason.PINNED, detail, next_action=advice)
        if status.left:
            detail = f"these have left and are retained: {listed_briefly(status.left)}"
        elif not self.fleet_members.members:
            given = [f"spec.{name}" for name in ("generate", "targets") if getattr(fleet.spec, name)]
            what = "nothing" if fleet.spec.generate else "no Target"
            detail = "it has no members" + (f", as {what} matches {' and '.join(given)}" if given else "")
        else:
            return SUCCEEDED
        return outcome_of(fleet, Phase.SUCCEEDED, Reason.SUCCEEDED, detail)

    def _outcome_of(self, step: Step, stages: Stages, approval: Approval | None) -> Outcome:
        fleet, progress = self.fleet_members.fleet, step.progress
        wave = f'wave "{progress.wave.name}"'
        if fleet.spec.suspend and progress.state != "Failed":
            detail = f"{wave} is next, but the Fleet is suspended"
            return outcome_of(fleet, Phase.PROGRESSING, Reason.SUSPENDED, detail)
        if approval and progress.state == "WaitingForApproval":
            return asking(fleet, Phase.PROGRESSING, approval)
        if step.verdict and step.verdict.outcome:
            return step.verdict.outcome
        if progress.until and progress.state == "Scheduled":
            detail = f"{wave} starts at {progress.until:%Y-%m-%dT%H:%M:%S%z}"
            return outcome_of(fleet, Phase.PROGRESSING, Reason.SCHEDULED, detail)
        general = outcome_of(fleet, Phase.PROGRESSING, Reason.PROGRESSING, f"{wave} is under way")
        blocked = [member.name for member in progress.members if member.blocked][:1]
        unready = self.fleet_members.holding_up(progress, stages.by_health)
        outcome = most_urgent(general, [*unready, *filter(None, map(step.goal.problem, blocked))])
        if any(found.failed for found in unready) and not fleet.spec.preview_source:
            return replace(outcome, cause=outcome.cause.with_consequence(f"That halts {wave}"))
        return outcome

    def _with_history(self, stages: Stages, status: FleetStatus) -> FleetStatus:
        """Notes a revision that the last wave is done with, and that has thus reached every member."""
        last = stages.stages[-1].own if stages.stages else None
        number = last.number if last else stages.latest
        if (stages.stages and not last) or not stages.is_open(number):
            return status
        revision, is_newest = stages.revisions[number], number == stages.latest
        if status.completed == revision.id and status.history and not (is_newest and status.approvals):
            return status
        return self._after_completion(status.replace(completed=revision.id), revision, is_newest)

    def _after_completion(self, status: FleetStatus, revision: KeptRevision, is_newest: bool) -> FleetStatus:
        """Adds the revision to the history, unless it has given no member anything new."""
        known = status.history[-1].number if status.history else -1
        found = (member_revision(own, revision.number) for own in self.fleet_members.installations.values())
        fresh = [of_member for of_member in found if of_member and of_member.fleet_revision > known]
        if not fresh:
            if not status.history or not status.approvals or not is_newest:
                return status
            last = status.history[-1]
            amended = last.replace(approvals=joined(last.approvals, status.approvals))
            return status.replace(history=(*status.history[:-1], amended), approvals=())
        changes = dict.fromkeys(change for of_member in fresh for change in of_member.changes)
        new = FleetRevision(
            number=revision.number,
            time=self.now,
            version=fresh[0].version,
            commit=revision.commit,
            changes=tuple(changes)[:_CHANGES_KEPT],
            approvals=status.approvals,
            stages=revision.stages,
            images=revision.images,
            charts=revision.charts,
        )
        kept = max(self.fleet_members.fleet.spec.template.revision_history_limit, 2)
        return status.replace(history=(*status.history, new)[-kept:], approvals=())


def _with_promotion(status: FleetStatus, name: str, promotion: Promotion) -> FleetStatus:
    waves = (wave.replace(promotion=promotion) if wave.name == name else wave for wave in status.waves)
    return status.replace(waves=tuple(waves))


def _wave_status(stage: WaveStage, done_on_newest: int, latest: int) -> WaveStatus:
    """Only the approvals for changes that are still due are kept."""
    step, status = stage.shown, stage.status
    live = (step for step in stage.steps if not step.goal.revision.failure)
    due = {member.change for step in live for member in step.progress.members}
    approved = tuple(change for change in status.approved_changes if change_in(change) in due)
    status = status.replace(
        members=tuple(stage.members), approved=status.approved if approved else "", approved_changes=approved
    )
    if not step or (step.is_done and step.number != latest):
        is_done = step and done_on_newest == len(stage.members)
        return status.replace(state="Done" if is_done else "Waiting", done=done_on_newest, until=None)
    done = sum(member.done for member in step.progress.members)
    return status.replace(state=step.progress.state, done=done, until=step.progress.until)
