"""`landscaper move` moves a landscape to another cluster, backs it up or restores it."""

from pathlib import Path

import click

from landscaper.cli import options, terminal
from landscaper.cli.session import connected
from landscaper.kube.client import Client
from landscaper.kube.connection import own_connection
from landscaper.operations.move import backups, procedure

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.option(
    "--to-kubeconfig",
    type=options.PATH,
    metavar="FILE",
    help="The management cluster to move to. It must have Landscaper.",
)
@click.option("--to-context", metavar="NAME", help="A context of that kubeconfig.")
@click.option("--to-dir", type=_FOLDER, help="Write a backup here, and leave the landscape running.")
@click.option("--from-dir", type=_FOLDER, help="Restore all of this backup.")
@options.all_namespaces
@options.timeout
@connected
async def move_command(
    client: Client,
    to_kubeconfig: str | None,
    to_context: str | None,
    to_dir: Path | None,
    from_dir: Path | None,
    all_namespaces: bool,
    timeout: float,
) -> None:
    """Moves a namespace's landscape, with its Secrets and state, and redeploys nothing.

    If it is stopped, run it again.
    """
    if sum(map(bool, (to_kubeconfig or to_context, to_dir, from_dir))) != 1:
        raise click.UsageError("give one of --to-kubeconfig, --to-dir and --from-dir")
    namespace = "" if all_namespaces else client.connection.namespace
    if to_dir:
        await procedure.back_up(client, terminal, namespace, to_dir)
    elif from_dir:
        await procedure.restore(client, terminal, backups.load(from_dir))
    else:
        async with Client(await own_connection(to_kubeconfig, to_context)) as destination:
            await procedure.move_to(client, destination, terminal, namespace, timeout)
