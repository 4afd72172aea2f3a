"""`landscaper approve` annotates an Installation, Fleet or Module with the ID of its pending approval."""

import click

from landscaper.cli.cluster import operations
from landscaper.cli.cluster.session import (
    completed_name,
    connected,
    named_objects,
)
from landscaper.kube.client import Client


@click.command()
@click.argument("name", shell_complete=completed_name)
@click.option("--id", "expected", metavar="ID", help="Approve only if this is still what is asked.")
@connected
async def command(client: Client, name: str, expected: str | None) -> None:
    """Approves the one step that the status of an Installation, Fleet or Module shows as waiting."""
    (subject,) = await named_objects(client, [name])
    click.echo(await operations.approve(client, subject, expected))
