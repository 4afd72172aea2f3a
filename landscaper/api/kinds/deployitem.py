"""DeployItem: the contract between the core and a deployer."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from landscaper.api import names
from landscaper.api.kinds.source import Pin
from landscaper.api.meta.base import (
    Duration,
    Json,
    LocalReference,
    Model,
    Name,
    ObjectReference,
    Resource,
    label_column,
    our_kind,
)
from landscaper.api.meta.status import FINAL_PHASES, READY_COLUMNS, ErrorReport, JobStatus

JobMode = Literal["DeferPrune", "Prune", "Drop"]

# Keys in the Secrets that `configRef` and `exportRef` name.
CONFIG_KEY = "config"
MASK_KEY = "mask"
# In the Secret that `source.secretRef` names.
FILES_KEY = "files"


class OnDelete(Model):
    skip_uninstall_if_cluster_removed: bool = False
    """Delete the item without uninstalling if its Target no longer exists."""


class ItemSource(Model):
    pin: Pin | None = None
    """A revision of a Source."""
    secret_ref: LocalReference | None = None
    """In place of `pin`: an immutable Secret with files of the blueprint."""
    path: str = ""
    """The folder within either."""


class DeployItemSpec(Model):
    type: Name
    """Which deployer serves this item."""
    target: ObjectReference | None = None
    """The Target to deploy to."""
    context: str = ""
    """The Context that holds credentials for registries and chart repositories."""
    config: Json | None = None
    """The deployer's configuration."""
    config_ref: LocalReference | None = None
    """In place of `config`: an immutable Secret with it under the key `config`."""
    source: ItemSource | None = None
    """Files for the deployer."""
    timeout: Duration | None = None
    """How long a job may take from its pickup: 10m unless set, and endless with "none"."""
    update_on_change_only: bool = False
    """Forced and scheduled runs skip this item unless it changed or failed."""
    on_delete: OnDelete | None = None
    """Options for deletion."""


class DeployerInfo(Model):
    name: str
    """The deployer's name."""
    identity: str
    """Which installation of that deployer."""
    version: str
    """Its version."""


class DeployItemStatus(JobStatus):
    job_id_generation_time: datetime | None = Field(None, alias="jobIDGenerationTime")
    """When the core asked for the current job."""
    job_mode: JobMode | None = None
    """For SDK deployers. DeferPrune: apply, but remove nothing. Prune: remove what was deferred.
    Drop: uninstall, but ask before destroying data."""
    last_reconcile_time: datetime | None = None
    """When a deployer last picked up a job."""
    deployer: DeployerInfo | None = None
    """Who picked it up."""
    interruptible: bool = False
    """The deployer ends its job when the annotation landscaper.gardener.cloud/interrupt-job names it."""
    job_wanted: bool = False
    """The deployer has found drift that takes a job to repair, and asks the core for one."""
    export_ref: ObjectReference | None = None
    """A Secret with the item's exports, as JSON under the key `config`."""
    provider_status: Json | None = None
    """Whatever the deployer wants to show or remember."""
    first_error: ErrorReport | None = None
    """The first error of the job, as Landscaper's deployers record it."""
    last_errors: tuple[ErrorReport, ...] = ()
    """Recent errors, as Landscaper's deployers record them."""
    deploy_item_phase: str = ""
    """An older copy of `phase` that Landscaper's deployers may write."""

    @property
    def job_open(self) -> bool:
        return self.job_id != self.job_id_finished

    @property
    def picked_up(self) -> bool:
        started = bool(self.transition_times and self.transition_times.init_time)
        return started or self.phase not in ("", *FINAL_PHASES)


class DeployItem(Resource):
    """One piece of work for one deployer. The core makes these from blueprints."""

    kind = our_kind("DeployItem", "deployitems")
    short_names = ("di",)
    columns = {"Installation": label_column(names.INSTALLATION), "Type": ".spec.type"} | READY_COLUMNS

    spec: DeployItemSpec
    """What to deploy, and where."""
    status: DeployItemStatus = DeployItemStatus()
    """The core starts a job by writing a new `jobID`; the deployer writes the rest."""

    @property
    def installation(self) -> str | None:
        return self.metadata.labels.get(names.INSTALLATION)

    @property
    def short_name(self) -> str:
        """Its name in the blueprint."""
        return self.metadata.annotations.get(names.ITEM_NAME, self.name)
