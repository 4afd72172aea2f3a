"""Finds the variables and the outputs that a Terraform module declares. It runs no program."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from landscaper.base.errors import BadInput
from landscaper.engine.reads.hcl import Group, Node, Template, parse_code
from landscaper.formats.encrypted import is_encrypted
from landscaper.formats.folders import decoded
from landscaper.formats.links import TERRAFORM_SUFFIXES

_Schema = dict[str, Any]
# The kind and name of a block, its type, and whether it has a default.
_Block = tuple[str, str, list[Node], bool]

# Terraform converts between these types where it can. The first branch is the one that an error names.
_PRIMITIVES: dict[str, list[_Schema]] = {
    "string": [{"type": "string"}, {"type": ["number", "boolean"]}],
    "number": [{"type": "number"}, {"type": "string", "pattern": r"^[-+]?([0-9.][-+0-9.eEpP]*|[iI]nf)$"}],
    "bool": [{"type": "boolean"}, {"enum": ["true", "false", "1", "0"]}],
}

# Terraform reads these files without being told to.
_SETTINGS = re.compile(r"(terraform|[^/]*\.auto)\.tfvars(\.json)?")


@dataclass(frozen=True)
class Interface:
    variables: dict[str, _Schema]
    """For each variable, a JSON Schema that allows all that its type does."""
    outputs: frozenset[str]
    required: tuple[str, ...]
    """The variables that have no default, and that none of the module's own files may set."""


def interface_of(files: Mapping[str, bytes]) -> Interface | None:
    """Returns None if the module's own folder has no code, or code that cannot be read here."""
    code = {name: files[name] for name in files if "/" not in name and name.endswith(TERRAFORM_SUFFIXES)}
    if not code or any(is_encrypted(name, content) for name, content in code.items()):
        return None
    variables, outputs, optional = dict[str, _Schema](), set[str](), set[str]()
    try:
        for file, content in code.items():
            blocks = _json_blocks if file.endswith(".json") else _hcl_blocks
            # OpenTofu passes over hidden files, and over main.tf if there is a main.tofu.
            twin = re.sub(r"\.tf(\.json)?$", r".tofu\1", file)
            is_ignored = file.startswith(".") or (twin != file and twin in code)
            for kind, name, constraint, has_default in blocks(decoded(content, file)):
                if kind == "output":
                    outputs.add(name)
                else:
                    # An override file may declare a variable again, and then either type may hold.
                    variables[name] = {} if name in variables else _schema(constraint)
                    optional.update([name] if has_default or is_ignored else ())
        for file in filter(_SETTINGS.fullmatch, files):
            optional.update(variables if is_encrypted(file, files[file]) else _set_by(file, files[file]))
    except (BadInput, ValueError, AttributeError, RecursionError):
        return None
    return Interface(variables, frozenset(outputs), tuple(name for name in variables if name not in optional))


def _set_by(file: str, content: bytes) -> list[str]:
    """Returns at least the variables that a tfvars file sets."""
    text = decoded(content, file)
    return list(json.loads(text).keys()) if file.endswith(".json") else re.findall(r"[\w-]+", text)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Terraform reads every occurrence of a key, and a dict would keep only the last."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found


def _hcl_blocks(text: str) -> Iterator[_Block]:
    nodes = parse_code(text)
    for kind, label, body in zip(nodes, nodes[1:], nodes[2:], strict=False):
        if kind in ("variable", "output") and isinstance(body, Group):
            attributes = _attributes(body)
            yield str(kind), _text(label), attributes.get("type", []), "default" in attributes


def _json_blocks(text: str) -> Iterator[_Block]:
    document = json.loads(text, object_pairs_hook=_without_repeats)
    for kind in ("variable", "output"):
        for name, body in document.get(kind, {}).items():
            yield kind, name, parse_code(str(body.get("type", "any"))), "default" in body


def _text(label: Node) -> str:
    return "".join(map(str, label.parts)) if isinstance(label, Template) else str(label)


def _attributes(body: Group) -> dict[str, list[Node]]:
    """Returns the first two nodes of each value, which is all that a type takes."""
    nodes = body.nodes
    return {
        _text(nodes[index - 1]): nodes[index + 1 : index + 3]
        for index, node in enumerate(nodes)
        if index and node in ("=", ":")
    }


def _schema(constraint: list[Node]) -> _Schema:
    branches: list[_Schema]
    match constraint:
        case [str(name), *_] if name in _PRIMITIVES:
            branches = _PRIMITIVES[name]
        case ["optional", Group("(", inner), *_]:
            return _schema(inner)
        case ["list" | "set", Group("(", inner), *_]:
            branches = [{"type": "array", "items": _schema(inner)}]
        case ["tuple" | "list", *_]:
            branches = [{"type": "array"}]
        case ["map", Group("(", inner), *_]:
            branches = [{"type": "object", "additionalProperties": _schema(inner)}]
        case ["object", Group("(", [Group("{") as body]), *_]:
            fields = _attributes(body)
            # Terraform drops an attribute that the type lacks, so that is no error.
            schema = {"type": "object", "additionalProperties": True}
            required = [name for name, nodes in fields.items() if nodes[:1] != ["optional"]]
            properties = {name: _schema(nodes) for name, nodes in fields.items()}
            branches = [schema | {"properties": properties, "required": required}]
        case _:
            return {}
    return {"anyOf": [*branches, {"type": "null"}]}
