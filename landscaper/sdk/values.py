"""Reads YAML, Kubernetes objects and JSONPath as the rest of Landscaper does."""

from collections.abc import Iterable
from typing import Any

from landscaper.api.meta.base import Json
from landscaper.apply.model.desired import members_of
from landscaper.formats import jsonpath, yaml
from landscaper.formats.encrypted import refuse_ciphertext
from landscaper.formats.errors import BadInput, located
from landscaper.formats.folders import decoded


def parse_yaml(content: bytes, name: str) -> Any:
    """Parses one YAML document. `name` names the file in errors."""
    try:
        return yaml.load(decoded(content, name))
    except yaml.YamlError as error:
        raise BadInput(f"{name}:{error.line}: {error.problem}") from None


def parse_objects(content: bytes, name: str) -> list[Json]:
    """Returns the objects in a YAML file, with Lists expanded. `name` names the file in errors."""
    try:
        documents = list(yaml.documents(decoded(content, name)))
    except yaml.YamlError as error:
        raise BadInput(f"{name}:{error.line}: {error.problem}") from None
    objects: list[Json] = []
    for document in documents:
        with located(f"{name}:{document.line}"):
            objects += members_of(document.value)
    return objects


def refuse_ciphertext_in(objects: Iterable[Json]) -> None:
    """Raises BadInput if an object holds a value that SOPS has encrypted, unless it asks to stay so."""
    for obj in objects:
        refuse_ciphertext(obj, f'the {obj["kind"]} "{obj["metadata"]["name"]}"')


def value_at(path: str, value: Any, what: str) -> Any:
    """Returns what a JSONPath selects in the value. `what` names the value in errors."""
    try:
        return jsonpath.find_one(path, value)
    except LookupError:
        raise BadInput(f"there is nothing at {path} in {what}") from None
