"""Finds the fields of an item's configuration that its deployer's schema does not name.

JSON Schema can only allow or forbid such a field. Here it is an error for a built-in deployer, unless
Gardener Landscaper has known it. For other deployers it is a warning, unless their schema forbids it or it
looks like a misspelling of a field that guards data.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.base import GUARDS_DATA, Json
from landscaper.base.errors import misspelt, nearest
from landscaper.formats.yaml import KeyPath

_OPEN_KEYWORDS = ("additionalProperties", "patternProperties", "unevaluatedProperties")
_STRICT_TYPES = (*names.BUILT_IN_TYPES, names.qualified_type("container"))
# Gardener Landscaper's deployers have or had these fields, so files that were written for them still do.
_GARDENER_FIELDS = (
    "deleteTimeout",
    "exports.defaultTimeout",
    "exports.exports.timeout",
    "exportsFromManifests.resource",
    "exportsFromManifests.timeout",
    "healthChecks",
    "kubeconfig",
    "readinessChecks.custom.timeout",
    "readinessChecks.timeout",
    "registryPullSecrets",
)
_WARNING = re.compile(r"config\.(.+?) is not a known field")


class UnknownConfigField(NamedTuple):
    path: KeyPath
    meant: str
    """The known field that was probably meant, or an empty string."""
    guards_data: bool
    """Whether it is a near miss of a field that guards data."""
    forbidden: bool
    """Whether the schema has `additionalProperties: false` here."""

    @property
    def name(self) -> str:
        """The path without the indexes of lists."""
        return ".".join(key for key in self.path if isinstance(key, str))

    def is_refused(self, item_type: str) -> bool:
        is_stray = item_type in _STRICT_TYPES and self.name not in _GARDENER_FIELDS
        return self.guards_data or self.forbidden or is_stray

    @property
    def problem(self) -> str:
        """The rest of a sentence that starts with the field's path."""
        hint = f' (did you mean "{self.meant}"?)' if self.meant else ""
        return f"is not a known field{hint}" + ("; ignoring it could lose data" if self.guards_data else "")


def ignored_fields(item: DeployItem) -> tuple[str, ...]:
    """Returns the names of the unknown fields with which an earlier release has accepted the item.

    They stay accepted, so that an upgrade breaks neither the item nor a rollback. The only record that those
    releases have left of them is their warnings.
    """
    found = (_WARNING.match(re.sub(r"\[\d+\]", "", warning)) for warning in item.status.warnings)
    warned = {match[1] for match in found if match} if item.spec.type in _STRICT_TYPES else set()
    return tuple(sorted({*item.status.ignored_fields, *warned}.difference(_GARDENER_FIELDS)))


def split_unknown_fields(schema: Json, config: Any) -> tuple[Any, list[UnknownConfigField]]:
    """Returns the configuration without its unknown and null fields, and the unknown fields."""
    unknown: list[UnknownConfigField] = []
    return _known_part(schema, [schema], config, (), unknown), unknown


def _known_part(
    root: Json, schemas: list[Any], value: Any, path: KeyPath, unknown: list[UnknownConfigField]
) -> Any:
    if not schemas or not isinstance(value, dict | list):
        return value
    nodes = list(_alternatives(root, schemas))
    if isinstance(value, list):
        return [
            _known_part(root, _entry_schemas(nodes, index), each, (*path, index), unknown)
            for index, each in enumerate(value)
        ]
    fields: dict[str, list[Any]] = {}
    for node in nodes:
        for name, field in node["properties"].items() if isinstance(node.get("properties"), dict) else ():
            fields.setdefault(name, []).append(field)
    others = [node["additionalProperties"] for node in nodes if "additionalProperties" in node]
    is_open = not fields or any(
        node.get(word, False) is not False for node in nodes for word in _OPEN_KEYWORDS
    )
    known = {}
    for key, member in value.items():
        if key in fields:
            if member is not None:
                known[key] = _known_part(root, fields[key], member, (*path, key), unknown)
            continue
        meant = misspelt(key, fields)
        guards_data = any(
            each.get(GUARDS_DATA) is True for each in _alternatives(root, fields.get(meant, ()))
        )
        if is_open and not guards_data:
            known[key] = _known_part(root, others, member, (*path, key), unknown)
        else:
            unknown.append(
                UnknownConfigField((*path, key), meant or nearest(key, fields), guards_data, False in others)
            )
    return known


def _entry_schemas(nodes: list[Json], index: int) -> list[Any]:
    found = []
    for node in nodes:
        leading = node.get("prefixItems", node.get("items"))
        by_position = isinstance(leading, list) and index < len(leading)
        found.append(leading[index] if isinstance(leading, list) and by_position else node.get("items"))
    return found


def _alternatives(root: Json, schemas: Iterable[Any]) -> Iterator[Json]:
    """Yields the schemas, and all that they combine or refer to. A field is known if any of them names it."""
    pending, seen = list(schemas), set[int]()
    for node in pending:
        if not isinstance(node, dict) or id(node) in seen:
            continue
        seen.add(id(node))
        yield node
        pending += [_referred(root, node.get("$ref")), node.get("then"), node.get("else")]
        for keyword in ("allOf", "anyOf", "oneOf"):
            pending += node[keyword] if isinstance(node.get(keyword), list) else ()
        if isinstance(node.get("dependentSchemas"), dict):
            pending += node["dependentSchemas"].values()


def _referred(root: Json, reference: Any) -> Any:
    if not isinstance(reference, str) or reference.partition("/")[0] != "#":
        return None
    node: Any = root
    for segment in unquote(reference).split("/")[1:]:
        if isinstance(node, list):
            node = {str(index): each for index, each in enumerate(node)}
        node = node.get(segment.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node
