"""`landscaper rollback` pins a root Installation or a Fleet to an earlier revision, or unpins it."""

import click

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, FleetRevision
from landscaper.api.kinds.history import Revision
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.status import Phase
from landscaper.cli import options
from landscaper.cli.cluster.session import completed_name, connected, named_root_or_fleet, typed_keys
from landscaper.cli.cluster.wait import follow
from landscaper.engine.installation.revisions import current_revision, revision_of
from landscaper.formats.errors import BadInput, located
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
    with located(root.path):
        if fleet := root.metadata.labels.get(names.FLEET):
            raise BadInput(f"it follows the Fleet {fleet}; roll that back")
        if root.deleting:
            raise BadInput("it is being deleted")
        number = None if unpin else revision_of(root, wanted or _default_revision(root)).number
    await client.patch(root.kind, root.key, {"spec": {"revision": number}})
    message = (
        "follows its spec"
        if unpin
        else f"goes to revision {number}, and stays there until `rollback --unpin`"
    )
    click.echo(f"{root.path} {message}" + "; it is suspended, so resume it" * root.spec.suspend)
    if wait:
        await follow(client, root.key.namespace, typed_keys([root]), timeout)


def _default_revision(root: Installation | Fleet) -> int:
    current = current_revision(root)
    if not current:
        raise BadInput("it has never succeeded, so there is nothing to go back to")
    if root.status.phase != Phase.SUCCEEDED:
        return current
    history: list[Revision | FleetRevision] = [*root.status.history]
    if not (earlier := [each.number for each in history if each.number < current]):
        raise BadInput(f"it is on revision {current}, and its history has none before that")
    if isinstance(root, Fleet):
        return earlier[-1]
    status = root.status
    # A rollback keeps today's secrets, so going back over nothing but a rotation would change nothing.
    real = [
        each.number for each in status.history if each.number <= status.revision and not each.only_secrets
    ]
    return max((number for number in earlier if real and number < real[-1]), default=earlier[-1])
