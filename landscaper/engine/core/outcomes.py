"""How a step ends, and the one place where that becomes an Installation's status."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Resource
from landscaper.api.meta.status import (
    DELETE_HOOK_FAILED,
    FAILED_PHASES,
    Approval,
    Phase,
    ReadyStatus,
    conditions_for,
    error_for,
)
from landscaper.engine.core.writes import SetStatus, Write

PROGRESSING = "Progressing"
INTERRUPTED = "Interrupted"
HOOK_FAILED = "HookFailed"
WAITING_FOR_PREDECESSOR = "WaitingForPredecessor"
_UNREMARKABLE = (PROGRESSING, WAITING_FOR_PREDECESSOR, "Deleting", "WaitingForImporters")


class Waiting(Exception):
    """Something that the view has read must change first; that change will wake the Installation."""

    def __init__(self, reason: str, message: str, phase: str = Phase.INIT, source: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        self.phase = phase
        self.source = source


@dataclass(frozen=True)
class Outcome:
    phase: str
    reason: str
    message: str
    """It starts with the path of the Installation or item where the cause lies."""
    approval: Approval | None = None

    @property
    def failed(self) -> bool:
        return self.phase in FAILED_PHASES


def outcome_of(installation: Installation, phase: str, reason: str, message: object) -> Outcome:
    return Outcome(phase, reason, f"{installation.path}: {message}")


def in_progress(installation: Installation) -> Outcome:
    if installation.deleting:
        return outcome_of(installation, Phase.DELETING, "Deleting", "uninstalling")
    return outcome_of(installation, Phase.PROGRESSING, PROGRESSING, "deploying")


def summarize(installation: Installation, unfinished: list[Outcome]) -> Outcome:
    return most_urgent(in_progress(installation), unfinished)


def most_urgent(general: Outcome, unfinished: list[Outcome], all_may_wait: bool = True) -> Outcome:
    """Passes up the cause that most needs a person. Plain progress is not passed up: that saves writes."""
    approval = next((part.approval for part in unfinished if part.approval), None)
    if failure := next((part for part in unfinished if part.failed), None):
        phase = Phase.DELETE_FAILED if general.phase == Phase.DELETING else Phase.FAILED
        # That reason would tell the other children to stay.
        reason = HOOK_FAILED if failure.reason == DELETE_HOOK_FAILED else failure.reason
        return Outcome(phase, reason, failure.message, approval)
    remarkable = [part for part in unfinished if part.reason not in _UNREMARKABLE]
    if not all_may_wait and all(part.reason == "WaitingForImporters" for part in unfinished):
        remarkable = unfinished  # So what they wait for is outside.
    cause = next((part for part in unfinished if part.approval), remarkable[0] if remarkable else general)
    return Outcome(general.phase, cause.reason, cause.message, approval)


def report(installation: Installation, outcome: Outcome, now: datetime, **changes: Any) -> list[Write]:
    before, generation = installation.status, installation.metadata.generation
    phase, reason, message = outcome.phase, outcome.reason, outcome.message
    status = before.replace(
        observed_generation=generation,
        phase=phase,
        phase_transition_time=before.phase_transition_time if phase == before.phase else now,
        conditions=conditions_for(before.conditions, phase, reason, message, generation, now),
        last_error=error_for(before, phase, reason, message, now),
        pending_approval=outcome.approval,
        **changes,
    )
    return [] if status == before else [SetStatus(installation, status)]


def report_status(subject: Resource, status: ReadyStatus, outcome: Outcome, now: datetime) -> list[Write]:
    """`report` for the kinds that make Installations."""
    status = status.with_condition(
        outcome.phase, outcome.reason, outcome.message, subject.metadata.generation, now
    )
    return [] if status == getattr(subject, "status", None) else [SetStatus(subject, status)]
