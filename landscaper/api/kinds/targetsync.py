"""TargetSync: makes a Target for each Secret that holds a kubeconfig."""

from datetime import datetime

from pydantic import Field

from landscaper.api.meta.base import KeyReference, Model, Resource, our_kind
from landscaper.api.meta.selectors import Selector
from landscaper.api.meta.status import READY_COLUMNS, ReadyStatus


class TokenRotation(Model):
    enabled: bool = False
    """Not supported: a TargetSync that asks for it fails."""


class TargetSyncSpec(Model):
    secret_ref: KeyReference | None = None
    """A kubeconfig for the cluster that has the Secrets. Without it, they are in this namespace."""
    source_namespace: str = ""
    """With `secretRef`: their namespace there."""
    secret_name_expression: str = Field("", max_length=1000)
    """A regular expression that their names must contain; * is any."""
    secret_selector: Selector | None = None
    """Labels that they must have."""
    key: str = "kubeconfig"
    """Their key with the kubeconfig. Secrets without it are passed over."""
    copy_labels: tuple[str, ...] = ()
    """Labels that go from each Secret, and from its Cluster API Cluster, to its Target; * is all."""
    create_target_to_source: bool = False
    """Also makes a Target from `secretRef`."""
    target_to_source_name: str = ""
    """Its name; by default `sourceNamespace`."""
    shoot_name_expression: str = ""
    """Not supported: a TargetSync that sets it fails."""
    token_rotation: TokenRotation | None = None
    """Not supported."""


class TargetSyncStatus(ReadyStatus):
    targets: int = 0
    """How many Targets it keeps."""
    last_errors: tuple[str, ...] = ()
    """What went wrong in the last pass."""
    last_update_time: datetime | None = None
    """Landscaper's field; not written."""
    last_token_rotation_time: datetime | None = None
    """Landscaper's field; not written."""


class TargetSync(Resource):
    """Keeps a Target, of the same name, for each Secret that it selects."""

    kind = our_kind("TargetSync", "targetsyncs")
    short_names = ("tgs",)
    columns = READY_COLUMNS

    spec: TargetSyncSpec
    """Which Secrets."""
    status: TargetSyncStatus = TargetSyncStatus()
    """Whether the Targets are current."""
