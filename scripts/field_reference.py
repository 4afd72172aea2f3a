"""Generates docs/reference/fields.md from the models and their field docstrings."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from landscaper.api import crds
from landscaper.api.files.blueprint import Blueprint, InstallationTemplate, ItemTemplate, TargetTemplate
from landscaper.deployer.loading import config_model, load_deployer

DEPLOYERS = ("manifest", "helm", "terraform", "container", "mock")


class Field(NamedTuple):
    path: str
    type: str
    choices: list[str]
    required: bool
    meaning: str


def documented_models() -> dict[str, type[BaseModel]]:
    return {
        **{model.kind.name: model for model in crds.KINDS},
        "blueprint.yaml": Blueprint,
        "Entries of `subinstallations`": InstallationTemplate,
        "Entries of `deployItems`": ItemTemplate,
        "Target exports": TargetTemplate,
        **{f"Configuration of the {name} deployer": config_model(load_deployer(name)) for name in DEPLOYERS},
    }


def field_sections() -> Iterator[str]:
    for title, model in documented_models().items():
        rows = (
            f"| `{each.path}` | {', '.join(each.choices) or each.type}{', required' * each.required} "
            f"| {each.meaning} |"
            for each in fields_of(model)
        )
        yield "\n".join([f"## {title}\n", "| Field | Type | Meaning |", "|---|---|---|", *rows, ""])


def fields_of(model: type[BaseModel]) -> Iterator[Field]:
    schema = model.model_json_schema()
    return _fields(schema, schema.get("$defs", {}), "", ())


def _fields(schema: Any, definitions: Any, prefix: str, above: tuple[str, ...]) -> Iterator[Field]:
    for name, field in schema.get("properties", {}).items():
        if name == "metadata":
            continue
        shape, path = field.get("anyOf", [field])[0], prefix + name
        if shape.get("type") == "array":
            shape, path = shape["items"], f"{path}[]"
        reference = shape.get("$ref", "").rpartition("/")[2]
        shape = definitions.get(reference, shape)
        meaning = " ".join(field.get("description", "").split())
        required = name in schema.get("required", ())
        yield Field(path, shape.get("type", "any"), shape.get("enum", []), required, meaning)
        if reference not in above:
            yield from _fields(shape, definitions, f"{path}.", (*above, reference))
