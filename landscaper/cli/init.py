import click

from landscaper.api import crds
from landscaper.cli.session import connected
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client
from landscaper.runtime.installing import install_crds


@click.command()
@click.option("--crds-only", is_flag=True, help="Install the CustomResourceDefinitions and nothing else.")
@connected
async def command(client: Client, crds_only: bool) -> None:
    """Installs or upgrades Landscaper's kinds in a cluster, and waits until they are served."""
    if not crds_only:
        raise BadInput(
            "this release installs no controllers: give --crds-only, "
            "then run `landscaper controller` and `landscaper deployer NAME` yourself"
        )
    await install_crds(client)
    click.echo(f"served: {', '.join(model.kind.name for model in crds.KINDS)}")
