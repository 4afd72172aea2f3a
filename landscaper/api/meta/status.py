"""The phases, conditions and other status fields that several kinds share."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Self

from pydantic import Field

from landscaper.api.meta.approval import Approval
from landscaper.api.meta.base import MESSAGE_LIMIT, Model
from landscaper.api.meta.causes import Cause, Reason
from landscaper.api.meta.health import Health, HealthState
from landscaper.base.errors import shortened

READY_COLUMNS = {
    "Phase": ".status.phase",
    "Message": '.status.conditions[?(@.type=="Ready")].message',
}
HEALTH_COLUMNS = {"Phase": READY_COLUMNS["Phase"], "Health": ".status.health.state"} | READY_COLUMNS


class Phase(StrEnum):
    INIT = "Init"
    PROGRESSING = "Progressing"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    INIT_DELETE = "InitDelete"
    DELETING = "Deleting"
    DELETE_FAILED = "DeleteFailed"


FAILED_PHASES = (Phase.FAILED, Phase.DELETE_FAILED)
FINAL_PHASES = (Phase.SUCCEEDED, *FAILED_PHASES)


class Condition(Model):
    type: str
    """The type of the condition: Ready, Reconciling while work goes on, or Stalled when it cannot go on.
    While Ready is false only because of health, Succeeded holds what Ready would say.
    """
    status: str
    """Whether the condition holds: True or False."""
    reason: str
    """The cause of the condition, as one word for programs."""
    message: str
    """The cause of the condition, described for people."""
    last_transition_time: datetime
    """When the condition's status last changed."""
    last_update_time: datetime
    """When the condition's status, reason or message last changed."""
    observed_generation: int = 0
    """The generation of the object that this condition describes."""
    codes: tuple[str, ...] = ()
    """Error codes, which Gardener Landscaper's deployers set."""


class ErrorReport(Model):
    operation: str
    """The operation that failed, such as Reconcile or Delete."""
    reason: str
    """The cause of the error, as one word for programs."""
    message: str
    """The cause of the error, described for people."""
    last_transition_time: datetime
    """When the error first occurred."""
    last_update_time: datetime
    """When the error last occurred."""
    codes: tuple[str, ...] = ()
    """Error codes, which Gardener Landscaper's deployers set."""


class TransitionTimes(Model):
    trigger_time: datetime | None = None
    """When the job was requested."""
    init_time: datetime | None = None
    """When the job was picked up."""
    wait_time: datetime | None = None
    """When the job began to wait for its results."""
    finished_time: datetime | None = None
    """When the job ended."""


class ReadyStatus(Model):
    observed_generation: int = 0
    """The generation of the object that this status describes."""
    phase: str = ""
    """The phase: Init, Progressing, Succeeded or Failed. During deletion it is InitDelete, Deleting or
    DeleteFailed.
    """
    conditions: tuple[Condition, ...] = ()
    """The conditions, which follow the kstatus conventions. Ready carries the deepest cause."""

    @property
    def ready(self) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == "Ready"), None)

    @property
    def message(self) -> str:
        """Like `reason`, it is about the phase, whatever the health is."""
        return condition.message if (condition := self._of_phase) else ""

    @property
    def reason(self) -> str:
        return condition.reason if (condition := self._of_phase) else ""

    @property
    def _of_phase(self) -> Condition | None:
        last = self.conditions[-1] if self.conditions else None
        return last if last and last.type == Phase.SUCCEEDED else self.ready

    def with_condition(self, phase: str, reason: str, message: str, generation: int, now: datetime) -> Self:
        conditions = conditions_for(self.conditions, phase, reason, message, generation, now)
        return self.replace(observed_generation=generation, phase=phase, conditions=conditions)


class HealthStatus(ReadyStatus):
    health: Health | None = None
    """How the deployed objects are now. It is the worst of the parts, and absent if none reports any."""

    @property
    def is_degraded(self) -> bool:
        return self.health is not None and self.health.state == HealthState.DEGRADED

    def with_condition(self, phase: str, reason: str, message: str, generation: int, now: datetime) -> Self:
        conditions = conditions_for(self.conditions, phase, reason, message, generation, now, self.health)
        return self.replace(observed_generation=generation, phase=phase, conditions=conditions)

    def with_health(self, health: Health | None, now: datetime) -> Self:
        status = self.replace(health=health)
        if self.phase != Phase.SUCCEEDED:
            return status
        return status.with_condition(self.phase, self.reason, self.message, self.observed_generation, now)


class TopLevelStatus(HealthStatus):
    # What the statuses of Installations, Fleets and Modules share.
    cause: Cause | None = None
    """The deepest cause of this state, as data. The Ready condition's message is made from it."""
    deletion_approved: bool = False
    """True once a person has approved a deletion with the policy `approve`."""
    deletion_checked: bool = False
    """True once the deployers have found that such a deletion destroys no data."""


class JobStatus(HealthStatus):
    job_id: str = Field("", alias="jobID")
    """The ID of the job that was last requested."""
    job_id_finished: str = Field("", alias="jobIDFinished")
    """The ID of the job that last ended. While it differs from `jobID`, a job is open."""
    last_error: ErrorReport | None = None
    """The error with which the last job failed."""
    transition_times: TransitionTimes | None = None
    """The times at which the current job reached each stage."""
    pending_approval: Approval | None = None
    """A change that waits for a person's approval."""
    pending_prune: bool = False
    """Whether things that this version dropped still exist. They are pruned once the rest of the Installation
    tree has succeeded.
    """
    warnings: tuple[str, ...] = ()
    """Problems that did not stop the run."""


def conditions_for(
    before: Iterable[Condition],
    phase: str,
    reason: str,
    message: str,
    generation: int,
    now: datetime,
    health: Health | None = None,
) -> tuple[Condition, ...]:
    """Returns the kstatus conditions for a phase.

    Timestamps move only when a condition changes, so an unchanged state needs no write.
    """
    previous = {condition.type: condition for condition in before}

    def condition(kind: str, holds: bool, reason: str = reason, message: str = message) -> Condition:
        old, message = previous.get(kind), shortened(message, MESSAGE_LIMIT)
        same_status = old if old and old.status == str(holds) else None
        same = same_status if old and (old.reason, old.message) == (reason, message) else None
        return Condition(
            type=kind,
            status=str(holds),
            reason=reason,
            message=message,
            observed_generation=generation,
            last_transition_time=same_status.last_transition_time if same_status else now,
            last_update_time=same.last_update_time if same else now,
        )

    if phase != Phase.SUCCEEDED:
        return condition("Ready", False), condition(
            "Stalled" if phase in FAILED_PHASES else "Reconciling", True
        )
    if health and health.state == HealthState.DEGRADED:
        return condition("Ready", False, Reason.DEGRADED, health.message), condition(Phase.SUCCEEDED, True)
    return (condition("Ready", True),)


def error_for(before: JobStatus, phase: str, reason: str, message: str, now: datetime) -> ErrorReport | None:
    """Returns the `lastError` for a phase. The same error keeps its timestamps, so it needs no write."""
    if phase not in FAILED_PHASES:
        return None
    message = shortened(message, MESSAGE_LIMIT)
    if before.last_error and (before.last_error.reason, before.last_error.message) == (reason, message):
        return before.last_error
    return ErrorReport(
        operation="Delete" if phase == Phase.DELETE_FAILED else "Reconcile",
        reason=reason,
        message=message,
        last_transition_time=now,
        last_update_time=now,
    )
