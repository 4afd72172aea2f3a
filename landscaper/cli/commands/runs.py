"""The commands that start a run or wait for one: `wait`, `reconcile` and `rollback`."""

import click

from landscaper.api.kinds.source import Source
from landscaper.cli import options, terminal
from landscaper.cli.session import completed_name, connected
from landscaper.kube.client import Client
from landscaper.operations import actions
from landscaper.operations.lookup import named_root_or_fleet, object_to_reconcile, typed_keys
from landscaper.operations.rollback import revision_to_restore, roll_back
from landscaper.operations.wait import follow, wait_for_success


@click.command()
@click.argument("named", metavar="[NAME]...", nargs=-1, shell_complete=completed_name)
@click.option("--commit", metavar="SHA", help="First wait until a Source has fetched this commit.")
@options.duration("--healthy-for", None, "Also wait until they have been Healthy for this long.")
@options.all_namespaces
@options.timeout
@connected
async def wait_command(
    client: Client,
    named: tuple[str, ...],
    commit: str | None,
    healthy_for: float | None,
    all_namespaces: bool,
    timeout: float,
) -> None:
    """Waits until Installations have succeeded on their latest inputs; all of the namespace if none is named.

    Fails as soon as one has failed or is Degraded, and nothing else is going on.
    """
    namespace = "" if all_namespaces else client.connection.namespace
    await wait_for_success(client, terminal, namespace, named, commit, timeout, healthy_for)


@click.command()
@click.argument("named", metavar="NAME...", nargs=-1, required=True, shell_complete=completed_name)
@click.option("--only", is_flag=True, help="Only its own items, not its sub-Installations.")
@click.option("--downstream", is_flag=True, help="Also all that imports from it or depends on it.")
@options.waiting(default=False)
@connected
async def reconcile_command(
    client: Client, named: tuple[str, ...], only: bool, downstream: bool, wait: bool, timeout: float
) -> None:
    """Forces a run although no input has changed. A NAME can be a path like shop/database.

    With source/NAME, that Source is polled at once. A Fleet tries its failed members again.
    """
    if only and downstream:
        raise click.UsageError("--only and --downstream do not go together")
    operation = "reconcile-only" if only else "reconcile-downstream" if downstream else "reconcile"
    found = [await object_to_reconcile(client, name) for name in named]
    for source in (subject for subject in found if isinstance(subject, Source)):
        click.echo(await actions.reconcile(client, source))
    installations = [subject for subject in found if not isinstance(subject, Source)]
    for installation in installations:
        click.echo(await actions.reconcile(client, installation, operation))
    if wait:
        await follow(client, terminal, client.connection.namespace, typed_keys(installations), timeout)


@click.command()
@click.argument("name", shell_complete=completed_name)
@click.option("--to", "wanted", type=click.IntRange(1), metavar="N", help="A revision that `history` lists.")
@click.option("--unpin", is_flag=True, help="End a rollback, and follow the spec again.")
@options.waiting(default=False)
@connected
async def rollback_command(
    client: Client, name: str, wanted: int | None, unpin: bool, wait: bool, timeout: float
) -> None:
    """Restores a root Installation or a Fleet, and keeps it there by setting spec.revision.

    Without --to it goes to the last revision that succeeded, or if all is well, to the one before.
    A Fleet goes back wave by wave, last wave first. Targets and imports from Secrets keep today's values.
    Hooks are not undone.
    """
    if wanted and unpin:
        raise click.UsageError("--to and --unpin do not go together")
    root = await named_root_or_fleet(client, name, to_change=True)
    number = None if unpin else revision_to_restore(root, wanted)
    click.echo(await roll_back(client, root, number))
    if wait:
        await follow(client, terminal, root.key.namespace, typed_keys([root]), timeout)
