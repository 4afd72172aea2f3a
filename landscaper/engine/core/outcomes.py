"""The result of a reconcile, and the one place where a result becomes a status.

An `Outcome` is a phase with its `Cause`. The parts of an Installation are its DeployItems and its children. A
parent passes up the most urgent outcome of its parts unchanged, so the status of a root names the deepest
cause.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any
from uuid import UUID

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation, InstallationStatus
from landscaper.api.kinds.module import Module
from landscaper.api.meta.approval import Approval, with_approval
from landscaper.api.meta.base import MESSAGE_LIMIT, Resource
from landscaper.api.meta.causes import BlockedImport, Cause, CauseObject, ImportProblem, Reason
from landscaper.api.meta.status import (
    FAILED_PHASES,
    FINAL_PHASES,
    Phase,
    TopLevelStatus,
    conditions_for,
    error_for,
)
from landscaper.base.advice import command, kubectl
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, shortened
from landscaper.engine.core.writes import SetStatus, Write

_SUMMARY_LIMIT = MESSAGE_LIMIT - 1000
_PLAIN_PROGRESS = (
    Reason.PROGRESSING,
    Reason.WAITING_FOR_PREDECESSOR,
    Reason.DELETING,
    Reason.WAITING_FOR_IMPORTERS,
)


class Waiting(Exception):
    """The reconcile cannot go on until an object that it has read changes. That change will requeue it."""

    def __init__(
        self, reason: str, detail: str, phase: str = Phase.INIT, source: str = "", waiting_for: str = ""
    ) -> None:
        super().__init__(detail)
        self.reason = reason
        self.phase = phase
        self.source = source
        self.waiting_for = waiting_for
        self.blocked_imports: tuple[BlockedImport, ...] = ()


class MissingImport(Waiting):
    def __init__(self, detail: str, problem: ImportProblem = ImportProblem.MISSING) -> None:
        super().__init__(Reason.MISSING_IMPORT, detail)
        self.problem = problem


@dataclass(frozen=True)
class Outcome:
    phase: str
    cause: Cause
    approval: Approval | None = None

    @property
    def reason(self) -> str:
        return self.cause.reason

    @property
    def message(self) -> str:
        return self.cause.message

    @property
    def without_consequence(self) -> str:
        """The message for a rollback to quote. What was to follow, such as a retry, no longer does."""
        return self.cause.replace(consequence="").message

    @property
    def failed(self) -> bool:
        return self.phase in FAILED_PHASES

    def with_reason(self, reason: str) -> "Outcome":
        return replace(self, cause=self.cause.replace(reason=reason))


SUCCEEDED = Outcome(Phase.SUCCEEDED, Cause(reason=Reason.SUCCEEDED))


def outcome_of(subject: Resource, phase: str, reason: str, detail: str, **more: str) -> Outcome:
    """Returns an outcome whose cause lies in `subject`. `more` sets further fields of the cause."""
    place = CauseObject(kind=subject.kind.name, name=subject.name)
    fields = {"path": subject.path, "detail": shortened(detail, MESSAGE_LIMIT)} | more
    return Outcome(phase, Cause(reason=reason, object=place, **fields))


def item_outcome(
    owner: Installation, item: DeployItem, phase: str, reason: str, detail: str, **more: str
) -> Outcome:
    return outcome_of(item, phase, reason, detail, path=owner.item_path(item.short_name), **more)


def asking(subject: Resource, phase: str, approval: Approval, root: str = "", **more: str) -> Outcome:
    """Returns the outcome of a step that waits for approval. A part names the `root` that takes it."""
    detail = shortened(approval.summary, _SUMMARY_LIMIT)
    namespace = subject.key.namespace
    action = f"To go on, run: {command(namespace, 'approve', root or subject.argument, '--id', approval.id)}"
    if detail != approval.summary:
        output = "jsonpath={.status.pendingApproval.summary}"
        whole = kubectl(namespace, "get", subject.kind.name.lower(), subject.name, "-o", output)
        action = f"To see all of it, run: {whole}\n{action}"
    outcome = outcome_of(subject, phase, Reason.WAITING_FOR_APPROVAL, detail, next_action=action, **more)
    return replace(outcome, approval=approval)


def outcome_of_error(
    subject: Resource, error: Waiting | BadInput, reason: str = Reason.INVALID_INPUT
) -> Outcome:
    """Turns what a reconcile has raised into its outcome. `reason` is used for a BadInput."""
    if isinstance(error, Waiting):
        outcome = outcome_of(subject, error.phase, error.reason, str(error), waiting_for=error.waiting_for)
        if error.blocked_imports:
            return replace(outcome, cause=outcome.cause.replace(blocked_imports=error.blocked_imports))
        return outcome
    phase = Phase.DELETE_FAILED if subject.deleting else Phase.FAILED
    return outcome_of(subject, phase, reason, str(error), code=error.code)


def reported_outcome(subject: Installation | Fleet | Module) -> Outcome:
    """Returns the outcome that the object's status holds."""
    status = subject.status
    cause = status.cause
    if not cause and isinstance(subject, Installation) and status.reason == in_progress(subject).reason:
        cause = in_progress(subject).cause
    # Any other status without a cause has no message either, unless release 0.1.0 wrote it.
    cause = cause or Cause(reason=status.reason, detail=status.message)
    return Outcome(status.phase, cause, status.pending_approval)


