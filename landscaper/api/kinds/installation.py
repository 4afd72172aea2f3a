"""Installation: one call of a blueprint."""

from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from landscaper.api import names
from landscaper.api.kinds.history import Installed, Revision, Rollback, RollbackPolicy
from landscaper.api.kinds.source import SourceFolder
from landscaper.api.kinds.wiring import Wiring
from landscaper.api.meta.base import (
    Duration,
    Json,
    Model,
    Name,
    ObjectReference,
    Resource,
    our_kind,
    validation_rules,
)
from landscaper.api.meta.causes import Cause
from landscaper.api.meta.status import READY_COLUMNS, JobStatus
from landscaper.formats.folders import Folder


class InlineBlueprint(Model):
    filesystem: Any
    """The blueprint's folder: a map is a folder, a string a file."""

    @cached_property
    def folder(self) -> Folder:
        return Folder.from_inline(self.filesystem)


class BlueprintResource(Model):
    resource_name: Name
    """A resource of the Installation's component version."""


class BlueprintLocation(Model):
    model_config = validation_rules(
        (
            "[has(self.inline), has(self.ref), has(self.source), has(self.path)].exists_one(given, given)",
            "needs exactly one of source, inline, ref and path",
        )
    )

    source: SourceFolder | None = None
    """A folder of a Source."""
    inline: InlineBlueprint | None = None
    """The blueprint itself."""
    ref: BlueprintResource | None = None
    """A blueprint in a component version."""
    path: str | None = None
    """In a sub-Installation, a folder of the parent's blueprint. On a root, only in files given to
    `landscaper apply`, which packs the folder inline."""


class ComponentReference(Model):
    component_name: Name
    """The component's name."""
    version: Name
    """Its version."""
    repository_context: Json | None = None
    """Its repository, if not that of the Context."""


class ComponentLocation(Model):
    ref: ComponentReference | None = None
    """A component version in a repository."""
    inline: Json | None = None
    """The component descriptor itself."""


class Schedule(Model):
    interval: Duration | None = None
    """The time between runs."""
    cron_spec: str = ""
    """A cron schedule, which wins over `interval`."""


class RetrySchedule(Schedule):
    number_of_reconciles: int | None = Field(None, ge=0)
    """How often to try; without it, for ever."""


class AutomaticReconcile(Model):
    succeeded_reconcile: Schedule | None = None
    """Reruns after a success, every 24h unless set."""
    failed_reconcile: RetrySchedule | None = None
    """Reruns after a failure, every 5m unless set."""


class Verification(Model):
    signature_name: str
    """The signature to check."""


class SnapshotReference(Model):
    name: Name
    """The Secret with the parent's snapshot."""
    sealed: bool = False
    """The values, mappings and inline blueprint may be sensitive, and stand in the snapshot only."""
    of_fleet: bool = False
    """It is a Fleet's, and holds the blueprint and the value of each import."""


class InstallationSpec(Wiring):
    model_config = validation_rules(
        (
            "!has(self.blueprint.path) || has(self.snapshotRef)",
            "is for files given to `landscaper apply`; in the API use blueprint.source or blueprint.inline",
            ".blueprint.path",
        ),
        *(
            (
                f"!has(self.snapshotRef) || has(self.snapshotRef.ofFleet) || !has(self.{name})",
                "is for root Installations, which restore their whole tree",
                f".{name}",
            )
            for name in ("revision", "rollback")
        ),
    )

    blueprint: BlueprintLocation
    """The blueprint to call."""
    component_descriptor: ComponentLocation | None = None
    """The component version that the blueprint belongs to."""
    context: str = ""
    """The Context to use; `default` unless set."""
    automatic_reconcile: AutomaticReconcile | None = None
    """Runs on a schedule, besides those that a change causes."""
    suspend: bool = False
    """Starts no run and no job in this tree, and repairs no drift. Deletion still works."""
    prune: Literal["safe", "always"] = "safe"
    """With `safe`, dropping something that holds data waits for approval."""
    rollback: RollbackPolicy | None = None
    """For roots: what to do when a run fails."""
    revision: int | None = Field(None, ge=1)
    """For roots: stays on this revision of the history, whatever the blueprint and the imports become."""
    revision_history_limit: int = Field(10, ge=1, le=100)
    """How many revisions a root keeps; 10 unless set."""
    verification: Verification | None = None
    """Signature verification is not supported: an Installation that asks for it fails."""
    snapshot_ref: SnapshotReference | None = None
    """Set by the core on sub-Installations and members of Fleets, which see nothing newer."""


