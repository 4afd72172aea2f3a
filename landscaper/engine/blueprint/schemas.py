"""Checks imports and exports against their JSON Schemas.

This module resolves every `$ref` itself, so a schema can reach nothing but its blueprint and its components.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from landscaper.api.files.blueprint import Blueprint, Port
from landscaper.api.meta.base import Json
from landscaper.api.meta.parsing import dotted
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, located, shortened, suggestion
from landscaper.base.imports import lazy_module
from landscaper.base.masking import MASK
from landscaper.engine.blueprint.functions import Functions
from landscaper.formats import yaml
from landscaper.formats.archives import inflated
from landscaper.formats.diff import holds_unknown
from landscaper.formats.folders import Folder, decoded

if TYPE_CHECKING:
    import jsonschema_rs
else:
    jsonschema_rs = lazy_module("jsonschema_rs")

_VALUE_KEYWORDS = ("const", "default", "enum", "examples")
_SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "definitions", "$defs", "dependentSchemas")
_DROPPED_KEYWORDS = ("$id", "$schema")
_PLAIN_TYPES = {"string": str, "boolean": bool, "integer": int, "object": dict, "array": list}


ReadResource = Callable[[str], bytes]


class Schemas:
    def __init__(self, blueprint: Blueprint, folder: Folder, ports: Iterable[Port]) -> None:
        self._local_types = blueprint.local_types
        self._folder = folder
        self._validators: dict[int, jsonschema_rs.Draft201909Validator] = {}
        for port in (port for port in ports if port.json_schema is not None and not _plain_type(port)):
            bundle = _Bundle(self._local_types, folder, None)
            validator = _validator(port, bundle)
            if not bundle.incomplete:
                self._validators[id(port)] = validator

    def bundled(self, port: Port) -> Json:
        """Returns the port's schema as one document, in which every reference points into `$defs`.

        A reference to a component's resource is replaced by a schema that allows anything.
        """
        return _Bundle(self._local_types, self._folder, None).schema_for(port)

    def is_self_contained(self, port: Port) -> bool:
        """Whether the port has a schema that can be checked without fetching a component version."""
        return id(port) in self._validators or _plain_type(port) is not None

    def check(self, port: Port, value: Any, what: str, sensitive: bool, functions: Functions) -> None:
        """Raises BadInput if the value does not fit the port's schema. A sensitive value is not shown."""
        if port.json_schema is None or type(value) is _plain_type(port):
            return
        validator = self._validators.get(id(port)) or _validator(
            port, _Bundle(self._local_types, self._folder, functions.content_at)
        )
        errors, planning = validator.iter_errors(value), functions.responses.planning
        error = next((each for each in errors if not (planning and holds_unknown(each.instance))), None)
        if error:
            where = f" at .{dotted(error.instance_path)}" if error.instance_path else ""
            rule = f'{MASK} breaks the rule "{dotted(error.schema_path[-1:])}"'
            problem = rule if sensitive and error.schema_path[-1:] != ["required"] else error.message
            raise BadInput(f'{what} "{port.name}" does not fit its schema{where}: {shortened(problem, 400)}')


def _plain_type(port: Port) -> type | None:
    """Returns the type, if the schema says nothing else. Most do not, and the validator takes 7 MiB."""
    match port.json_schema:
        case {"type": str(name), **others} if not others:
            return _PLAIN_TYPES.get(name)
    return None


def _validator(port: Port, bundle: _Bundle) -> jsonschema_rs.Draft201909Validator:
    with located(f'the schema of "{port.name}"'):
        try:
            return jsonschema_rs.Draft201909Validator(bundle.schema_for(port))
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise BadInput(f"it is no valid JSON Schema: {str(error).splitlines()[0]}") from None


def _has_path(document: Any, path: list[str]) -> bool:
    return not path or (
        isinstance(document, dict) and path[0] in document and _has_path(document[path[0]], path[1:])
    )


class _Bundle:
    """Copies a schema and all that it refers to into one document.

    Without `read`, it skips references to a component's resources and sets `incomplete`.
    """

    def __init__(self, local_types: Mapping[str, Any], folder: Folder, read: ReadResource | None) -> None:
        self.incomplete = False
        self._local_types = local_types
        self._folder = folder
        self._read = read
        self._documents: Json = {}
        self._originals: Json = {}

    def schema_for(self, port: Port) -> Json:
        return {"$ref": self._include("", lambda: port.json_schema), "$defs": self._documents}

    def _include(self, address: str, load: Callable[[], Any]) -> str:
        name = digest(address, 12)
        if name not in self._documents:
            self._documents[name] = True
            self._originals[address] = load()
            self._documents[name] = self._rewritten(self._originals[address], address)
        return f"#/$defs/{name}"

    def _rewritten(self, node: Any, own_address: str) -> Any:
        if isinstance(node, list):
            return [self._rewritten(each, own_address) for each in node]
        if not isinstance(node, dict):
            return node
        schema: Json = {}
        for keyword, value in node.items():
            if keyword == "$ref" and isinstance(value, str):
                schema[keyword] = self._reference(value, own_address)
            elif keyword in _SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
                schema[keyword] = {name: self._rewritten(each, own_address) for name, each in value.items()}
            elif keyword not in _DROPPED_KEYWORDS and (value is not None or keyword in _VALUE_KEYWORDS):
                schema[keyword] = value if keyword in _VALUE_KEYWORDS else self._rewritten(value, own_address)
        return schema

    def _reference(self, reference: str, own_address: str) -> str:
        address, _, pointer = reference.partition("#")
        if address.startswith("cd://") and not self._read:
            self.incomplete = True
            return self._include("cd://", lambda: True)
        if address.startswith("cd://") and own_address.startswith("cd://"):
            # In a schema from another component, a reference is relative to that component.
            address = own_address.rpartition("resources/")[0] + address.removeprefix("cd://")
        document = self._include(address or own_address, lambda: self._document(address))
        if "/" in pointer and not pointer.startswith("/"):
            # Gardener Landscaper accepts "#definitions/x", also if there is no such definition.
            exists = _has_path(self._originals[address or own_address], pointer.split("/"))
            return f"{document}/{pointer}" if exists else self._include("#", lambda: True)
        return document + pointer

    def _document(self, address: str) -> Any:
        scheme, _, name = address.partition("://")
        if scheme == "blueprint":
            with located(name):
                return yaml.load(self._folder.text(name))
        if scheme == "cd" and self._read:
            with located(address):
                return yaml.load(decoded(inflated(self._read(address)), "text"))
        if scheme != "local":
            raise BadInput(f'cannot follow the reference "{address}"; use local://, blueprint:// or cd://')
        if name not in self._local_types:
            raise BadInput(f'there is no local type "{name}"{suggestion(name, self._local_types)}')
        return self._local_types[name]