def in_progress(installation: Installation) -> Outcome:
    return _in_progress(installation.name, installation.path, installation.deleting)


@lru_cache(128)
def _in_progress(name: str, path: str, deleting: bool) -> Outcome:
    place = CauseObject(kind=Installation.kind.name, name=name)
    if deleting:
        return Outcome(
            Phase.DELETING, Cause(reason=Reason.DELETING, object=place, path=path, detail="uninstalling")
        )
    return Outcome(
        Phase.PROGRESSING, Cause(reason=Reason.PROGRESSING, object=place, path=path, detail="deploying")
    )


def summarize(installation: Installation, unfinished: list[Outcome]) -> Outcome:
    """Returns the outcome of an Installation, given the outcomes of its unfinished parts."""
    return most_urgent(in_progress(installation), unfinished)


def decisive(unfinished: list[Outcome]) -> list[Outcome]:
    """Returns the few outcomes that `summarize` would choose from, in their order."""
    chosen = unfinished[:1]
    for part in unfinished[1:]:
        if (
            (part.approval and not any(each.approval for each in chosen))
            or (part.failed and not any(each.failed for each in chosen))
            or (part.reason not in _PLAIN_PROGRESS and all(each.reason in _PLAIN_PROGRESS for each in chosen))
        ):
            chosen.append(part)
    return chosen


def most_urgent(general: Outcome, unfinished: list[Outcome], all_may_wait: bool = True) -> Outcome:
    """Returns the outcome of the part that most needs a person, or else `general`.

    The plain progress of a part is not passed up, because each change of it would cost a write.
    """
    approval = next((part.approval for part in unfinished if part.approval), None)
    if failure := next((part for part in unfinished if part.failed), None):
        phase = Phase.DELETE_FAILED if general.phase == Phase.DELETING else Phase.FAILED
        if failure.reason == Reason.DELETE_HOOK_FAILED:
            # On the parent, that reason would tell the other children not to uninstall.
            failure = failure.with_reason(Reason.HOOK_FAILED)
        return Outcome(phase, failure.cause, approval)
    notable = [part for part in unfinished if part.reason not in _PLAIN_PROGRESS]
    if not all_may_wait and all(part.reason == Reason.WAITING_FOR_IMPORTERS for part in unfinished):
        notable = unfinished  # They all wait, so the importers are outside this object.
    chosen = next((part for part in unfinished if part.approval), notable[0] if notable else general)
    return Outcome(general.phase, chosen.cause, approval)


