"""`landscaper schema` prints the JSON Schema of blueprint.yaml, or the schema that a deployer publishes."""

import click

from landscaper.api.files.blueprint import blueprint_schema
from landscaper.cli import terminal
from landscaper.deployer.loading import load_deployer, short_name
from landscaper.deployer.schemas import schema_object


@click.command()
@click.option(
    "--deployer",
    metavar="NAME",
    help="Print the ClusterDeployerSchema of this installed deployer or .py file instead.",
)
def schema_command(deployer: str | None) -> None:
    """Prints the JSON Schema of blueprint.yaml, with which an editor completes and checks its fields."""
    terminal.print_data(
        schema_object(short_name(deployer), load_deployer(deployer)) if deployer else blueprint_schema(),
        "json",
    )
