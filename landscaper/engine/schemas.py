"""JSON Schemas of imports and exports. References are resolved here, so that none can leave the blueprint."""

from collections.abc import Iterable
from typing import Any

import jsonschema_rs

from landscaper.api.base import Json
from landscaper.api.blueprint import Blueprint, Port
from landscaper.api.parsing import dotted
from landscaper.formats import yaml
from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput, located, shortened, suggestion
from landscaper.formats.folders import Folder
from landscaper.formats.masking import MASK

_HOLD_VALUES = ("const", "default", "enum", "examples")
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "definitions", "$defs", "dependentSchemas")
_DROPPED = ("$id", "$schema")


class Schemas:
    def __init__(self, blueprint: Blueprint, folder: Folder, ports: Iterable[Port]) -> None:
        self._local_types = blueprint.local_types
        self._folder = folder
        self._validators: dict[int, jsonschema_rs.Draft201909Validator] = {}
        for port in ports:
            if port.json_schema is not None:
                with located(f'the schema of "{port.name}"'):
                    self._validators[id(port)] = self._validator(port)

    def check(self, port: Port, value: Any, what: str, sensitive: bool) -> None:
        validator = self._validators.get(id(port))
        error = next(validator.iter_errors(value), None) if validator else None
        if error:
            where = f" at .{dotted(error.instance_path)}" if error.instance_path else ""
            rule = f'{MASK} breaks the rule "{dotted(error.schema_path[-1:])}"'
            problem = rule if sensitive and error.schema_path[-1:] != ["required"] else error.message
            raise BadInput(f'{what} "{port.name}" does not fit its schema{where}: {shortened(problem, 400)}')

    def bundled(self, port: Port) -> Json:
        """One document, in which every reference points into `$defs`."""
        documents: Json = {}
        return {"$ref": self._include("", port.json_schema, documents), "$defs": documents}

    def _validator(self, port: Port) -> jsonschema_rs.Draft201909Validator:
        try:
            return jsonschema_rs.Draft201909Validator(self.bundled(port))
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise BadInput(f"it is no valid JSON Schema: {str(error).splitlines()[0]}") from None

    def _include(self, address: str, document: Any, documents: Json) -> str:
        name = digest(address, 12)
        if name not in documents:
            documents[name] = True
            documents[name] = self._rewritten(document, f"#/$defs/{name}", documents)
        return f"#/$defs/{name}"

    def _rewritten(self, node: Any, base: str, documents: Json) -> Any:
        if isinstance(node, list):
            return [self._rewritten(each, base, documents) for each in node]
        if not isinstance(node, dict):
            return node
        schema: Json = {}
        for keyword, value in node.items():
            if keyword == "$ref" and isinstance(value, str):
                address, _, pointer = value.partition("#")
                start = self._include(address, self._document(address), documents) if address else base
                schema[keyword] = start + pointer
            elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
                schema[keyword] = {
                    name: self._rewritten(each, base, documents) for name, each in value.items()
                }
            elif keyword not in _DROPPED and (value is not None or keyword in _HOLD_VALUES):
                schema[keyword] = (
                    value if keyword in _HOLD_VALUES else self._rewritten(value, base, documents)
                )
        return schema

    def _document(self, address: str) -> Any:
        scheme, _, name = address.partition("://")
        if scheme == "blueprint":
            with located(name):
                return yaml.load(self._folder.text(name))
        if scheme != "local":
            raise BadInput(f'cannot follow the reference "{address}"; use local:// or blueprint://')
        if name not in self._local_types:
            raise BadInput(f'there is no local type "{name}"{suggestion(name, self._local_types)}')
        return self._local_types[name]
