"""`landscaper history` lists the revisions of a root Installation or a Fleet, or compares two."""

from functools import partial

import click

from landscaper.api.kinds.fleet import FleetRevision
from landscaper.api.kinds.history import Revision
from landscaper.cli import options
from landscaper.cli.cluster.cache import cached_landscape
from landscaper.cli.cluster.session import completed_name, connected, named_root_or_fleet
from landscaper.cli.output.printing import print_data, print_table, printable
from landscaper.engine.describe.revision_diff import revision_diff
from landscaper.engine.describe.states import short_commit
from landscaper.engine.installation.revisions import current_revision
from landscaper.kube.client import Client


@click.command()
@click.argument("name", shell_complete=completed_name)
@click.option("--diff", type=(int, int), metavar="A B", help="Show what has changed from revision A to B.")
@options.output
@connected
async def command(client: Client, name: str, diff: tuple[int, int] | None, output: str | None) -> None:
    """Lists the revisions of a root Installation or a Fleet: the inputs on which it has succeeded."""
    owner = await named_root_or_fleet(client, name)
    history: list[Revision | FleetRevision] = [*owner.status.history]
    if diff:
        async with cached_landscape(client, owner.key.namespace, live=False) as cache:
            lines = await cache.query(partial(revision_diff, owner=owner, first=diff[0], second=diff[1]))
        print_data({"diff": lines}, output) if output else click.echo(
            printable("\n".join(lines)) or "No changes."
        )
    elif output:
        listed = [each.to_json() | {"current": each.number == current_revision(owner)} for each in history]
        print_data({"revisions": listed}, output)
    elif not history:
        click.echo(f"{owner.path} has not succeeded yet.", err=True)
    else:
        states = {current_revision(owner): "current", owner.spec.revision: "pinned"}
        rows = [_row(each, states.get(each.number, "")) for each in history]
        titles = [
            title
            for title in rows[0]
            if title not in ("COMMIT", "APPROVED BY") or any(row[title] for row in rows)
        ]
        print_table(titles, [[row[title] or "-" for title in titles] for row in rows])


def _row(revision: Revision | FleetRevision, state: str) -> dict[str, str]:
    return {
        "REVISION": str(revision.number),
        "SUCCEEDED": revision.time.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "VERSION": revision.version,
        "STATE": state,
        "COMMIT": short_commit(revision.commit),
        "APPROVED BY": ", ".join(dict.fromkeys(each.by or "(unknown)" for each in revision.approvals)),
        "CHANGES": "; ".join(revision.changes),
    }
