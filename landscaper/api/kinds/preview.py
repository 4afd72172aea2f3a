"""DeployItemPreview: a question to a deployer. Being a kind of its own, it cannot be taken for work."""

from typing import ClassVar, Literal

from landscaper.api.kinds.deployitem import DeployerInfo, DeployItemSpec
from landscaper.api.meta.base import Duration, Json, LocalReference, Model, Name, Resource, our_kind

Action = Literal["create", "update", "replace", "delete", "run"]
PreviewPhase = Literal["Progressing", "Succeeded", "Failed", "Unavailable"]

# In the Secret that `inputsRef` names.
INPUTS_KEY = "inputs"


class PreviewInputs(Model):
    """Stored as gzipped JSON."""

    objects: tuple[Json, ...] = ()
    """Secrets, Targets and Contexts as they would be by the time of the job."""
    public_words: tuple[str, ...] | None = None
    """For a sealed item: the only words that its values may show."""


class DeployItemPreviewSpec(Model):
    item: DeployItemSpec
    """The spec that the item would have."""
    item_name: Name
    """The live item, whose state is read. It need not exist."""
    action: Literal["Apply", "Delete"] = "Apply"
    """The job to preview; Apply unless set."""
    inputs_ref: LocalReference | None = None
    """A Secret with objects that the job would read, but that are not stored yet."""
    ttl: Duration = "10m"
    """The core deletes the preview after this time: 10m unless set, and at most a day."""


class FieldChange(Model):
    path: str
    """The field."""
    before: str | None = None
    """Its value now, as masked text; absent if it has none. Of a long text, the lines that go."""
    after: str | None = None
    """The same for the value that it would have."""


class ObjectChange(Model):
    action: Action
    """What would happen."""
    subject: str
    """To what, such as an object or a Terraform resource."""
    fields: tuple[FieldChange, ...] = ()
    """The fields that would differ."""
    more_fields: int = 0
    """How many were left out for lack of room."""
    taken_from: str = ""
    """The item that manages it now, if that is another."""


class DeployItemPreviewStatus(Model):
    phase: PreviewPhase | None = None
    """Failed says that the job would fail, and Unavailable that the deployer cannot tell."""
    message: str = ""
    """Why."""
    deployer: DeployerInfo | None = None
    """Who has answered."""
    changes: tuple[ObjectChange, ...] = ()
    """What the job would do."""
    more_changes: int = 0
    """How many were left out for lack of room."""
    approvals: tuple[str, ...] = ()
    """What the job would ask a person."""
    export_ref: LocalReference | None = None
    """A Secret with the exports, as JSON under the key `config`. Absent if not even their names are known."""
    unknown_exports: tuple[str, ...] = ()
    """Those that hold "(known after apply)"."""


class DeployItemPreview(Resource):
    """Asks a deployer what a job would change. `landscaper plan` makes these."""

    kind = our_kind("DeployItemPreview", "deployitempreviews")
    short_names = ("dip",)
    columns: ClassVar = {"Item": ".spec.itemName", "Phase": ".status.phase", "Message": ".status.message"}

    spec: DeployItemPreviewSpec
    """The question."""
    status: DeployItemPreviewStatus = DeployItemPreviewStatus()
    """The deployer's answer."""

    @property
    def answered(self) -> bool:
        return self.status.phase not in (None, "Progressing")
