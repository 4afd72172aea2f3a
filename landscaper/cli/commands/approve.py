"""`landscaper approve` annotates an Installation, Fleet or Module with the ID of its pending approval."""

import click

from landscaper.api import names
from landscaper.api.kinds.module import Module
from landscaper.cli.cluster.session import (
    completed_name,
    connected,
    named_objects,
)
from landscaper.cli.output.printing import printable
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client


@click.command()
@click.argument("name", shell_complete=completed_name)
@click.option("--id", "expected", metavar="ID", help="Approve only if this is still what is asked.")
@connected
async def command(client: Client, name: str, expected: str | None) -> None:
    """Approves the one step that the status of an Installation, Fleet or Module shows as waiting."""
    (subject,) = await named_objects(client, [name])
    approval = subject.status.pending_approval
    if not isinstance(subject, Module) and subject.spec.suspend and not subject.deleting:
        raise BadInput(f"{subject.path} is suspended; resume it first")
    if not approval:
        raise BadInput(f"nothing in {subject.path} waits for approval")
    if expected and expected != approval.id:
        raise BadInput(f"{subject.path} now asks for {approval.id}: {printable(approval.summary)}")
    if names.PARENT in subject.metadata.labels:
        # The root keeps the history, so it gets the approval if it shows the same one.
        (root,) = await named_objects(client, [subject.path.partition("/")[0]])
        subject = root if root.status.pending_approval == approval else subject
    review = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    by = f"{approval.id} {review['status']['userInfo']['username']}"
    patch = {"metadata": {"annotations": {names.APPROVE: approval.id, names.APPROVED_BY: by}}}
    await client.patch(subject.kind, subject.key, patch)
    click.echo(f"approved {approval.id}: {printable(approval.summary)}")
