"""`landscaper schema` prints the JSON Schema of blueprint.yaml, or the schema that a deployer publishes."""

import click

from landscaper.api.files.blueprint_schema import blueprint_schema
from landscaper.cli.output.printing import print_data
from landscaper.sdk._runtime.schemas import schema_object
from landscaper.sdk.deployer import load_deployer, short_name


@click.command()
@click.option(
    "--deployer",
    metavar="NAME",
    help="Print the ClusterDeployerSchema of this installed deployer or .py file instead.",
)
def command(deployer: str | None) -> None:
    """Prints the JSON Schema of blueprint.yaml, with which an editor completes and checks its fields."""
    print_data(
        schema_object(short_name(deployer), load_deployer(deployer)) if deployer else blueprint_schema(),
        "json",
    )