class AutomaticReconcileStatus(Model):
    generation: int = 0
    """The generation for which the runs were counted."""
    number_of_reconciles: int = 0
    """Scheduled runs in a row."""
    last_reconcile_time: datetime | None = None
    """When the last one was started."""
    on_failed: bool = False
    """Whether they followed a failure."""


class ForcedRuns(Model):
    tree: int = 0
    """Of the whole tree."""
    own: int = 0
    """Of this Installation's own items."""


class Run(Model):
    number: int
    """Counts up from 1."""
    inputs: str
    """The digest of the inputs. Another digest starts another run."""
    snapshot: str
    """The Secret with the inputs and what they were rendered to."""
    generation: int
    """The generation that started the run."""
    origin: str = ""
    """Identifies what was last fetched for this run, from a Source or a component repository."""
    content: str = ""
    """The digest of the inputs without the counts of forced runs."""
    restores: int = 0
    """The revision whose inputs it runs on, in place of the latest ones."""
    has_hooks: bool = False
    """Drift is not repaired while such a run is under way, as its hooks may change anything."""
    items: dict[str, str] = Field(default_factory=dict)
    """The digest of each DeployItem, with which its job IDs begin."""
    pruning: bool = False
    """Everything new has succeeded, so what was dropped may go."""
    parts: str = ""
    """Once it has succeeded: the digest of the parts from which the exports were made."""
    exports: dict[str, str] = Field(default_factory=dict)
    """The digest of each object that was published."""


class DependentToTrigger(Model):
    name: str = ""
    """An Installation."""


class CachedSubinstallation(Model):
    spec_name: str = ""
    """Its name in the blueprint."""
    object_name: str = ""
    """Its name in the cluster."""


class SubinstallationCache(Model):
    active_subs: tuple[CachedSubinstallation, ...] = ()
    """Those that are wanted."""
    orphaned_subs: tuple[str, ...] = ()
    """Those that are not."""


class InstallationStatus(JobStatus):
    cause: Cause | None = None
    """The deepest cause of this state, as data. The Ready condition's message is made from it."""
    run: Run | None = None
    """The current or last run."""
    installed: Installed | None = None
    """What hooks and `upgradeFrom` compare a new run with."""
    revision: int = 0
    """The revision of a root that last succeeded."""
    history: tuple[Revision, ...] = ()
    """The revisions of a root, oldest first."""
    rollback: Rollback | None = None
    """Set from an automatic rollback until the inputs change."""
    sources: tuple[str, ...] = ()
    """The Sources that its items and descendants use. A new revision of one starts a run."""
    blocked_revision: str = ""
    """Identifies the Source's revision and the component version at which a run could not start."""
    forced: ForcedRuns = ForcedRuns()
    """How many runs were forced or scheduled. The counts are inputs, so raising one starts a run."""
    interrupted: int = 0
    """The number of the run that was interrupted."""
    phase_transition_time: datetime | None = None
    """When the phase last changed."""
    automatic_reconcile_status: AutomaticReconcileStatus | None = None
    """The count of scheduled runs."""
    imports_hash: str = ""
    """Landscaper's field; not written."""
    execution_ref: ObjectReference | None = None
    """Landscaper's field; not written."""
    dependents_to_trigger: tuple[DependentToTrigger, ...] = ()
    """Landscaper's field; not written."""
    sub_inst_cache: SubinstallationCache | None = None
    """Landscaper's field; not written."""


class Installation(Resource):
    """A call of a blueprint, with its imports and the keys of its exports."""

    kind = our_kind("Installation", "installations")
    short_names = ("inst",)
    columns = READY_COLUMNS

    spec: InstallationSpec
    """What to install."""
    status: InstallationStatus = InstallationStatus()
    """How far it has come, and why not further."""

    @property
    def parent(self) -> str | None:
        return self.metadata.labels.get(names.PARENT)

    @property
    def path(self) -> str:
        """Its name for people, such as shop/database."""
        return self.metadata.annotations.get(names.PATH, self.name) if self.parent else self.name

    @property
    def short_name(self) -> str:
        """Its name among its siblings."""
        return (
            self.metadata.annotations.get(names.SUBINSTALLATION_NAME, self.name) if self.parent else self.name
        )
