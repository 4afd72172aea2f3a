"""`landscaper history` lists the revisions of a root Installation."""

import click

from landscaper.api.kinds.history import Revision
from landscaper.api.kinds.installation import Installation
from landscaper.cli import options
from landscaper.cli.cluster.session import completed_name, connected, named_root
from landscaper.cli.output.printing import print_data, print_table
from landscaper.kube.client import Client


@click.command()
@click.argument("name", shell_complete=completed_name)
@options.output
@connected
async def command(client: Client, name: str, output: str | None) -> None:
    """Lists the revisions of a root Installation: the inputs on which it has succeeded."""
    root = await named_root(client, name)
    history = root.status.history
    if output:
        listed = [each.to_json() | {"current": each.number == root.status.revision} for each in history]
        print_data({"revisions": listed}, output)
    elif not history:
        click.echo(f"{root.path} has not succeeded yet.", err=True)
    else:
        print_table(
            ("REVISION", "SUCCEEDED", "VERSION", "STATE", "CHANGES"), [_row(root, each) for each in history]
        )


def _row(root: Installation, revision: Revision) -> tuple[str, ...]:
    state = (
        "pinned"
        if revision.number == root.spec.revision
        else "current" * (revision.number == root.status.revision)
    )
    time = revision.time.strftime("%Y-%m-%dT%H:%M:%SZ")
    return (
        str(revision.number),
        time,
        revision.version or "-",
        state or "-",
        "; ".join(revision.changes) or "-",
    )
