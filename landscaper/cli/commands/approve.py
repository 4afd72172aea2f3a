"""`landscaper approve` annotates an Installation or Fleet with the ID of its pending approval."""

import click

from landscaper.api import names
from landscaper.cli.cluster.session import annotate, completed_name, connected, named_installations_or_fleets
from landscaper.cli.output.printing import printable
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client


@click.command()
@click.argument("name", shell_complete=completed_name)
@click.option("--id", "expected", metavar="ID", help="Approve only if this is still what is asked.")
@connected
async def command(client: Client, name: str, expected: str | None) -> None:
    """Approves the one step that the status of an Installation or Fleet shows as waiting."""
    (installation,) = await named_installations_or_fleets(client, [name])
    approval = installation.status.pending_approval
    if installation.spec.suspend and not installation.deleting:
        raise BadInput(f"{installation.path} is suspended; resume it first")
    if not approval:
        raise BadInput(f"nothing in {installation.path} waits for approval")
    if expected and expected != approval.id:
        raise BadInput(f"{installation.path} now asks for {approval.id}: {printable(approval.summary)}")
    await annotate(client, installation, names.APPROVE, approval.id)
    click.echo(f"approved {approval.id}: {printable(approval.summary)}")
