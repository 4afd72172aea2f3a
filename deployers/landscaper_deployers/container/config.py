"""The configuration of a container item."""

from typing import Any

from pydantic import Field

from landscaper.apply.model.options import ProviderConfig


class ContainerConfig(ProviderConfig):
    image: str = Field(min_length=1)
    """The image to run."""
    command: tuple[str, ...] = ()
    """Replaces the image's entrypoint, as in a pod."""
    args: tuple[str, ...] = ()
    """The arguments, as in a pod. Whoever may read pods sees them, so put secrets into `importValues`."""
    import_values: Any = None
    """Any value. The program finds it as JSON in the file IMPORTS_PATH."""
    component_descriptor: dict[str, Any] | None = None
    """The component for the file COMPONENT_DESCRIPTOR_PATH, as `ref` or `inline`."""
    blueprint: dict[str, Any] | None = None
    """The blueprint for the folder CONTENT_PATH, as `ref` or `inline`. The item's `source` goes before it."""
    service_account_name: str = ""
    """A ServiceAccount of the item's namespace, whose token the pod gets. By default it has none."""
