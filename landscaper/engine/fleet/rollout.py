"""Makes the writes that a Fleet's waves allow, in a rollout or a rollback, and reports its status.

A rollout that has reached every member becomes a revision in the Fleet's history. A Fleet stores no inputs of
its own. Each revision of a member notes the Fleet's revision that it was made for, so going back means
pinning each member to one of its own.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import chain

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, FleetRevision, FleetRollback, FleetStatus, Wave, WaveStatus
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.approval import Approval, joined
from landscaper.api.meta.base import MESSAGE_LIMIT, Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.errors import listed_briefly, shortened
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import (
    SUCCEEDED,
    Outcome,
    asking,
    most_urgent,
    outcome_of,
    report_status,
    reported_outcome,
)
from landscaper.engine.core.settings import Settings
from landscaper.engine.core.writes import Change, Decision, SetStatus
from landscaper.engine.fleet.approvals import Approvals, change_in, with_changes_named
from landscaper.engine.fleet.members import FleetMembers, member_revision, next_number
from landscaper.engine.fleet.waves import MemberState, WaveProgress, advance
from landscaper.engine.inputs.source_files import read_by
from landscaper.engine.inputs.sources import commit_of
from landscaper.engine.installation.parts.children import child_outcome
from landscaper.engine.installation.restore import remove_by_owner
from landscaper.engine.installation.revisions import has_degraded_within, revision_of, rollback_failed
from landscaper.engine.installation.settled import has_succeeded
from landscaper.formats.durations import parse_duration

_CHANGES_KEPT = 5


@dataclass
class Rollout:
    fleet_members: FleetMembers
    status: FleetStatus
    settings: Settings
    now: datetime
    decision: Decision = field(default_factory=Decision)

    def reconcile(self) -> Decision:
        fleet, revision = self.fleet_members.fleet, self.fleet_members.revision
        if fleet.spec.revision:
            return self._pin(fleet.spec.revision)
        if revision != self.status.revision:
            commit = commit_of(self.fleet_members.view, fleet, self.status.sources)
            self.status = self.status.replace(commit=commit)
        before = self.status = with_changes_named(self.fleet_members, self.status)
        states = list(self._member_states())
        approvals = Approvals(self.fleet_members, before, self.settings)
        if writes := approvals.pass_on(states):
            return Decision(writes)
        progress = advance(self._waves, states, approvals.given, self.now)
        active = next((each for each in progress if each.state not in ("Done", "Waiting")), None)
        rollback = before.rollback if before.rollback and before.rollback.revision == revision else None
        request = approvals.request(active) if active and not rollback else None
        if request and (writes := approvals.record(request, self.now)):
            return Decision(writes)
        approval = request.approval if request else None
        if not rollback and (due := self._rollback_for(progress, active)):
            return Decision([SetStatus(fleet, before.replace(rollback=due, completed=""))])
        left = sorted(self.fleet_members.installations.keys() - {each.name for each in states})
        outcome = (
            self._roll_back(rollback, states) if rollback else self._roll_forward(active, approval, left)
        )
        status = before.replace(
            revision=revision,
            completed=before.completed if active else revision,
            progress=f"{sum(each.done for each in states)}/{len(states)}",
            waves=self._wave_statuses(progress, [] if rollback else states),
            left=tuple(left),
            rollback=rollback,
            pending_approval=approval,
        )
        if (
            not active
            and not rollback
            and (before.completed != revision or before.approvals or not before.history)
        ):
            status = _after_completion(fleet, status, self.fleet_members.installations.values(), self.now)
        self.decision.writes += report_status(fleet, status, outcome, self.now)
        return self.decision

    def _pin(self, number: int) -> Decision:
        """Takes the members back to a revision of the Fleet. Those that did not have it stay as they are."""
        fleet, installations = self.fleet_members.fleet, self.fleet_members.installations
        revision_of(fleet, number)
        found = {
            name: member_revision(own, number) for name, own in installations.items() if not own.deleting
        }
        wanted = {name: each.number for name, each in found.items() if each}
        states = [each for each in self._member_states() if each.name in wanted]
        progress, outcome = self._restore(states, wanted, f"to revision {number}")
        if not outcome:
            others = sorted(found.keys() - wanted.keys())
            detail = f"it stays on revision {number}"
            if others:
                detail += f", except for {listed_briefly(others)}, with no revision that old"
            advice = f"To follow its spec again, run: landscaper rollback {fleet.name} --unpin"
            outcome = outcome_of(fleet, Phase.SUCCEEDED, Reason.PINNED, detail, next_action=advice)
        done = sum(member.done for wave in progress for member in wave.members)
        status = self.status.replace(
            completed="",
            progress=f"{done}/{len(states)}",
            waves=self._wave_statuses(progress[::-1], []),
            rollback=None,
            pending_approval=None,
        )
        self.decision.writes += report_status(fleet, status, outcome, self.now)
        return self.decision

    @cached_property
    def _waves(self) -> list[Wave]:
        limit = self.fleet_members.fleet.spec.rollout.max_unavailable
        gated = self.fleet_members.gated_waves
        waves = [wave.replace(max_unavailable=wave.max_unavailable or limit) for wave, _ in gated]
        return _without_gates(waves) if self.settings.dry_run else waves

    @cached_property
    def _asking(self) -> set[str]:
        return {wave.name for wave in self._waves if wave.approval}

    @cached_property
    def _outdated(self) -> set[str]:
        return {name for name in self.fleet_members.waves if not self.fleet_members.is_current(name)}

    @cached_property
    def _goes_by_health(self) -> bool:
        """Health holds up the members that are still to be updated, and never the way back."""
        fleet_members, rollback = self.fleet_members, self.status.rollback
        goes_back = fleet_members.fleet.spec.revision or (
            rollback and rollback.revision == fleet_members.revision
        )
        return bool(self._outdated) and not goes_back and not self.settings.dry_run

    def _readiness(self, own: Installation) -> tuple[Outcome | None, datetime | None]:
        unready, since = self.fleet_members.view.memoized(_readiness, own.key)
        health = own.status.health
        if unready or not health or not self._goes_by_health:
            return unready, since
        if own.status.is_degraded and health.cause:
            return Outcome(Phase.FAILED, health.cause), since
        # An unready member is updated out of turn, which must not happen to one that may well be serving.
        if own.metadata.annotations.get(names.FLEET_MEMBER) in self._outdated:
            return None, since
        if own.flag(names.PAUSED):
            detail = "it is paused, so its health is not known"
            return outcome_of(own, Phase.PROGRESSING, Reason.UNKNOWN, detail), since
        return Outcome(Phase.PROGRESSING, health.cause) if health.cause else None, since

    def _member_states(self) -> Iterator[MemberState]:
        """Yields the state of each member, and of each former member that is to be deleted."""
        fleet_members = self.fleet_members
        for name, wave in fleet_members.waves.items():
            yield self._member_state(name, wave, name in self._outdated)
        for name, own in fleet_members.installations.items():
            if name not in fleet_members.members and (
                own.deleting or fleet_members.fleet.spec.on_leave == "delete"
            ):
                yield self._member_state(name, fleet_members.former_wave(name).name, True)

    def _member_state(self, name: str, wave: str, pending: bool) -> MemberState:
        change = self.fleet_members.change_of(name) if pending and wave in self._asking else ""
        if not (own := self.fleet_members.installations.get(name)):
            return MemberState(name, wave, pending, unavailable=False, change=change)
        unready, since = self._readiness(own)
        failed = bool(unready and unready.failed)
        pending, lags = pending and not own.deleting, self.fleet_members.item_inputs.lags(name)
        return MemberState(name, wave, pending, bool(unready), failed, since, change, lags)

    def _roll_forward(
        self, active: WaveProgress | None, approval: Approval | None, left: list[str]
    ) -> Outcome:
        fleet_members, fleet = self.fleet_members, self.fleet_members.fleet
        if not active:
            if left:
                detail = f"these have left and are retained: {listed_briefly(left)}"
            elif not fleet_members.members:
                detail = "it has no members"
                if fleet.spec.targets:
                    detail += ", as no Target matches spec.targets"
            else:
                return SUCCEEDED
            return outcome_of(fleet, Phase.SUCCEEDED, Reason.SUCCEEDED, detail)
        wave = f'wave "{active.wave.name}"'
        if fleet.spec.suspend and active.state != "Failed":
            detail = f"{wave} is next, but the Fleet is suspended"
            return outcome_of(fleet, Phase.PROGRESSING, Reason.SUSPENDED, detail)
        for name in () if fleet.spec.suspend else active.moves:
            if member := fleet_members.members.get(name):
                self.decision.writes.append(fleet_members.move(member, self.status))
            else:
                self.decision.writes += remove_by_owner(fleet_members.installations[name])
        self.decision.requeue_by(active.until)
        if approval:
            return asking(fleet, Phase.PROGRESSING, approval)
        if active.until and active.state != "Failed":
            soaks = active.state == "Soaking"
            detail = f"{wave} {'soaks until' if soaks else 'starts at'} {active.until:%Y-%m-%dT%H:%M:%S%z}"
            return outcome_of(fleet, Phase.PROGRESSING, Reason.SOAKING if soaks else Reason.SCHEDULED, detail)
        general = outcome_of(fleet, Phase.PROGRESSING, Reason.PROGRESSING, f"{wave} is under way")
        outcome = most_urgent(general, self._unready(active))
        if outcome.failed:
            return replace(outcome, cause=outcome.cause.with_consequence(f"That halts {wave}"))
        return outcome

    def _unready(self, progress: WaveProgress) -> list[Outcome]:
        found = (each for each in progress.members if each.unavailable and not each.pending)
        outcomes = (self._readiness(self.fleet_members.installations[member.name])[0] for member in found)
        return [each for each in outcomes if each]

    def _rollback_for(
        self, progress: list[WaveProgress], active: WaveProgress | None
    ) -> FleetRollback | None:
        """Returns the rollback that a failure calls for, if any."""
        fleet_members, spec = self.fleet_members, self.fleet_members.fleet.spec
        if spec.rollout.on_failure != "rollback" or spec.suspend or self.settings.dry_run:
            return None
        for own, cause in chain(self._failed(active), self._degraded(progress)):
            if fleet_members.was_moved(own) and _previous(own):
                read = read_by(own)
                return FleetRollback(
                    revision=fleet_members.revision,
                    cause=shortened(cause, MESSAGE_LIMIT // 2),
                    files=() if read.unknown else read.files,
                )
        return None

    def _failed(self, active: WaveProgress | None) -> Iterator[tuple[Installation, str]]:
        """A member whose run fails after the rollout has completed does not roll the others back."""
        is_complete = self.status.completed == self.fleet_members.revision
        for member in active.members if active and not is_complete else ():
            own = (
                self.fleet_members.installations[member.name]
                if member.failed and not member.pending
                else None
            )
            if own and own.status.phase != Phase.SUCCEEDED:
                yield own, reported_outcome(own).without_consequence

    def _degraded(self, progress: list[WaveProgress]) -> Iterator[tuple[Installation, str]]:
        """Yields the members that have turned Degraded soon after the rollout has updated them."""
        window = parse_duration(self.fleet_members.fleet.spec.rollout.rollback_window)
        for wave in progress if window else ():
            longest = max(window, parse_duration(wave.wave.soak))
            for member in wave.members:
                own = None if member.pending else self.fleet_members.installations.get(member.name)
                if not own or not own.status.health or own.status.previous_revision != _previous(own):
                    continue
                if has_degraded_within(own, longest, self.now):
                    yield own, own.status.health.message

    def _roll_back(self, rollback: FleetRollback, states: list[MemberState]) -> Outcome:
        """Pins the members that the rollout has updated to their previous revision."""
        fleet, installations = self.fleet_members.fleet, self.fleet_members.installations
        wanted = {
            name: _previous(own) for name, own in installations.items() if self.fleet_members.was_moved(own)
        }
        detail = f"after this failure: {rollback.cause}"
        _, outcome = self._restore([each for each in states if wanted.get(each.name)], wanted, detail)
        return outcome or outcome_of(fleet, Phase.FAILED, Reason.ROLLED_BACK, f"rolled back {detail}")

    def _restore(
        self, states: list[MemberState], wanted: dict[str, int], detail: str
    ) -> tuple[list[WaveProgress], Outcome | None]:
        """Pins members to the wanted revisions, last wave first. The outcome is None once all have them."""
        fleet, installations = self.fleet_members.fleet, self.fleet_members.installations
        states = [
            replace(each, pending=installations[each.name].spec.revision != wanted[each.name], lags=False)
            for each in states
        ]
        progress = advance(_without_gates(self._waves)[::-1], states, (), self.now)
        if not (active := next((each for each in progress if each.state != "Done"), None)):
            return progress, None
        for name in () if fleet.spec.suspend else active.moves:
            spec = installations[name].spec.replace(revision=wanted[name])
            self.decision.writes.append(Change(installations[name], {"spec": spec.to_json()}))
        general = outcome_of(fleet, Phase.PROGRESSING, Reason.ROLLING_BACK, f"rolling back {detail}")
        outcome = most_urgent(general, self._unready(active))
        return progress, rollback_failed(outcome, detail) if outcome.failed else outcome

    def _wave_statuses(self, progress: list[WaveProgress], due: list[MemberState]) -> tuple[WaveStatus, ...]:
        """Only the approvals for the changes of `due` are kept."""
        before, changes = {wave.name: wave for wave in self.status.waves}, {each.change for each in due}
        statuses = []
        for each in progress:
            if not each.members and each.wave.name == self.fleet_members.last_wave:
                continue
            old = before.get(each.wave.name)
            approved = (
                tuple(kept for kept in old.approved_changes if change_in(kept) in changes) if old else ()
            )
            status = WaveStatus(
                name=each.wave.name,
                state=each.state,
                members=tuple(member.name for member in each.members),
                done=sum(member.done for member in each.members),
                until=each.until,
                approved=old.approved if old and approved else "",
                approved_changes=approved,
            )
            statuses.append(status)
        return tuple(statuses)


def _without_gates(waves: list[Wave]) -> list[Wave]:
    return [wave.replace(soak="0s", not_before=None, approval=False) for wave in waves]


def _readiness(view: View, key: Key) -> tuple[Outcome | None, datetime | None]:
    """Returns a member's outcome unless it has succeeded, and the time from which its soak counts."""
    member = view.get(Installation, key)
    assert member
    since = member.status.ready_since or member.status.phase_transition_time
    return None if has_succeeded(view, key) else child_outcome(member), since


def _previous(member: Installation) -> int:
    """Returns the revision that the member had before the rollout, or 0 if it had none."""
    text = member.metadata.annotations.get(names.FLEET_PREVIOUS, "")
    return int(text) if text.isdecimal() else 0


def _after_completion(
    fleet: Fleet, status: FleetStatus, members: Iterable[Installation], now: datetime
) -> FleetStatus:
    """Adds a revision, unless the rollout has given no member a new one."""
    number = next_number(status)
    latest = [each.status.history[-1] for each in members if each.status.history]
    fresh = [each for each in latest if each.fleet_revision == number or not status.history]
    if not fresh:
        if not status.history or not status.approvals:
            return status
        last = status.history[-1]
        amended = last.replace(approvals=joined(last.approvals, status.approvals))
        return status.replace(history=(*status.history[:-1], amended), approvals=())
    new = FleetRevision(
        number=number,
        time=now,
        version=fresh[0].version,
        commit=status.commit,
        changes=tuple(dict.fromkeys(change for each in fresh for change in each.changes))[:_CHANGES_KEPT],
        approvals=status.approvals,
    )
    kept = max(fleet.spec.template.revision_history_limit, 2)
    return status.replace(history=(*status.history, new)[-kept:], approvals=())
