"""`landscaper resume` clears `spec.suspend` on Installations and Fleets."""

import click

from landscaper.api.kinds.installation import Installation
from landscaper.cli.cluster import operations
from landscaper.cli.cluster.session import completed_name, connected, named_installations_or_fleets
from landscaper.engine.installation.revisions import pinned
from landscaper.kube.client import Client


@click.command()
@click.argument("named", metavar="NAME...", nargs=-1, required=True, shell_complete=completed_name)
@connected
async def command(client: Client, named: tuple[str, ...]) -> None:
    """Lets suspended Installations and Fleets run again, on whatever has changed meanwhile."""
    for installation in await named_installations_or_fleets(client, named):
        click.echo(await operations.resume(client, installation))
        if isinstance(installation, Installation) and installation.spec.revision:
            click.echo(f"note: {pinned(installation).message}", err=True)
