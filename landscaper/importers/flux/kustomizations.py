"""Translates a Kustomization into a manifest item."""

import json

from landscaper.api import names
from landscaper.api.meta.base import Json
from landscaper.importers.flux import shared_fields
from landscaper.importers.flux.building import build_options
from landscaper.importers.flux.settings import FLUX_LABELS, is_part_of_flux
from landscaper.importers.flux.stack import GROUPS, Found, given
from landscaper.importers.flux.wiring import Wiring

MANIFEST = f"{names.GROUP}/kubernetes-manifest"


def manifest_item(wiring: Wiring, found: Found) -> Json:
    spec, stack = found.spec, wiring.stack
    source = wiring.folder(found, found.reference(spec.get("sourceRef")), str(spec.get("path") or ""))
    if not spec.get("prune") and spec.get("deletionPolicy") in ("Delete", "WaitForTermination"):
        stack.note(
            found, "deletionPolicy is not carried over; without `prune`, its objects are never deleted"
        )
    from_source = build_options(found) | given(
        # Flux objects that the import has not seen must fail, and not vanish.
        skipGroups=found.objects is not None and list(GROUPS),
        kustomize=given(patches=[*_without_flux_itself(found), *shared_fields.metadata_patches(found)]),
        policy=not spec.get("prune") and "keep",
    )
    config = given(
        fromSource=from_source | shared_fields.substitution(wiring, found, found, spec.get("postBuild")),
        readinessChecks=given(
            disableDefault=not spec.get("wait"), cel=shared_fields.cel_checks(stack, found)
        ),
        recreate=spec.get("force"),
        ignoreFields=shared_fields.ignored_fields(stack, found, spec.get("ignore")),
    )
    return given(
        type=MANIFEST,
        timeout=spec.get("timeout") or spec.get("interval"),
        source=source,
        config=config | shared_fields.identity(wiring, found),
    )


def _without_flux_itself(found: Found) -> list[Json]:
    own = [obj for obj in found.objects or () if is_part_of_flux(obj)]
    patch = json.dumps({"$patch": "delete", "apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}})
    patches = []
    for name, value in FLUX_LABELS.items():
        if kinds := sorted({obj["kind"] for obj in own if obj["metadata"]["labels"].get(name) == value}):
            target = {"kind": "|".join(kinds), "labelSelector": f"{name}={value}"}
            patches.append({"target": target, "patch": patch})
    return patches
