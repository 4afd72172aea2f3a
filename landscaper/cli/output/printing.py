"""Prints JSON, YAML and tables, and makes text safe for a terminal."""

import json
import re
from collections.abc import Sequence
from typing import Any

import click

from landscaper.formats import yaml

# Messages quote text from tenants, which must not be able to send escape sequences to the terminal.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def print_data(value: Any, output: str) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False) if output == "json" else yaml.dump(value)
    click.echo(text.removesuffix("\n"))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)


def printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(" ", text)


def print_table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(titles, *rows, strict=True)]
    for row in (titles, *rows):
        click.echo(printable("  ".join(map(str.ljust, row, widths)).rstrip()))
