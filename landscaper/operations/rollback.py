"""Chooses the revision to go back to, and pins a root or a Fleet to it."""

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, FleetRevision
from landscaper.api.kinds.history import Revision
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.approval import pin_id
from landscaper.api.meta.status import Phase
from landscaper.base.advice import command
from landscaper.base.errors import BadInput, located
from landscaper.engine.installation.revisions import current_revision, revision_of
from landscaper.kube.client import Client
from landscaper.operations.actions import own_user


async def roll_back(client: Client, root: Installation | Fleet, number: int | None) -> str:
    """Pins a root or a Fleet to a revision, or unpins it if `number` is None."""
    require_own_history(root)
    named = {names.PINNED_BY: f"{pin_id(root, number)} {await own_user(client)}" if number else None}
    await client.patch(
        root.kind, root.key, {"metadata": {"annotations": named}, "spec": {"revision": number}}
    )
    unpin = command(root.key.namespace, "rollback", root.argument, "--unpin")
    pinned = f"goes to revision {number}, and stays there until {unpin}"
    message = pinned if number else "follows its spec"
    return f"{root.path} {message}" + ("; it is suspended, so resume it" if root.spec.suspend else "")


def revision_to_restore(root: Installation | Fleet, wanted: int | None) -> int:
    """Returns the number for `roll_back`. Raises BadInput if there is no such revision to go back to."""
    require_own_history(root)
    with located(root.path):
        return revision_of(root, wanted or _default_revision(root)).number


def require_own_history(root: Installation | Fleet) -> None:
    """Raises BadInput for a root that can be neither pinned nor unpinned."""
    with located(root.path):
        if fleet := root.metadata.labels.get(names.FLEET):
            back = command(root.key.namespace, "rollback", f"fleet/{fleet}")
            raise BadInput(f"it follows the Fleet {fleet}; roll that back with {back}")
        if root.deleting:
            raise BadInput("it is being deleted")


def _default_revision(root: Installation | Fleet) -> int:
    current = current_revision(root)
    if not current:
        raise BadInput("it has never succeeded, so there is nothing to go back to")
    if root.status.phase != Phase.SUCCEEDED:
        return current
    history: list[Revision | FleetRevision] = [*root.status.history]
    if not (earlier := [old.number for old in history if old.number < current]):
        raise BadInput(f"it is on revision {current}, and its history has none before that")
    if isinstance(root, Fleet):
        return earlier[-1]
    status = root.status
    # A rollback keeps today's secrets, so going back over nothing but a rotation would change nothing.
    real = [old.number for old in status.history if old.number <= status.revision and not old.only_secrets]
    return max((number for number in earlier if real and number < real[-1]), default=earlier[-1])
