"""`landscaper schema` prints the JSON Schema of blueprint.yaml."""

import click

from landscaper.api.files.blueprint_schema import blueprint_schema
from landscaper.cli.output.printing import print_data


@click.command()
def command() -> None:
    """Prints the JSON Schema of blueprint.yaml, with which an editor completes and checks its fields."""
    print_data(blueprint_schema(), "json")
