"""What an operator decides about the pods that a deployer starts."""

from pydantic import Field

from landscaper.api.meta.base import Json, Model


class PodSettings(Model):
    image: str
    """An image with Landscaper, and with the programs that the deployer runs in the pod."""
    image_pull_policy: str = "IfNotPresent"
    service_accounts: bool = True
    """Whether an item may ask for the token of a ServiceAccount of its namespace."""
    spare_namespace: str = ""
    """Where a pod starts if the item's namespace is being deleted, and the pod needs nothing from there."""
    env: tuple[Json, ...] = ()
    volume_mounts: tuple[Json, ...] = ()
    resources: Json = Field(default_factory=dict)
    """For the container that does the work, like `env` and `volumeMounts`."""
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    volumes: tuple[Json, ...] = ()
    image_pull_secrets: tuple[Json, ...] = ()
    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: tuple[Json, ...] = ()
    priority_class_name: str | None = None
    runtime_class_name: str | None = None
