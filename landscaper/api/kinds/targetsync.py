"""TargetSync: makes a Target for each Secret that holds a kubeconfig."""

from datetime import datetime

from pydantic import Field

from landscaper.api.meta.base import KeyReference, Model, Resource, our_kind
from landscaper.api.meta.selectors import Selector
from landscaper.api.meta.status import READY_COLUMNS, ReadyStatus


class TokenRotation(Model):
    enabled: bool = False
    """If true, the service account token in the kubeconfig of `secretRef` is renewed before it expires."""


class TargetSyncSpec(Model):
    secret_ref: KeyReference | None = None
    """A Secret with a kubeconfig for the cluster that holds the Secrets to sync. If it is not set, they are
    read from the TargetSync's own namespace.
    """
    source_namespace: str = ""
    """The namespace of the Secrets in the cluster that `secretRef` gives access to."""
    secret_name_expression: str = Field("", max_length=1000)
    """A regular expression that must match a part of a Secret's name. `*` matches every name."""
    secret_selector: Selector | None = None
    """A label selector that a Secret must match."""
    key: str = "kubeconfig"
    """The key under which each Secret holds its kubeconfig. Secrets without this key are skipped."""
    copy_labels: tuple[str, ...] = ()
    """The labels to copy to each Target from its Secret and its Cluster API Cluster. `*` copies all."""
    create_target_to_source: bool = False
    """If true, a Target is also created for the cluster that `secretRef` gives access to."""
    target_to_source_name: str = ""
    """The name of the Target that `createTargetToSource` creates. The default is `sourceNamespace`."""
    shoot_name_expression: str = ""
    """A regular expression for the names of Gardener Shoots in `sourceNamespace`, in place of Secrets. Each
    gets a Target with an admin kubeconfig that is renewed before it expires.
    """
    token_rotation: TokenRotation | None = None
    """Settings for renewing the token of `secretRef`."""


class TargetSyncStatus(ReadyStatus):
    targets: int = 0
    """The number of Targets that the TargetSync maintains."""
    last_errors: tuple[str, ...] = ()
    """The errors of the last sync."""
    last_update_time: datetime | None = None
    """A field of Gardener Landscaper. This controller does not write it."""
    last_token_rotation_time: datetime | None = None
    """When the token of `secretRef` was last renewed."""


class TargetSync(Resource):
    """Maintains a Target for each Secret that it selects. The Target has the name of the Secret."""

    kind = our_kind("TargetSync", "targetsyncs")
    short_names = ("tgs",)
    columns = READY_COLUMNS

    spec: TargetSyncSpec
    """The Secrets to create Targets for."""
    status: TargetSyncStatus = TargetSyncStatus()
    """Whether the Targets are up to date."""
