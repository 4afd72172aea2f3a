"""Ties what an item's deployer will fetch to the digests that the component's signature covers.

The addresses in a descriptor are not signed, and a tag can be moved after the verification.
"""

from collections.abc import Iterator

from landscaper.api import names
from landscaper.api.files.components import NO_DIGEST, Blob, Components, image_reference
from landscaper.api.kinds.deployitem import DeployItemSpec
from landscaper.api.meta.base import Json

_HELM, _CONTAINER = names.qualified_type("helm"), names.qualified_type("container")


def pinned(spec: DeployItemSpec, components: Components | None) -> DeployItemSpec:
    if not components or not components.is_signed or not spec.config:
        return spec
    config, chart = dict(spec.config), spec.config.get("chart")
    looks_up = "componentDescriptor" in config
    if spec.type == _CONTAINER and "image" in config:
        config["image"] = _with_digest(config["image"], components)
    if spec.type == _HELM and isinstance(chart, dict):
        config["chart"], looks_up = _chart(dict(chart), components), "fromResource" in chart
    return spec.replace(config=config, signed_components=components.fingerprints if looks_up else None)


def _chart(chart: Json, components: Components) -> Json:
    if "ref" in chart:
        chart["ref"] = _with_digest(chart["ref"], components)
    if isinstance(listed := chart.get("helmChartRepo"), dict):
        wanted = tuple(str(listed.get(f"helmChart{field}", "")) for field in ("RepoUrl", "Name", "Version"))
        if blob := next((each for each in _blobs(components) if each.chart_address == wanted), None):
            del chart["helmChartRepo"]
            chart["resourceRef"] = blob.key
    return chart


def _with_digest(address: object, components: Components) -> object:
    if isinstance(address, str) and "@" not in address:
        for blob in _blobs(components):
            if image_reference({"access": blob.access}) == address.removeprefix("oci://") and blob.digest:
                return address if blob.digest.value == NO_DIGEST else f"{address}@{blob.digest.manifest}"
    return address


def _blobs(components: Components) -> Iterator[Blob]:
    for component in components.by_id.values():
        yield from map(component.blob_of, component.descriptor["component"]["resources"])
