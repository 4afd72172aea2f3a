"""`landscaper rollback` pins a root Installation or a Fleet to an earlier revision, or unpins it."""

import click

from landscaper.cli import options
from landscaper.cli.cluster import operations
from landscaper.cli.cluster.session import completed_name, connected, named_root_or_fleet, typed_keys
from landscaper.cli.cluster.wait import follow
from landscaper.kube.client import Client


@click.command()
@click.argument("name", shell_complete=completed_name)
@click.option("--to", "wanted", type=click.IntRange(1), metavar="N", help="A revision that `history` lists.")
@click.option("--unpin", is_flag=True, help="End a rollback, and follow the spec again.")
@options.waiting(default=False)
@connected
async def command(
    client: Client, name: str, wanted: int | None, unpin: bool, wait: bool, timeout: float
) -> None:
    """Restores a root Installation or a Fleet, and keeps it there by setting spec.revision.

    Without --to it goes to the last revision that succeeded, or if all is well, to the one before.
    A Fleet goes back wave by wave, last wave first. Targets and imports from Secrets keep today's values.
    Hooks are not undone.
    """
    if wanted and unpin:
        raise click.UsageError("--to and --unpin do not go together")
    root = await named_root_or_fleet(client, name)
    number = None if unpin else operations.revision_to_restore(root, wanted)
    click.echo(await operations.roll_back(client, root, number))
    if wait:
        await follow(client, root.key.namespace, typed_keys([root]), timeout)
