"""Output for programs."""

import json
from typing import Any

import click

from landscaper.formats import yaml


def print_data(value: Any, output: str) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False) if output == "json" else yaml.dump(value)
    click.echo(text.removesuffix("\n"))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)
