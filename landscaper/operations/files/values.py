"""Merges the values given on the command line: first the --values files, then each --set."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.base.values import as_text, merged
from landscaper.formats import yaml
from landscaper.formats.encrypted import refuse_ciphertext
from landscaper.formats.manifests import documents_in
from landscaper.operations.files.objects import text_of


def given_values(before: Json, files: Iterable[str], assignments: Iterable[str]) -> Json:
    values = before
    for file in files:
        name, text = text_of(Path(file))
        for document in documents_in(name, text):
            if not isinstance(document.value, dict):
                raise BadInput(f"{name} must hold a map from names to values")
            refuse_ciphertext(document.value, name)
            values = merged(values, document.value)
    for assignment in assignments:
        path, equals, text = assignment.partition("=")
        if not equals or not all(fields := path.strip().split(".")):
            raise BadInput(f'--set takes NAME=VALUE, not "{assignment}"')
        value = _value(text)
        for field in reversed(fields):
            value = {field: value}
        values = merged(values, value)
    return values


def _value(text: str) -> Any:
    """Parses a --set value as YAML. Text that YAML would change, such as 1.10 or "a #b", stays as typed."""
    try:
        value = yaml.load(text)
    except yaml.YamlError:
        return text
    is_explicit = text[:1] in ("[", "{", '"', "'") and text != ""
    return (
        value
        if is_explicit or (not isinstance(value, dict | list) and as_text(value) == text) or text == "null"
        else text
    )
