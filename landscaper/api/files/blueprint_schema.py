"""The JSON Schema of blueprint.yaml, for editors."""

from typing import Any

from pydantic import create_model
from pydantic.json_schema import GenerateJsonSchema

from landscaper.api.files.blueprint import Blueprint, InstallationTemplate
from landscaper.api.meta.base import Json, Model, Name


class InstallationFile(Model):
    file: Name
    """A file of the blueprint that holds the installation template."""


class _EditorSchemaGenerator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> Json:
        # The controller only warns about an unknown field, but an editor should mark it as an error.
        found = super().model_schema(schema) | {"additionalProperties": False}
        found.pop("x-kubernetes-validations", None)
        return found


def blueprint_schema() -> Json:
    entries: Any = (
        tuple[InstallationTemplate | InstallationFile, ...],
        Blueprint.model_fields["subinstallations"],
    )
    whole = create_model("Blueprint", __base__=Blueprint, __doc__=Blueprint.__doc__, subinstallations=entries)
    return {"$schema": _EditorSchemaGenerator.schema_dialect} | whole.model_json_schema(
        schema_generator=_EditorSchemaGenerator
    )
