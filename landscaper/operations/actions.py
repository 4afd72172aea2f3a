"""What a person can ask of a landscape, from the command line or the web view.

Each operation checks the request, makes one write, and returns a sentence about it. Controllers do the rest.
"""

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key, Resource
from landscaper.api.meta.status import Phase
from landscaper.base.errors import BadInput, printable
from landscaper.describe.approvals import obstacle_to_approval
from landscaper.engine.core.landscape import TopLevel
from landscaper.kube.client import Client


async def approve(client: Client, subject: TopLevel, expected: str | None) -> str:
    """Approves what the subject asks for. With `expected`, it must be the approval of that ID."""
    approval, root = subject.status.pending_approval, subject
    if names.PARENT in subject.metadata.labels:
        obj = await client.get(Installation.kind, Key(subject.key.namespace, subject.path.partition("/")[0]))
        root = Installation.model_validate(obj) if obj else subject
    if obstacle := obstacle_to_approval(subject, root):
        raise BadInput(obstacle)
    if not approval:
        raise BadInput(f"nothing in {subject.path} waits for approval")
    if expected and expected != approval.id:
        raise BadInput(f"{subject.path} now asks for {approval.id}: {printable(approval.summary)}")
    # The root keeps the history, so it gets the approval if it shows the same one.
    subject = root if root.status.pending_approval == approval else subject
    annotations = approval.annotations(await own_user(client))
    await client.patch(subject.kind, subject.key, {"metadata": {"annotations": annotations}})
    return f"approved {approval.id}: {printable(approval.summary)}"


async def own_user(client: Client) -> str:
    review = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return str(review["status"]["userInfo"]["username"])


async def reconcile(
    client: Client, subject: Installation | Fleet | Source, operation: str = "reconcile"
) -> str:
    await annotate(client, subject, names.OPERATION, operation)
    if isinstance(subject, Source):
        return f"source/{subject.name} will be polled"
    return f"{subject.path} will run" + (" once it is resumed" if subject.spec.suspend else "")


async def interrupt(client: Client, installation: Installation) -> str:
    if installation.status.phase == Phase.SUCCEEDED:
        return f"{installation.path} is not running"
    await annotate(client, installation, names.OPERATION, "interrupt")
    return f"{installation.path} is being interrupted"


async def suspend(client: Client, subject: Installation | Fleet) -> str:
    await client.patch(subject.kind, subject.key, {"spec": {"suspend": True}})
    return f"{subject.path} is suspended"


async def resume(client: Client, subject: Installation | Fleet) -> str:
    await client.patch(subject.kind, subject.key, {"spec": {"suspend": None}})
    return f"{subject.path} is resumed"


async def annotate(client: Client, subject: Resource, annotation: str, value: str) -> None:
    await client.patch(subject.kind, subject.key, {"metadata": {"annotations": {annotation: value}}})
