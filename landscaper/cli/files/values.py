"""Merges the values given on the command line: first the --values files, then each --set."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from landscaper.api.meta.base import Json
from landscaper.cli import options
from landscaper.cli.files.objects import text_of
from landscaper.formats import yaml
from landscaper.formats.encrypted import refuse_ciphertext
from landscaper.formats.errors import BadInput
from landscaper.formats.values import merged


def value_options(what: str) -> Callable[[options.F], options.F]:
    return options.combined(
        click.option(
            "--values",
            "value_files",
            type=options.PATH,
            multiple=True,
            metavar="FILE",
            help=f"A YAML map of {what}.",
        ),
        click.option(
            "--set",
            "assignments",
            multiple=True,
            metavar="NAME[.FIELD]=VALUE",
            help="One of them. The value is YAML, and null takes it away.",
        ),
    )


def given_values(before: Json, files: Iterable[str], assignments: Iterable[str]) -> Json:
    values = before
    for file in files:
        name, text = text_of(Path(file))
        try:
            documents = [each.value for each in yaml.documents(text, unique_keys=True)]
        except yaml.YamlError as error:
            raise BadInput(f"{name}:{error.line}: {error.problem}") from None
        for document in documents:
            if not isinstance(document, dict):
                raise BadInput(f"{name} must hold a map from names to values")
            refuse_ciphertext(document, name)
            values = merged(values, document)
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
        if is_explicit
        or (not isinstance(value, dict | list) and yaml.as_text(value) == text)
        or text == "null"
        else text
    )
