"""`landscaper suspend` sets `spec.suspend` on Installations and Fleets."""

import click

from landscaper.cli.cluster import operations
from landscaper.cli.cluster.session import completed_name, connected, named_installations_or_fleets
from landscaper.kube.client import Client


@click.command()
@click.argument("named", metavar="NAME...", nargs=-1, required=True, shell_complete=completed_name)
@connected
async def command(client: Client, named: tuple[str, ...]) -> None:
    """Starts no more runs, jobs or repairs in these trees. Running jobs end, and deletion still works."""
    for installation in await named_installations_or_fleets(client, named):
        click.echo(await operations.suspend(client, installation))
