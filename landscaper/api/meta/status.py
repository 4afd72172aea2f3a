"""Status parts that several kinds share."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field

from landscaper.api.meta.base import MESSAGE_LIMIT, Model
from landscaper.formats.errors import shortened

READY_COLUMNS = {
    "Phase": ".status.phase",
    "Message": '.status.conditions[?(@.type=="Ready")].message',
}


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
    """Ready; Reconciling while work goes on; Stalled when it cannot."""
    status: str
    """True or False."""
    reason: str
    """The cause, as one word for programs."""
    message: str
    """The cause, for people."""
    last_transition_time: datetime
    """When the status last changed."""
    last_update_time: datetime
    """When anything in this condition last changed."""
    observed_generation: int = 0
    """The generation that this condition speaks of."""
    codes: tuple[str, ...] = ()
    """Error codes, as Landscaper's deployers set them."""


class ErrorReport(Model):
    operation: str
    """What was being done."""
    reason: str
    """The cause, as one word for programs."""
    message: str
    """The cause, for people."""
    last_transition_time: datetime
    """When the error first occurred."""
    last_update_time: datetime
    """When it last occurred."""
    codes: tuple[str, ...] = ()
    """Error codes, as Landscaper's deployers set them."""


class TransitionTimes(Model):
    trigger_time: datetime | None = None
    """When the job was asked for."""
    init_time: datetime | None = None
    """When it was picked up."""
    wait_time: datetime | None = None
    """When it began to wait for its results."""
    finished_time: datetime | None = None
    """When it ended."""


class Approval(Model):
    id: str
    """Set the annotation landscaper.gardener.cloud/approve to this to let the work go on."""
    reason: Literal["Removal", "Plan", "TargetChanged", "Wave"]
    """What is asked. `prune: always` answers Removal by itself."""
    summary: str
    """What would happen."""


class ReadyStatus(Model):
    observed_generation: int = 0
    """The generation that this status speaks of."""
    phase: str = ""
    """Init, Progressing, Succeeded or Failed; in deletion InitDelete, Deleting or DeleteFailed."""
    conditions: tuple[Condition, ...] = ()
    """Conditions that follow kstatus. Ready carries the deepest cause."""

    @property
    def ready(self) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == "Ready"), None)

    @property
    def message(self) -> str:
        return self.ready.message if self.ready else ""

    @property
    def reason(self) -> str:
        return self.ready.reason if self.ready else ""

    def with_condition(self, phase: str, reason: str, message: str, generation: int, now: datetime) -> Self:
        conditions = conditions_for(self.conditions, phase, reason, message, generation, now)
        return self.replace(observed_generation=generation, phase=phase, conditions=conditions)


class JobStatus(ReadyStatus):
    job_id: str = Field("", alias="jobID")
    """The job that was last asked for."""
    job_id_finished: str = Field("", alias="jobIDFinished")
    """The job that last ended."""
    last_error: ErrorReport | None = None
    """Why the last job failed."""
    transition_times: TransitionTimes | None = None
    """The times of the current job."""
    pending_approval: Approval | None = None
    """A step that waits for a person."""
    pending_prune: bool = False
    """Things that this version dropped remain, until the rest of the tree has succeeded."""
    warnings: tuple[str, ...] = ()
    """What was odd, but did not stop the run."""


def conditions_for(
    before: Iterable[Condition], phase: str, reason: str, message: str, generation: int, now: datetime
) -> tuple[Condition, ...]:
    """Times move only with a change, so an unchanged state needs no write."""
    wanted = {"Ready": str(phase == Phase.SUCCEEDED)}
    if phase != Phase.SUCCEEDED:
        wanted["Stalled" if phase in FAILED_PHASES else "Reconciling"] = "True"
    message = shortened(message, MESSAGE_LIMIT)
    previous = {condition.type: condition for condition in before}

    def condition(kind: str, status: str) -> Condition:
        old = previous.get(kind)
        same_status = old if old and old.status == status else None
        same = same_status if old and (old.reason, old.message) == (reason, message) else None
        return Condition(
            type=kind,
            status=status,
            reason=reason,
            message=message,
            observed_generation=generation,
            last_transition_time=same_status.last_transition_time if same_status else now,
            last_update_time=same.last_update_time if same else now,
        )

    return tuple(condition(kind, status) for kind, status in wanted.items())


def error_for(before: JobStatus, phase: str, reason: str, message: str, now: datetime) -> ErrorReport | None:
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
