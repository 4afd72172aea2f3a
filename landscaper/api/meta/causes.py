"""Why an object is in its current state, as data.

Programs read the `Reason` and the other fields of a `Cause`. Messages for people are made from a `Cause`,
and nothing ever parses them back.
"""

from enum import StrEnum

from pydantic import ConfigDict

from landscaper.api.meta.base import Model, Resource


class Reason(StrEnum):
    """Every reason that Landscaper reports. Other deployers may report their own."""

    # The phase is Succeeded.
    SUCCEEDED = "Succeeded"
    DRIFTED = "Drifted"
    DRIFT_UNKNOWN = "DriftUnknown"
    RESTART_NEEDED = "RestartNeeded"
    PINNED = "Pinned"
    DRY_RUN = "DryRun"

    # These are the reasons of a health that is not Healthy, together with Progressing.
    DEGRADED = "Degraded"
    UNKNOWN = "Unknown"
    # The code of a health whose trouble is only in objects that no job waits for, such as a CronJob.
    NOT_AWAITED = "NotAwaited"

    # Work goes on.
    PROGRESSING = "Progressing"
    DELETING = "Deleting"
    ROLLING_BACK = "RollingBack"
    RETRYING = "Retrying"
    INTERNAL_ERROR = "InternalError"

    # Something else must happen first.
    WAITING = "Waiting"
    WAITING_FOR_APPROVAL = "WaitingForApproval"
    WAITING_FOR_DELETION = "WaitingForDeletion"
    WAITING_FOR_IMPORTERS = "WaitingForImporters"
    WAITING_FOR_JOB = "WaitingForJob"
    WAITING_FOR_PREDECESSOR = "WaitingForPredecessor"
    WAITING_FOR_SOURCE = "WaitingForSource"
    MISSING_CONTEXT = "MissingContext"
    MISSING_DEPENDENCY = "MissingDependency"
    MISSING_IMPORT = "MissingImport"
    MISSING_SNAPSHOT = "MissingSnapshot"
    NO_DEPLOYER = "NoDeployer"
    SCHEDULED = "Scheduled"
    SOAKING = "Soaking"
    SUSPENDED = "Suspended"
    UNREADABLE = "Unreadable"

    # The phase is Failed or DeleteFailed.
    FAILED = "Failed"
    INVALID_INPUT = "InvalidInput"
    DEPLOY_FAILED = "DeployFailed"
    EXPORT_FAILED = "ExportFailed"
    HOOK_FAILED = "HookFailed"
    DELETE_HOOK_FAILED = "DeleteHookFailed"
    FETCH_FAILED = "FetchFailed"
    SOURCE_FAILED = "SourceFailed"
    SEND_FAILED = "SendFailed"
    VERIFICATION_FAILED = "VerificationFailed"
    SYNC_FAILED = "SyncFailed"
    INTERRUPTED = "Interrupted"
    ORPHANED = "Orphaned"
    PICKUP_TIMEOUT = "PickupTimeout"
    REFUSED = "Refused"
    ROLLBACK_FAILED = "RollbackFailed"
    ROLLED_BACK = "RolledBack"
    TIMEOUT = "Timeout"

    # A Module cannot be resolved.
    CONFLICT = "Conflict"
    CYCLE = "Cycle"
    MISSING_VALUE = "MissingValue"
    UNKNOWN_MODULE = "UnknownModule"

    # Only `landscaper explain` reports these, because no controller acts in these states.
    NOT_OBSERVED = "NotObserved"
    PAUSED = "Paused"

    # These are values of `Cause.code`, which narrows InvalidInput and ExportFailed down.
    DUPLICATE_EXPORT = "DuplicateExport"
    INVALID_YAML = "InvalidYaml"
    MISSPELT_FIELD = "MisspeltField"
    NOT_READ_OFFLINE = "NotReadOffline"
    UNDEFINED_VARIABLE = "UndefinedVariable"
    UNKNOWN_EXPORT = "UnknownExport"


DRIFT_REASONS = (Reason.DRIFTED, Reason.DRIFT_UNKNOWN)


class ImportProblem(StrEnum):
    MISSING = "Missing"
    KEY_MISSING = "KeyMissing"
    NOT_GRANTED = "NotGranted"
    UPSTREAM_FAILED = "UpstreamFailed"


class BlockedImport(Model):
    name: str
    """The name of the data import."""
    problem: str
    """Missing, KeyMissing, NotGranted or, for an import from another namespace, UpstreamFailed."""


class CauseObject(Model):
    kind: str
    """The kind of the object in which the cause lies: Installation, DeployItem, Fleet or Module."""
    name: str
    """The name of the object in which the cause lies. It is in the same namespace."""


class Cause(Model):
    # The API server then tracks one owner for the cause, and not one for each of its fields.
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-map-type": "atomic"})

    reason: str
    """The cause as one word for programs. It is also the reason of the Ready condition."""
    code: str = ""
    """A more exact word for some failures, such as UndefinedVariable or InvalidYaml."""
    path: str = ""
    """The place in the Installation tree where the cause lies, such as shop/database/main."""
    object: CauseObject | None = None
    """The object in which the cause lies."""
    detail: str = ""
    """A description for people of what is wrong or what is being waited for."""
    waiting_for: str = ""
    """The name of the Installation that must settle first, as with the reason WaitingForPredecessor."""
    blocked_imports: tuple[BlockedImport, ...] = ()
    """The data imports that are waited for. A viewer may not be allowed to look at what they name."""
    next_action: str = ""
    """What a person can do about the cause, if there is a particular action to take."""
    consequence: str = ""
    """What else the cause has stopped, such as a rollback or a Fleet's wave."""

    @property
    def text(self) -> str:
        """The message without its path."""
        return "\n".join(filter(None, (self.detail, self.next_action, self.consequence)))

    @property
    def message(self) -> str:
        return ": ".join(filter(None, (self.path, self.text)))

    def originates_in(self, resource: Resource) -> bool:
        """Returns whether the cause lies in this object itself, and not in one of the objects below it."""
        if not self.object:
            return False
        return (self.object.kind, self.object.name) == (resource.kind.name, resource.name)

    def with_next_action(self, action: str) -> "Cause":
        return self.replace(next_action=f"{self.next_action}\n{action}".lstrip())

    def with_consequence(self, consequence: str) -> "Cause":
        return self.replace(consequence=f"{self.consequence}\n{consequence}".lstrip())
