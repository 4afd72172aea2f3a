"""`landscaper rollback` pins a root Installation to an earlier revision, or unpins it."""

import click

from landscaper.api import names
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.status import Phase
from landscaper.cli import options
from landscaper.cli.cluster.session import completed_name, connected, named_root, typed_keys
from landscaper.cli.cluster.wait import follow
from landscaper.engine.installation.revisions import revision_of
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
    """Restores a root Installation with its whole tree, and keeps it there by setting spec.revision.

    Without --to it goes to the last revision that succeeded, or if all is well, to the one before.
    Targets and imports from Secrets keep today's values. Hooks are not undone.
    """
    if wanted and unpin:
        raise click.UsageError("--to and --unpin do not go together")
    root = await named_root(client, name)
    with located(root.path):
        if fleet := root.metadata.labels.get(names.FLEET):
            raise BadInput(f"it follows the Fleet {fleet}; undo the change there, or set rollout.onFailure")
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


def _default_revision(root: Installation) -> int:
    status = root.status
    if not status.revision:
        raise BadInput("it has never succeeded, so there is nothing to go back to")
    if status.phase != Phase.SUCCEEDED:
        return status.revision
    if not (earlier := [each.number for each in status.history if each.number < status.revision]):
        raise BadInput(f"it is on revision {status.revision}, and its history has none before that")
    # A rollback keeps today's secrets, so going back over nothing but a rotation would change nothing.
    real = [
        each.number for each in status.history if each.number <= status.revision and not each.only_secrets
    ]
    return max((number for number in earlier if real and number < real[-1]), default=earlier[-1])
