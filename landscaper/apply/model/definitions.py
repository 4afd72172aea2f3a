"""Compares two versions of a CRD by the API versions and fields that they define."""

from collections.abc import Iterator
from typing import Any

from landscaper.api.meta.base import Json


def defines_only_a_part_of(definition: Json, other: Json) -> bool:
    """Whether the CRD lacks something that the other has, and adds nothing, as an older copy of it does."""
    return _defined(definition) < _defined(other)


def _defined(definition: Json) -> set[tuple[str, ...]]:
    versions = _at(definition, "spec", "versions")
    return {
        path
        for version in (versions if isinstance(versions, list) else ())
        for path in _paths(_at(version, "schema", "openAPIV3Schema"), (str(_at(version, "name")),))
    }


def _paths(schema: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    yield path
    properties = _at(schema, "properties")
    for name, inner in properties.items() if isinstance(properties, dict) else ():
        yield from _paths(inner, (*path, name))
    for members in ("items", "additionalProperties"):
        if inner := _at(schema, members):
            yield from _paths(inner, (*path, ""))


def _at(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value
