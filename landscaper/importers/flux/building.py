"""Builds folders with the code and the options that the manifest deployer will use for them."""

import json
from pathlib import Path

from landscaper.api.meta.base import Json
from landscaper.importers.flux.stack import Found, given
from landscaper.sdk._kustomize.confinement import kustomization_in
from landscaper.sdk.values import parse_yaml

# The top-level fields that kustomize 5 knows. It reads them in any case.
_KNOWN = """apiVersion kind metadata openapi namePrefix nameSuffix namespace commonLabels labels
commonAnnotations patchesStrategicMerge patchesJson6902 patches images imageTags replacements replicas vars
sortOptions resources components crds bases configMapGenerator secretGenerator helmGlobals helmCharts
helmChartInflationGenerator generatorOptions configurations generators transformers validators
buildMetadata""".lower().split()
_KNOWN_METADATA = {"name", "namespace", "labels", "annotations"}


def build_options(found: Found) -> Json:
    """Returns the `BuildOptions` for a Kustomization."""
    spec = found.spec
    edit = given(namespace=spec.get("targetNamespace"), patches=patches_in(spec))
    edit |= given(
        **{name: spec.get(name) for name in ("namePrefix", "nameSuffix", "images", "buildMetadata")}
    )
    return given(
        edit=edit,
        components=spec.get("components"),
        ignoreMissingComponents=spec.get("ignoreMissingComponents"),
        dropFields=found.unknown_fields,
    )


def patches_in(fields: Json) -> list[Json]:
    """Returns the `patches`, with those that older versions of Flux had in two other fields."""
    merges = [{"patch": json.dumps(each)} for each in fields.get("patchesStrategicMerge") or ()]
    operations = [
        each | {"patch": json.dumps(each.get("patch"))} for each in fields.get("patchesJson6902") or ()
    ]
    return [*merges, *(fields.get("patches") or ()), *operations]


def kustomization_fields(folder: Path) -> Json:
    file = kustomization_in(folder)
    fields = parse_yaml(file.read_bytes(), file.name) if file else None
    return fields if isinstance(fields, dict) else {}


def unknown_fields(folder: Path) -> list[str]:
    """Dropping all of `metadata` does not change what is built."""
    return [
        name
        for name, value in kustomization_fields(folder).items()
        if name.lower() not in _KNOWN or (name == "metadata" and not _KNOWN_METADATA.issuperset(value or ()))
    ]
