"""Sums up an object's phase, health, reason and controls in one word for people."""

from enum import StrEnum

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Source, short_commit
from landscaper.api.meta.causes import DRIFT_REASONS, Reason
from landscaper.api.meta.health import Health, HealthState
from landscaper.api.meta.status import FAILED_PHASES, Phase
from landscaper.describe.hierarchy import Subject


class State(StrEnum):
    """The states are in the order of their urgency."""

    FAILED = "Failed"
    DEGRADED = "Degraded"
    NEEDS_APPROVAL = "Needs approval"
    BLOCKED = "Blocked"
    """It waits for something that only a person can provide, such as a missing import."""
    DRIFTED = "Drifted"
    HEALTH_UNKNOWN = "Health unknown"
    SUSPENDED = "Suspended"
    DELETING = "Deleting"
    PROGRESSING = "Progressing"
    WAITING = "Waiting"
    SUCCEEDED = "Succeeded"


URGENCY = {state: rank for rank, state in enumerate(State)}
NEEDS_A_PERSON = tuple(state for state in State if URGENCY[state] < URGENCY[State.SUSPENDED])

_BY_REASON: dict[str, State] = {
    Reason.WAITING_FOR_APPROVAL: State.NEEDS_APPROVAL,
    Reason.MISSING_CONTEXT: State.BLOCKED,
    Reason.MISSING_DEPENDENCY: State.BLOCKED,
    Reason.MISSING_IMPORT: State.BLOCKED,
    Reason.MISSING_SNAPSHOT: State.BLOCKED,
    Reason.UNREADABLE: State.BLOCKED,
    Reason.NO_DEPLOYER: State.BLOCKED,
    Reason.WAITING_FOR_IMPORTERS: State.BLOCKED,
    Reason.SUSPENDED: State.SUSPENDED,
    Reason.SCHEDULED: State.WAITING,
    Reason.SOAKING: State.WAITING,
    Reason.WAITING_FOR_PREDECESSOR: State.WAITING,
    Reason.WAITING_FOR_SOURCE: State.WAITING,
    **dict.fromkeys(DRIFT_REASONS, State.DRIFTED),
}
_HEALTH_WORDS: dict[str, str] = {
    HealthState.HEALTHY: "Healthy",
    HealthState.PROGRESSING: "Not ready",
    HealthState.DEGRADED: State.DEGRADED,
}


def state_of(subject: Subject) -> State:
    """Returns the more urgent of result and health, by which lists are sorted, counted and coloured."""
    result, health = result_of(subject), health_of(subject)
    if not health or not health.is_broken or result == State.FAILED:
        return result
    if health.state == HealthState.DEGRADED:
        return State.DEGRADED
    return State.HEALTH_UNKNOWN if result == State.SUCCEEDED else result


def result_of(subject: Subject) -> State:
    """Returns how the last run has ended, or what the next one waits for. The health has no say in that."""
    status, deleting = subject.status, subject.deleting
    if isinstance(subject, DeployItem) and subject.status.job_open and not subject.status.picked_up:
        return State.WAITING
    if status.phase in FAILED_PHASES:
        return State.FAILED
    if is_suspended(subject) and not deleting:
        return State.SUSPENDED
    if not isinstance(subject, Source) and subject.status.pending_approval:
        return State.NEEDS_APPROVAL
    if state := _BY_REASON.get(status.reason):
        return state
    if deleting:
        return State.DELETING
    if not status.phase:
        return State.WAITING
    # The spec of an item also changes for a job that will not run, as with `updateOnChangeOnly`.
    is_current = status.observed_generation == subject.metadata.generation or isinstance(subject, DeployItem)
    return State.SUCCEEDED if status.phase == Phase.SUCCEEDED and is_current else State.PROGRESSING


def health_word(state: str) -> str:
    """Returns a state of health in words that cannot be mistaken for the result that stands beside them."""
    return _HEALTH_WORDS.get(state, State.HEALTH_UNKNOWN)


def health_of(subject: Subject) -> Health | None:
    """What is being uninstalled is not expected to work, so it has no health."""
    if isinstance(subject, Source) or subject.deleting:
        return None
    health = subject.status.health
    if not health or health.state != HealthState.HEALTHY:
        return health
    # No deployer watches what is paused, so nothing would take a Healthy back.
    return None if subject.flag(names.PAUSED) or _is_half_installed(subject) else health


def _is_half_installed(subject: Subject) -> bool:
    """Until the first success, the health is only that of the parts which exist so far."""
    if not isinstance(subject, Installation) or subject.status.phase == Phase.SUCCEEDED:
        return False
    return not (subject.status.installed and subject.status.installed.snapshot)


def trouble_of(subject: Subject) -> Health | None:
    """Returns the health, unless it is Healthy."""
    health = health_of(subject)
    return health if health and health.state != HealthState.HEALTHY else None


def shown_phase(phase: str, health: Health | None) -> str:
    """Returns the phase for people, who would take "Succeeded" to mean that it works."""
    if not health or health.state != HealthState.DEGRADED or phase in FAILED_PHASES:
        return phase
    return health.state if phase in (Phase.SUCCEEDED, "Done") else f"{phase}, {health.state}"


def is_suspended(subject: Subject) -> bool:
    return subject.flag(names.PAUSED) or (isinstance(subject, Installation | Fleet) and subject.spec.suspend)


def message_of(subject: Subject) -> str:
    """Other deployers may report an error without a condition."""
    if not isinstance(subject, DeployItem):
        return subject.status.message
    status = subject.status
    if status.job_open and not status.picked_up:
        return ""
    return status.message or (status.last_error.message if status.last_error else "")


def summary_of(subject: Subject) -> str:
    """Returns the message, after the cause of a health that is Degraded or Unknown."""
    trouble, message = trouble_of(subject), message_of(subject)
    if not trouble or not trouble.is_broken or subject.status.phase in FAILED_PHASES:
        return message
    return "\n".join(filter(None, (trouble.message, message)))


def version_of(subject: Subject) -> str:
    """Returns the version that is installed or, for a Source, in use. It is empty if there is none."""
    if isinstance(subject, Installation):
        return subject.status.installed.version if subject.status.installed else ""
    if isinstance(subject, Fleet):
        return subject.status.history[-1].version if subject.status.history else ""
    if isinstance(subject, Source) and subject.status.image:
        return subject.status.ref
    if isinstance(subject, Source):
        return short_commit(subject.status.pin.revision) if subject.status.pin else ""
    return "" if isinstance(subject, DeployItem) else subject.status.version