def report(installation: Installation, outcome: Outcome, now: datetime, **changes: Any) -> list[Write]:
    """Returns the write that puts the outcome and `changes` into the status, or none if they are there."""
    before, generation = installation.status, installation.metadata.generation
    phase, reason, message = outcome.phase, outcome.reason, outcome.message
    status = before.replace(
        observed_generation=generation,
        phase=phase,
        phase_transition_time=before.phase_transition_time if phase == before.phase else now,
        conditions=conditions_for(before.conditions, phase, reason, message, generation, now, before.health),
        # Plain progress is the most frequent write, and its cause says nothing that the reason does not.
        cause=outcome.cause if message and outcome.cause != in_progress(installation).cause else None,
        last_error=error_for(before, phase, reason, message, now),
        pending_approval=outcome.approval,
        **changes,
    )
    if before.pending_approval and not installation.parent and "approvals" not in changes:
        status = status.replace(
            approvals=with_approval(before.approvals, installation, before.pending_approval, now)
        )
    if not installation.parent and _follows_change(before, status):
        status = status.replace(last_change_time=now)
    if (given := installation.spec.snapshot_ref) and given.of_fleet:
        status = status.replace(ready_since=_ready_since(before, status, bool(given.accepted_inputs), now))
    return [] if status == before else [SetStatus(installation, _with_job_ids(installation, status, now))]


def _ready_since(
    before: InstallationStatus, after: InstallationStatus, accepts_inputs: bool, now: datetime
) -> datetime | None:
    """A run that repeats the last success keeps the time, or a schedule could keep a soak from ending."""
    old, new = before.run, after.run
    broken = after.phase == Phase.FAILED or before.revision != after.revision
    if old and new and old.number != new.number:
        rotated = new.restores and old.content != new.content
        broken = broken or not old.parts or old.restores != new.restores or bool(rotated)
        # What deployers read themselves is in no revision.
        broken = broken or (accepts_inputs and old.generation != new.generation)
    since = None if broken else before.ready_since
    has_just_succeeded = after.phase == Phase.SUCCEEDED and (broken or before.phase != Phase.SUCCEEDED)
    return since or (now if has_just_succeeded else None)


def _with_job_ids(installation: Installation, after: InstallationStatus, now: datetime) -> InstallationStatus:
    """Sets the IDs that scripts for Gardener Landscaper read. A job lasts from a change to a final phase."""
    before, job_id = installation.status, installation.status.job_id
    is_final = after.phase in FINAL_PHASES

    def request(status: InstallationStatus) -> object:
        return status.observed_generation, status.forced, status.run and status.run.number, status.phase

    if job_id == before.job_id_finished and (not is_final or request(after) != request(before)):
        job_id = str(UUID(digest([*installation.key, job_id, now.isoformat()], 32), version=4))
    return after.replace(job_id=job_id, job_id_finished=job_id if is_final else before.job_id_finished)


def _follows_change(before: InstallationStatus, after: InstallationStatus) -> bool:
    """Whether the new status answers a change of the spec or the inputs. A retry is no change."""
    old, new = before.run, after.run
    # A new run on the same inputs means that a Source of its items has a new revision.
    new_run = old and new and old.number != new.number
    return bool(
        before.observed_generation != after.observed_generation
        or (old and new and new_run and (old.content != new.content or old.inputs == new.inputs))
        or after.blocked_revision not in ("", before.blocked_revision)
        or (before.phase == Phase.SUCCEEDED and after.phase in (Phase.INIT, Phase.FAILED))
    )


def report_status(
    subject: Fleet | Module, status: TopLevelStatus, outcome: Outcome, now: datetime
) -> list[Write]:
    """Does for a Fleet or a Module what `report` does for an Installation."""
    phase, reason, message = outcome.phase, outcome.reason, outcome.message
    status = status.with_condition(phase, reason, message, subject.metadata.generation, now)
    status = status.replace(cause=outcome.cause if message else None)
    return [] if status == subject.status else [SetStatus(subject, status)]
