"""Derives the JSON Schema that a deployer publishes from the model of its configuration.

The webhook refuses what the schema refuses, so the schema must allow all that the model accepts. Pydantic's
own schema does not: it ignores that text is converted to numbers, and that validators can convert anything.
"""

from functools import cache
from typing import Any

import structlog
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from landscaper.api.meta.base import Json

log = structlog.get_logger()

_NUMERIC_TEXT = {
    "type": "string",
    "pattern": r"^\s*[-+]?([0-9.][-+0-9_.eE]*|[iI][nN][fF]\w*|[nN][aA][nN])\s*$",
}
_BOOLEAN_WORDS = ("0", "1", "f", "false", "n", "no", "off", "on", "t", "true", "y", "yes")
_IN_ANY_CASE = "|".join("".join(f"[{c}{c.upper()}]" for c in word) for word in _BOOLEAN_WORDS)
_NUMBER_OR_BOOLEAN: list[Json] = [{"type": "number"}, {"type": "boolean"}]
_NUMBER = [_NUMERIC_TEXT, {"type": "boolean"}]
# For each type of pydantic's core schema, the other inputs that it converts.
_CONVERTED: dict[str, list[Json]] = {
    "bool": [{"enum": [0, 1]}, {"type": "string", "pattern": f"^({_IN_ANY_CASE})$"}],
    "int": _NUMBER,
    "float": _NUMBER,
    **dict.fromkeys(("date", "datetime", "time", "timedelta"), _NUMBER_OR_BOOLEAN),
    **{name: [{}] for name in ("function-before", "function-wrap")},
}


class _Generator(GenerateJsonSchema):
    def build_schema_type_to_method(self) -> Any:
        def widened(method: Any, others: list[Json]) -> Any:
            return lambda schema: {"anyOf": [method(schema), *others]}

        return {
            name: widened(method, _CONVERTED[name]) if name in _CONVERTED else method
            for name, method in super().build_schema_type_to_method().items()
        }

    def str_schema(self, schema: Any) -> Json:
        text = super().str_schema(schema)
        if schema.get("strip_whitespace") or self._config.str_strip_whitespace:
            text = {"type": "string"}
        converts = schema.get("coerce_numbers_to_str") or self._config.coerce_numbers_to_str
        return {"anyOf": [text, {"type": "number"}]} if converts else text

    def enum_schema(self, schema: Any) -> Json:
        members = super().enum_schema(schema)
        if schema.get("missing"):
            return {}
        return {"anyOf": [members, *_NUMBER]} if schema.get("sub_type") in ("int", "float") else members

    def set_schema(self, schema: Any) -> Json:
        return self.list_schema(schema)

    def frozenset_schema(self, schema: Any) -> Json:
        return self.list_schema(schema)

    def tagged_union_schema(self, schema: Any) -> Json:
        # With the conversions above, a value can fit several branches.
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def model_schema(self, schema: Any) -> Json:
        described = super().model_schema(schema)
        if not schema.get("root_model"):
            # The SDK drops an unknown field with a warning, whatever the model says about extra fields.
            described.pop("additionalProperties", None)
        return described

    def default_schema(self, schema: Any) -> Json:
        # Every user can read the schema, and a default may come from the deployer's environment.
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Json:
        return {}


@cache
def config_schema(model: type[BaseModel]) -> Json:
    """Returns the model's schema, or one that allows anything if pydantic cannot describe the model."""
    try:
        return model.model_json_schema(schema_generator=_Generator)
    except Exception as error:  # A model's own hooks can raise anything, and its deployer must still run.
        log.warning("the configuration has no JSON Schema", model=model.__name__, error=str(error))
        return {}
