"""`landscaper state` reads and replaces the Terraform state of an item."""

from typing import IO

import click

from landscaper.base.advice import command
from landscaper.cli import options, terminal
from landscaper.cli.session import connected
from landscaper.kube.client import Client
from landscaper.operations import state


@click.group()
@click.pass_context
def state_command(ctx: click.Context) -> None:
    """Reads or replaces the Terraform state of a part or an item. ITEM is a path such as shop/network."""
    # This passes on the connection options that came before `state`.
    ctx.default_map = dict.fromkeys(state_command.commands, ctx.default_map)


@state_command.command("pull")
@click.argument("item")
@click.option("--version", type=int, metavar="N", help="Print a version that `state versions` lists.")
@options.timeout
@connected
async def pull(client: Client, item: str, version: int | None, timeout: float) -> None:
    """Prints the state of an item, once no run holds its lock. The state holds secrets in plain text."""
    click.echo(await state.pull(client, terminal, item, version, timeout), nl=False)


@state_command.command("push")
@click.argument("item")
@click.argument("file", type=click.File("rb"))
@click.option("--force", is_flag=True, help="Push a state of another lineage, or with an older serial.")
@options.timeout
@connected
async def push(client: Client, item: str, file: IO[bytes], force: bool, timeout: float) -> None:
    """Replaces the state of an item with FILE, or with standard input for -.

    The previous state is kept as a version. No run is started.
    """
    serial = await state.push(client, terminal, item, file, force, timeout)
    click.echo(f"pushed serial {serial} to {item}")


@state_command.command("versions")
@click.argument("item")
@options.output
@connected
async def versions(client: Client, item: str, output: str | None) -> None:
    """Lists the versions that are kept beside the current state of an item."""
    kept = await (await state.state_of(client, item)).versions()
    if output:
        terminal.print_data(
            {"versions": [version.model_dump(mode="json", exclude={"parts"}) for version in kept]}, output
        )
    elif not kept:
        click.echo(f"No earlier state of {item} is kept.", err=True)
    else:
        rows = [
            (
                str(version.number),
                version.time.strftime("%Y-%m-%dT%H:%M:%SZ"),
                str(version.serial),
                "-" if version.resources is None else str(version.resources),
                "unsaved" if version.unsaved else "replaced",
            )
            for version in kept
        ]
        terminal.print_table(("VERSION", "KEPT", "SERIAL", "RESOURCES", "REASON"), rows)


@state_command.command("resolve")
@click.argument("item")
@options.timeout
@connected
async def resolve(client: Client, item: str, timeout: float) -> None:
    """Lets an item that has stopped over its state go on with the state as it is now.

    Unsaved versions become ordinary ones. If the state is in the module's backend, Landscaper forgets that
    backend: the next run uses what it finds in the backend that the item names, and copies nothing there.
    """
    await state.resolve(client, terminal, item, timeout)
    click.echo(f"resolved; to run {item} again: {command(client.connection.namespace, 'reconcile', item)}")
