"""The configuration of a manifest item."""

from typing import Any, Literal

from landscaper.sdk import ApplyOptions, Config, GuardsData, Manifest


class SourceOptions(Config):
    kustomize: dict[str, Any] | None = None
    """Fields of a kustomization to apply on top of the objects, such as `namespace`, `images` or inline
    `patches`."""
    drop_fields: tuple[str, ...] = ()
    """Top-level fields of the folder's kustomization to leave out. Flux ignores unknown fields, but
    kustomize refuses them."""
    skip_groups: tuple[str, ...] = ()
    """API groups whose objects are left out."""
    policy: GuardsData[Literal["manage", "keep", "observe"]] = "manage"
    """`keep` never deletes the objects. `observe` applies nothing, and waits until they are ready."""


class ManifestConfig(ApplyOptions):
    manifests: GuardsData[tuple[Manifest, ...] | None] = None
    """Objects to apply, besides those of the item's `source`. To have none at all, give an empty list."""
    from_source: GuardsData[SourceOptions] = SourceOptions()
    """How to treat the objects of the item's `source`."""
    namespace: str = "default"
    """The namespace for objects that name none."""
