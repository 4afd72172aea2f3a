"""DeployItemPreview: asks a deployer what a job would change.

It is a kind of its own, so that no deployer can mistake a preview for a DeployItem and apply it.
"""

from datetime import datetime
from typing import ClassVar, Literal

from pydantic import Field

from landscaper.api.kinds.deployitem import DeployerInfo, DeployItemSpec
from landscaper.api.meta.base import (
    Duration,
    Json,
    LocalReference,
    Model,
    Name,
    ObjectMeta,
    Resource,
    our_kind,
)

Action = Literal["create", "update", "replace", "delete", "run"]
PreviewPhase = Literal["Progressing", "Succeeded", "Failed", "Unavailable"]

# The key in the Secret that `inputsRef` names.
INPUTS_KEY = "inputs"
MAX_OTHERS = 63


class PreviewInputs(Model):
    """The content of the Secret that `inputsRef` names. It is stored as gzipped JSON."""

    objects: tuple[Json, ...] = ()
    """The Secrets, Targets and Contexts as they would be when the job runs."""
    public_words: tuple[str, ...] | None = None
    """For a sealed item, whose configuration is sensitive, the words that cannot reveal a secret."""
    short_secrets: tuple[str, ...] = ()
    """The sensitive values that are too short to be masked in other messages."""
    others: dict[str, "PreviewInputs"] = Field(default_factory=dict)
    """The inputs of the jobs in `spec.others` that have any, by their positions in that list."""


class ReportedObjects(Model):
    """The content of the Secret that `objectsRef` names. It is stored as gzipped JSON under `inputs`."""

    applied: tuple[Json, ...] = ()
    """The new and changed objects, as the API server would store them."""
    deleted: tuple[Json, ...] = ()
    """The `kind`, `namespace` and `name` of each object that would be pruned."""


class PreviewedJob(Model):
    item: DeployItemSpec
    """The spec that the DeployItem would have."""
    item_name: Name
    """The name of the live DeployItem whose state is read. The item does not have to exist."""
    action: Literal["Apply", "Delete"] = "Apply"
    """The kind of job to preview. The default is Apply."""


class DeployItemPreviewSpec(PreviewedJob):
    others: tuple[PreviewedJob, ...] = Field((), max_length=MAX_OTHERS)
    """More jobs to preview, of the same type and Target. The deployer may leave any of them unanswered."""
    deleted_roots: tuple[str, ...] = ()
    """The root Installations that would be uninstalled too. What their items want then protects nothing."""
    inputs_ref: LocalReference | None = None
    """A Secret with objects that the job would read, but that are not stored yet."""
    reports_objects: bool = False
    """Whether to return the objects that the job would write and that Installations can depend on."""
    ttl: Duration = "10m"
    """How long until the core controller deletes the preview. The default is 10m, and the limit is a day."""


class FieldChange(Model):
    path: str
    """The path of the field that would change."""
    before: str | None = None
    """The field's current value, as text with secrets masked. It is absent if the field has no value. For a
    long text, it holds only the lines that would be removed.
    """
    after: str | None = None
    """The field's new value, as text with secrets masked. It is absent if the field would have no value. For
    a long text, it holds only the lines that would be added.
    """


class ObjectChange(Model):
    action: Action
    """What the job would do to the object or resource."""
    subject: str
    """What would change, such as a Kubernetes object or a Terraform resource."""
    fields: tuple[FieldChange, ...] = ()
    """The fields that would change."""
    more_fields: int = 0
    """How many changed fields were left out for lack of room."""
    taken_from: str = ""
    """The DeployItem that manages the object now, if the job would take it over from another item."""


class DeployItemPreviewStatus(Model):
    phase: PreviewPhase | None = None
    """The phase of the preview. Failed means that the job would fail, and Unavailable means that the deployer
    cannot tell what it would do.
    """
    message: str = ""
    """Why the job would fail, or why no preview is available."""
    refused: bool = False
    """Whether the API server has refused an object, whatever the values known after apply turn out to be."""
    deployer: DeployerInfo | None = None
    """The deployer that made the preview."""
    changes: tuple[ObjectChange, ...] = ()
    """The changes that the job would make."""
    more_changes: int = 0
    """How many changes were left out for lack of room."""
    approvals: tuple[str, ...] = ()
    """The changes for which the job would ask for approval."""
    destroys: tuple[str, ...] = ()
    """The data that the job would destroy without asking, because its configuration turns approvals off."""
    export_ref: LocalReference | None = None
    """A Secret with the exports that the item would have, as JSON under the key `config`. It is absent if not
    even their names are known.
    """
    objects_ref: LocalReference | None = None
    """A Secret with the objects that `reportsObjects` asks for."""
    unknown_exports: tuple[str, ...] = ()
    """The exports that hold "(known after apply)" in place of a value."""
    others_refs: tuple[LocalReference, ...] = ()
    """The Secrets with the answers to `spec.others`. Each key is a position in that list, and its value is
    gzipped JSON with `status`, `exports` and `sensitiveExports`.
    """

    @property
    def is_final(self) -> bool:
        return self.phase not in (None, "Progressing")


class PreviewAnswer(Model):
    """The answer to one of `spec.others`."""

    status: DeployItemPreviewStatus
    exports: Json | None = None
    sensitive_exports: tuple[str, ...] = ()


class _DatedMeta(ObjectMeta):
    creation_timestamp: datetime | None = None


class DeployItemPreview(Resource):
    """Asks a deployer what a job would change. `landscaper plan` creates these objects."""

    kind = our_kind("DeployItemPreview", "deployitempreviews")
    short_names = ("dip",)
    columns: ClassVar = {"Item": ".spec.itemName", "Phase": ".status.phase", "Message": ".status.message"}

    metadata: _DatedMeta
    spec: DeployItemPreviewSpec
    """The job to preview."""
    status: DeployItemPreviewStatus = DeployItemPreviewStatus()
    """The result of the preview, which the deployer writes."""
