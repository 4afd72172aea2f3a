"""Takes the members of a Fleet back, after a failure or to the revision in `spec.revision`.

Each revision of a member notes the Fleet's revision that it was made for, so going back means pinning each
member to one of its own. That passes no gate, and goes through the waves from the last to the first.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, FleetRollback, FleetStatus, WaveStatus
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import MESSAGE_LIMIT
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.advice import command
from landscaper.base.errors import listed_briefly, shortened
from landscaper.engine.core.outcomes import Outcome, most_urgent, outcome_of, report_status, reported_outcome
from landscaper.engine.core.writes import Change, Decision, Write
from landscaper.engine.fleet.approvals import removal
from landscaper.engine.fleet.gates import without_gates
from landscaper.engine.fleet.members import FleetMembers, member_revision
from landscaper.engine.fleet.promotion import requested_promotion
from landscaper.engine.fleet.revisions.kept import number_in
from landscaper.engine.fleet.stages import Stages, Step, WaveStage
from landscaper.engine.fleet.waves import WaveProgress, advance
from landscaper.engine.inputs.source_files import read_by
from landscaper.engine.installation.revisions import has_degraded_within, revision_of, rollback_failed
from landscaper.formats.durations import parse_duration

# They are stored in the status. Without them, any commit to a member's files ends the rollback.
_MOST_FILES = 50


@dataclass
class Restoration:
    progress: list[WaveProgress] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    outcome: Outcome | None = None
    """It is None once all members have their revisions."""


def pin(fleet_members: FleetMembers, number: int, now: datetime) -> Decision:
    """Takes the members back to a revision of the Fleet. Those that did not have it stay as they are."""
    fleet, installations = fleet_members.fleet, fleet_members.installations
    if requested_promotion(fleet):
        return Decision([removal(fleet)])
    revision_of(fleet, number)
    found = {name: member_revision(own, number) for name, own in installations.items() if not own.deleting}
    wanted = {name: known.number for name, known in found.items() if known}
    restoration = _restore(fleet_members, wanted, f"to revision {number}", now)
    if not (outcome := restoration.outcome):
        others = sorted(found.keys() - wanted.keys())
        detail = f"it stays on revision {number}"
        if others:
            detail += f", except for {listed_briefly(others)}, with no revision that old"
        unpin = command(fleet.key.namespace, "rollback", fleet.argument, "--unpin")
        advice = f"To follow its spec again, run: {unpin}"
        outcome = outcome_of(fleet, Phase.SUCCEEDED, Reason.PINNED, detail, next_action=advice)
    waves = tuple(
        WaveStatus(
            name=progress.wave.name,
            state=progress.state,
            members=tuple(member.name for member in progress.members),
            done=sum(member.done for member in progress.members),
        )
        for progress in reversed(restoration.progress)
        if progress.members or progress.wave.name != fleet_members.last_wave
    )
    status = fleet.status.replace(
        # After an unpin, the newest revision must pass all waves afresh.
        revisions=tuple(
            kept.replace(stages=(), failure="", failed_in="") for kept in fleet.status.revisions[-1:]
        ),
        completed="",
        progress=f"{sum(wave.done for wave in waves)}/{sum(len(wave.members) for wave in waves)}",
        waves=waves,
        rollback=None,
        pending_approval=None,
    )
    return Decision(restoration.writes + report_status(fleet, status, outcome, now))


def after_failure(stages: Stages, now: datetime) -> FleetStatus | None:
    """Returns the status that starts a rollback, if a failure calls for one."""
    spec, status = stages.fleet_members.fleet.spec, stages.status
    if spec.rollout.on_failure != "rollback" or spec.suspend or stages.dry_run:
        return None
    for stage in stages.stages:
        if not stage.own or stage.own.goal.revision.failure:
            continue
        for suspects, cause in _failures(stage, stage.own, status, now):
            if not (moved := [own for own in suspects if _previous(own, stage, status)]):
                continue
            failed, cause = stage.own.goal.revision, shortened(cause, MESSAGE_LIMIT // 2)
            read = [read_by(own) for own in moved]
            files = {files.id: files for of_one in read for files in of_one.files}
            is_known = len(files) <= _MOST_FILES and not any(of_one.unknown for of_one in read)
            rollback = FleetRollback(
                revision=failed.id, cause=cause, files=tuple(files.values()) if is_known else ()
            )
            return status.replace(
                revisions=tuple(
                    kept.replace(failure=cause, failed_in=stage.wave.name)
                    if kept.number == failed.number
                    else kept
                    for kept in status.revisions
                ),
                rollback=rollback if failed.number == stages.latest else status.rollback,
                completed="" if status.completed == failed.id else status.completed,
            )
    return None


def _failures(
    stage: WaveStage, step: Step, status: FleetStatus, now: datetime
) -> Iterator[tuple[list[Installation], str]]:
    """Yields each failure in the wave, with the members that may have caused it."""
    fleet_members = step.goal.fleet_members
    current = [member for member in step.progress.members if not member.pending]
    installations = {member.name: fleet_members.installations[member.name] for member in current}
    # What fails after the rollout has completed does not roll the others back.
    if status.completed != step.goal.revision.id:
        for own in (installations[member.name] for member in current if member.failed):
            if own.status.phase != Phase.SUCCEEDED:
                yield [own], reported_outcome(own).without_consequence
        if step.verdict and step.verdict.outcome and step.verdict.state == "Failed":
            yield list(installations.values()), step.verdict.outcome.cause.detail
    if window := parse_duration(fleet_members.fleet.spec.rollout.rollback_window):
        longest = max(window, parse_duration(stage.wave.soak))
        for own in installations.values():
            is_degraded = has_degraded_within(own, longest, now)
            if is_degraded and own.status.previous_revision == number_in(own, names.FLEET_PREVIOUS):
                assert own.status.health
                yield [own], own.status.health.message


def _previous(own: Installation, stage: WaveStage, status: FleetStatus) -> int:
    """Returns the member's revision before the wave's rollout, or 0 if it had none or was not updated.

    A change for other members may have come since, before the wave was done.
    """
    assert stage.own
    goal, revision, given = stage.own.goal, stage.own.goal.revision, number_in(own, names.FLEET_REVISION)
    name = own.metadata.annotations.get(names.FLEET_MEMBER, own.name)
    settled = max(stage.status.previous, status.history[-1].number if status.history else 0)
    has_same_inputs = own.metadata.annotations.get(names.FLEET_CONTENT) == revision.content and (
        revision.same_inputs or bool(goal.member(name) and not goal.has_new_values(name))
    )
    was_moved = given == revision.number or (has_same_inputs and settled < given < revision.number)
    return number_in(own, names.FLEET_PREVIOUS) if was_moved and not own.deleting else 0


def roll_back(stages: Stages, number: int, now: datetime) -> Restoration:
    """Pins the members that a failed revision has updated to the revision that they had before."""
    fleet_members = stages.fleet_members
    wanted = {
        name: previous
        for stage in stages.stages
        if stage.own and stage.own.number == number
        for name in stage.members
        if (own := fleet_members.installations.get(name))
        if (previous := _previous(own, stage, stages.status))
    }
    failure = stages.revisions[number].failure
    restoration = _restore(fleet_members, wanted, f"after this failure: {failure}", now)
    return replace(restoration, outcome=restoration.outcome or rolled_back(fleet_members.fleet, failure))


def rolled_back(fleet: Fleet, failure: str) -> Outcome:
    return outcome_of(fleet, Phase.FAILED, Reason.ROLLED_BACK, f"rolled back after this failure: {failure}")


def _restore(fleet_members: FleetMembers, wanted: dict[str, int], detail: str, now: datetime) -> Restoration:
    fleet, installations, restoration = fleet_members.fleet, fleet_members.installations, Restoration()
    for wave, _ in reversed(fleet_members.gated_waves):
        # Health never holds up the way back.
        states = [
            replace(
                fleet_members.state(name, installations[name].spec.revision != wanted[name], False),
                lags=False,
            )
            for name in fleet_members.by_wave[wave.name]
            if name in wanted
        ]
        progress = advance(without_gates(wave), states, (), now)
        restoration.progress.append(progress)
        if progress.state == "Done":
            continue
        if restoration.outcome:
            progress.state = "Waiting"
            continue
        for name in () if fleet.spec.suspend else progress.moves:
            spec = installations[name].spec.replace(revision=wanted[name])
            restoration.writes.append(Change(installations[name], {"spec": spec.to_json()}))
        general = outcome_of(fleet, Phase.PROGRESSING, Reason.ROLLING_BACK, f"rolling back {detail}")
        outcome = most_urgent(general, fleet_members.holding_up(progress, by_health=False))
        restoration.outcome = rollback_failed(outcome, detail) if outcome.failed else outcome
    return restoration
