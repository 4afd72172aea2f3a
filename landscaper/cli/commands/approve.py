"""`landscaper approve` annotates an Installation, Fleet or Module with the ID of its pending approval."""

import sys

import click

from landscaper.cli.cluster import operations
from landscaper.cli.cluster.session import (
    completed_name,
    connected,
    named_objects,
)
from landscaper.cli.output.printing import printable
from landscaper.kube.client import Client


@click.command()
@click.argument("name", shell_complete=completed_name)
@click.option("--id", "expected", metavar="ID", help="Approve only if this is still what is asked.")
@connected
async def command(client: Client, name: str, expected: str | None) -> None:
    """Approves the one step that the status of an Installation, Fleet or Module shows as waiting.

    On a terminal, it shows the request and asks, unless --id names it.
    """
    (subject,) = await named_objects(client, [name])
    if not expected and (asked := subject.status.pending_approval) and sys.stdin.isatty():
        click.confirm(printable(f"{subject.path}: {asked.summary}\nApprove?"), abort=True, err=True)
        expected = asked.id
        (subject,) = await named_objects(client, [name])
    click.echo(await operations.approve(client, subject, expected))
