"""`landscaper reconcile` forces a run of Installations or Fleets, or a poll of Sources."""

import click

from landscaper.api import names
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.cli import options
from landscaper.cli.cluster import operations
from landscaper.cli.cluster.session import (
    completed_name,
    connected,
    named_installations_or_fleets,
    typed_keys,
)
from landscaper.cli.cluster.wait import follow
from landscaper.kube.client import Client


@click.command()
@click.argument("named", metavar="NAME...", nargs=-1, required=True, shell_complete=completed_name)
@click.option("--only", is_flag=True, help="Only its own items, not its sub-Installations.")
@click.option("--downstream", is_flag=True, help="Also all that imports from it or depends on it.")
@options.waiting(default=False)
@connected
async def command(
    client: Client, named: tuple[str, ...], only: bool, downstream: bool, wait: bool, timeout: float
) -> None:
    """Forces a run although no input has changed. A NAME can be a path like shop/database.

    With source/NAME, that Source is polled at once. A Fleet tries its failed members again.
    """
    if only and downstream:
        raise click.UsageError("--only and --downstream do not go together")
    operation = "reconcile-only" if only else "reconcile-downstream" if downstream else "reconcile"
    installations = await named_installations_or_fleets(
        client, [name for name in named if not await _request_poll(client, name)]
    )
    for installation in installations:
        click.echo(await operations.reconcile(client, installation, operation))
    if wait:
        await follow(client, client.connection.namespace, typed_keys(installations), timeout)


async def _request_poll(client: Client, name: str) -> bool:
    """Requests a poll if the name is source/NAME and that Source exists, and returns whether it did."""
    key = Key(client.connection.namespace, name.removeprefix("source/"))
    if (
        key.name == name
        or not names.is_object_name(key.name)
        or not (obj := await client.get(Source.kind, key))
    ):
        return False
    click.echo(await operations.reconcile(client, Source.model_validate(obj)))
    return True
