"""The commands that steer a run with one write: `suspend`, `resume`, `interrupt` and `approve`."""

import sys

import click

from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.base.errors import printable
from landscaper.cli.session import completed_name, connected
from landscaper.kube.client import Client
from landscaper.operations import actions
from landscaper.operations.lookup import object_to_approve, objects_to_change

_SUSPENDABLE: tuple[type[Installation | Fleet], ...] = Installation, Fleet


@click.command()
@click.argument("named", metavar="NAME...", nargs=-1, required=True, shell_complete=completed_name)
@connected
async def suspend_command(client: Client, named: tuple[str, ...]) -> None:
    """Starts no more runs, jobs or repairs in these trees. Running jobs end, and deletion still works."""
    for installation in await objects_to_change(client, named, _SUSPENDABLE):
        click.echo(await actions.suspend(client, installation))


@click.command()
@click.argument("named", metavar="NAME...", nargs=-1, required=True, shell_complete=completed_name)
@connected
async def resume_command(client: Client, named: tuple[str, ...]) -> None:
    """Lets suspended Installations and Fleets run again, on whatever has changed meanwhile."""
    for installation in await objects_to_change(client, named, _SUSPENDABLE):
        click.echo(await actions.resume(client, installation))
        if isinstance(installation, Installation) and installation.spec.revision:
            # This loads much of the engine, which the other commands here do without.
            from landscaper.engine.installation.revisions import pinned

            click.echo(f"note: {pinned(installation).message}", err=True)


@click.command()
@click.argument("named", metavar="NAME...", nargs=-1, required=True, shell_complete=completed_name)
@connected
async def interrupt_command(client: Client, named: tuple[str, ...]) -> None:
    """Stops the current run. It stays Failed until its inputs change or a run is forced."""
    for installation in await objects_to_change(client, named, [Installation]):
        click.echo(await actions.interrupt(client, installation))


@click.command()
@click.argument("name", shell_complete=completed_name)
@click.option("--id", "expected", metavar="ID", help="Approve only if this is still what is asked.")
@connected
async def approve_command(client: Client, name: str, expected: str | None) -> None:
    """Approves the one step that the status of an Installation, Fleet or Module shows as waiting.

    On a terminal, it shows the request and asks, unless --id names it.
    """
    subject = await object_to_approve(client, name, expected)
    if not expected and (asked := subject.status.pending_approval) and sys.stdin.isatty():
        click.confirm(printable(f"{subject.path}: {asked.summary}\nApprove?"), abort=True, err=True)
        expected = asked.id
        subject = await object_to_approve(client, name, expected)
    click.echo(await actions.approve(client, subject, expected))
