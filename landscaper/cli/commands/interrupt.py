"""`landscaper interrupt` stops the current run of Installations."""

import click

from landscaper.api import names
from landscaper.api.meta.status import Phase
from landscaper.cli.cluster.session import annotate, completed_name, connected, named_installations
from landscaper.kube.client import Client


@click.command()
@click.argument("named", metavar="NAME...", nargs=-1, required=True, shell_complete=completed_name)
@connected
async def command(client: Client, named: tuple[str, ...]) -> None:
    """Stops the current run. It stays Failed until its inputs change or a run is forced."""
    for installation in await named_installations(client, named):
        if installation.status.phase == Phase.SUCCEEDED:
            click.echo(f"{installation.path} is not running")
        else:
            await annotate(client, installation, names.OPERATION, "interrupt")
            click.echo(f"{installation.path} is being interrupted")
