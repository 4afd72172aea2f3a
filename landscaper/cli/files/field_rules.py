"""Rules that span fields. The cluster holds them too; here they name the line, and need no cluster."""

from collections.abc import Iterator

from landscaper.api.meta.base import Json
from landscaper.formats.errors import BadInput
from landscaper.formats.versions import parse_range
from landscaper.formats.yaml import KeyPath

Breaches = Iterator[tuple[KeyPath, str]]


def breaches(obj: Json) -> Breaches:
    """Each with its place. The object fits its model."""
    match obj["kind"]:
        case "Installation":
            yield from _of_installation(obj["spec"], ["spec"])
        case "Fleet":
            yield from _of_fleet(obj["spec"])
        case "Source":
            yield from _of_source(obj["spec"])
        case "Module":
            yield from _of_range(obj["spec"].get("version"), ["spec", "version"])


def _of_installation(spec: Json, place: KeyPath) -> Breaches:
    if len(spec["blueprint"]) != 1:
        yield [*place, "blueprint"], "needs exactly one of source, inline, ref and path"
    for index, wanted in enumerate(spec.get("imports", {}).get("data", [])):
        if sum(bool(wanted.get(field)) for field in ("dataRef", "secretRef", "configMapRef")) != 1:
            yield (
                [*place, "imports", "data", index],
                "needs exactly one of dataRef, secretRef and configMapRef",
            )


def _of_fleet(spec: Json) -> Breaches:
    if ("targets" in spec) == ("members" in spec):
        yield ["spec"], "needs exactly one of targets and members"
    for field in ("snapshotRef", "revision", "rollback", "suspend"):
        if spec["template"].get(field, False) is not False:
            yield ["spec", "template", field], "has no place in a template; see the Fleet's own fields"
    yield from _of_installation(spec["template"], ["spec", "template"])


def _of_source(spec: Json) -> Breaches:
    given = [kind for kind in ("git", "oci") if kind in spec]
    if len(given) != 1:
        yield ["spec"], "needs exactly one of git and oci"
    for kind in given:
        if {"ref", "semver"} <= spec[kind].keys():
            yield ["spec", kind], "takes at most one of ref and semver"
        yield from _of_range(spec[kind].get("semver"), ["spec", kind, "semver"])


def _of_range(wanted: str | None, place: KeyPath) -> Breaches:
    try:
        parse_range(wanted or "*")
    except BadInput as error:
        yield place, f"is invalid: {error}"
