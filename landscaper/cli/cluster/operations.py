"""What a person can ask of a landscape, from the command line or the web view.

Each operation checks the request, makes one write, and returns a sentence about it. Controllers do the rest.
"""

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, FleetRevision
from landscaper.api.kinds.history import Revision
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.cli.cluster.session import annotate
from landscaper.cli.output.printing import printable
from landscaper.engine.core.landscape import TopLevel
from landscaper.engine.installation.revisions import current_revision, revision_of
from landscaper.formats.errors import BadInput, located
from landscaper.kube.client import Client


async def approve(client: Client, subject: TopLevel, expected: str | None) -> str:
    """Approves what the subject asks for. With `expected`, it must be the approval of that ID."""
    approval = subject.status.pending_approval
    if not isinstance(subject, Module) and subject.spec.suspend and not subject.deleting:
        raise BadInput(f"{subject.path} is suspended; resume it first")
    if not approval:
        raise BadInput(f"nothing in {subject.path} waits for approval")
    if expected and expected != approval.id:
        raise BadInput(f"{subject.path} now asks for {approval.id}: {printable(approval.summary)}")
    if names.PARENT in subject.metadata.labels:
        # The root keeps the history, so it gets the approval if it shows the same one.
        obj = await client.get(Installation.kind, Key(subject.key.namespace, subject.path.partition("/")[0]))
        if obj and (root := Installation.model_validate(obj)).status.pending_approval == approval:
            subject = root
    review = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    by = f"{approval.id} {review['status']['userInfo']['username']}"
    patch = {"metadata": {"annotations": {names.APPROVE: approval.id, names.APPROVED_BY: by}}}
    await client.patch(subject.kind, subject.key, patch)
    return f"approved {approval.id}: {printable(approval.summary)}"


async def reconcile(
    client: Client, subject: Installation | Fleet | Source, operation: str = "reconcile"
) -> str:
    await annotate(client, subject, names.OPERATION, operation)
    if isinstance(subject, Source):
        return f"source/{subject.name} will be polled"
    return f"{subject.path} will run" + " once it is resumed" * subject.spec.suspend


async def suspend(client: Client, subject: Installation | Fleet) -> str:
    await client.patch(subject.kind, subject.key, {"spec": {"suspend": True}})
    return f"{subject.path} is suspended"


async def resume(client: Client, subject: Installation | Fleet) -> str:
    await client.patch(subject.kind, subject.key, {"spec": {"suspend": None}})
    return f"{subject.path} is resumed"


async def roll_back(client: Client, root: Installation | Fleet, number: int | None) -> str:
    """Pins a root or a Fleet to a revision, or unpins it if `number` is None."""
    _require_own_history(root)
    await client.patch(root.kind, root.key, {"spec": {"revision": number}})
    pinned = f"goes to revision {number}, and stays there until `rollback --unpin`"
    message = pinned if number else "follows its spec"
    return f"{root.path} {message}" + "; it is suspended, so resume it" * root.spec.suspend


def revision_to_restore(root: Installation | Fleet, wanted: int | None) -> int:
    """Returns the number for `roll_back`. Raises BadInput if there is no such revision to go back to."""
    _require_own_history(root)
    with located(root.path):
        return revision_of(root, wanted or _default_revision(root)).number


def _require_own_history(root: Installation | Fleet) -> None:
    with located(root.path):
        if fleet := root.metadata.labels.get(names.FLEET):
            raise BadInput(f"it follows the Fleet {fleet}; roll that back")
        if root.deleting:
            raise BadInput("it is being deleted")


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
