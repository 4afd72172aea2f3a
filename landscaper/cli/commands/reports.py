"""The commands that report on a landscape: `status`, `explain`, `logs` and `history`."""

from functools import partial
from textwrap import indent

import click

from landscaper.api.kinds.fleet import Fleet, FleetRevision, KeptRevision
from landscaper.api.kinds.history import Revision
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import short_commit
from landscaper.api.meta.base import Json
from landscaper.api.meta.causes import Reason
from landscaper.cli import options, terminal
from landscaper.cli.session import completed_name, connected
from landscaper.describe.explain import explain
from landscaper.describe.revision_diff import revision_diff
from landscaper.describe.stages import (
    InStage,
    approvers_of,
    contents_of,
    newer_revisions,
    stages_of,
    versions_of,
    whereabouts,
)
from landscaper.describe.tree import forest
from landscaper.driver.cache import cached_landscape, read_landscape
from landscaper.engine.core.landscape import View
from landscaper.engine.installation.revisions import current_revision
from landscaper.kube.client import Client
from landscaper.operations.job_logs import show_logs
from landscaper.operations.lookup import (
    named_objects,
    named_root_or_fleet,
    namespace_to_load,
    owner_path,
    typed_keys,
)
from landscaper.operations.wait import watch_statuses

_TIME = "%Y-%m-%dT%H:%M:%SZ"
_VERSION_COLUMNS = ("namespace", "name", "version", "revision", "commit", "phase", "health")


@click.command()
@click.argument("named", metavar="[NAME]...", nargs=-1, shell_complete=completed_name)
@click.option("-w", "--watch", is_flag=True, help="Keep showing changes.")
@click.option("--versions", is_flag=True, help="List the version, revision and commit of each root instead.")
@options.all_namespaces
@options.output
@connected
async def status_command(
    client: Client,
    named: tuple[str, ...],
    watch: bool,
    versions: bool,
    all_namespaces: bool,
    output: str | None,
) -> None:
    """Shows Installations with their sub-Installations and items. A NAME can be a path like shop/database."""
    if watch and (output or versions):
        raise click.UsageError(f"--watch and {'--output' if output else '--versions'} do not go together")
    subjects = typed_keys(await named_objects(client, named))
    namespace = "" if all_namespaces else client.connection.namespace
    if watch:
        await watch_statuses(client, terminal, namespace, subjects)
    landscape = await read_landscape(
        client, await namespace_to_load(client, namespace, subjects), statuses_only=True
    )
    roots = forest(landscape, subjects, namespace)
    if versions:
        nodes = (node for root in roots for node in root.walk() if node.kind == Installation.kind.name)
        found = (landscape.stores[Installation].objects[node.key] for node in nodes)
        rows = [_version_of(installation) for installation in found if not installation.parent]
        if output:
            terminal.print_data({"installations": rows}, output)
        else:
            shown = [row | {"commit": row["commit"][:12]} for row in rows]
            titles = [column.upper() for column in _VERSION_COLUMNS]
            terminal.print_table(titles, [[str(value or "-") for value in row.values()] for row in shown])
    elif output:
        terminal.print_data({"installations": [root.to_json() for root in roots]}, output)
    elif not roots:
        click.echo(
            "There are no Installations" + (namespace and f" in the namespace {namespace}") + ".", err=True
        )
    else:
        with terminal.trees(all_namespaces) as show:
            show(roots)


def _version_of(root: Installation) -> Json:
    """Describes the revision that has last succeeded, beside the phase of the latest run and the health."""
    revision = next((entry for entry in root.status.history if entry.number == root.status.revision), None)
    deployed = (revision.version, revision.number, revision.commit) if revision else ("", 0, "")
    health = root.status.health.state if root.status.health else ""
    return dict(zip(_VERSION_COLUMNS, (*root.key, *deployed, root.status.phase, health), strict=True))


@click.command()
@click.argument("name", shell_complete=completed_name)
@options.output
@connected
async def explain_command(client: Client, name: str, output: str | None) -> None:
    """Follows a state to its cause, and says what to do. NAME can be a path like shop/database."""
    (named,) = await named_objects(client, [await owner_path(client, name)])
    loaded = await namespace_to_load(client, named.key.namespace, typed_keys([named]))
    view = View(await read_landscape(client, loaded), {})
    found = explain(view, view.get(type(named), named.key) or named)
    if output:
        chain = [
            {name: getattr(link, name) for name in ("kind", "path", "phase", "health", "relation")}
            for link in found.chain
        ]
        terminal.print_data(
            {"chain": chain, "reason": found.reason, "cause": found.cause, "nextSteps": found.next_steps},
            output,
        )
        return
    first, *further = found.chain
    lines = [f"{first.path} is {first.shown_phase}"]
    for depth, link in enumerate(further):
        joint = ", which" if link.relation.startswith("it ") else ""
        lines.append(f"{'  ' * depth}└ {link.relation} {link.path}{joint} is {link.shown_phase}")
    if found.cause:
        lines += ["", "Cause:", indent(found.cause, "  ")]
    if found.reason != Reason.SUCCEEDED:
        lines += ["", "Next step:", *(f"  {step}" for step in found.next_steps)]
    terminal.say("\n".join(lines))


@click.command()
@click.argument("name", shell_complete=completed_name)
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run has ended or waits for you.")
@connected
async def logs_command(client: Client, name: str, follow: bool) -> None:
    """Prints the output of the last jobs, oldest first. NAME can be a path like shop/database."""
    if not await show_logs(client, terminal, name, follow):
        click.echo(f"No job of {name} has had any output.", err=True)


@click.command()
@click.argument("name", shell_complete=completed_name)
@click.option("--diff", type=(int, int), metavar="A B", help="Show what has changed from revision A to B.")
@options.output
@connected
async def history_command(
    client: Client, name: str, diff: tuple[int, int] | None, output: str | None
) -> None:
    """Lists the revisions of a root Installation or a Fleet: the inputs on which it has succeeded.

    For a Fleet, it also lists the revisions that are on their way, and what each wave has.
    """
    owner = await named_root_or_fleet(client, name)
    history: list[Revision | FleetRevision] = [*owner.status.history]
    newer = newer_revisions(owner) if isinstance(owner, Fleet) else []
    stages = stages_of(owner) if isinstance(owner, Fleet) else []
    if diff:
        async with cached_landscape(client, owner.key.namespace, live=False) as cache:
            lines = await cache.query(partial(revision_diff, owner=owner, first=diff[0], second=diff[1]))
        if output:
            terminal.print_data({"diff": lines}, output)
        else:
            terminal.say("\n".join(lines) or "No changes.")
    elif output:
        listed = [entry.to_json() | {"current": entry.number == current_revision(owner)} for entry in history]
        of_fleet = {"newer": [kept.to_json() for kept in newer], "stages": [own.to_json() for own in stages]}
        terminal.print_data({"revisions": listed} | (of_fleet if isinstance(owner, Fleet) else {}), output)
    elif not history and not newer:
        click.echo(f"{owner.path} has not succeeded yet.", err=True)
    else:
        states = {current_revision(owner): "current", owner.spec.revision: "pinned"}
        if isinstance(owner, Fleet):
            states |= {kept.number: whereabouts(owner, kept) for kept in newer}
        rows = [_revision_row(entry, states.get(entry.number, "")) for entry in (*history, *newer)]
        _print_rows(rows, optional=("COMMIT", "IMAGES AND CHARTS", "APPROVED BY"))
        if len(stages) > 1 or any(stage.measured for stage in stages):
            click.echo()
            _print_rows(list(map(_stage_row, stages)), optional=("NEXT", "CONTENTS", "VERIFICATION"))


def _print_rows(rows: list[dict[str, str]], optional: tuple[str, ...]) -> None:
    titles = [title for title in rows[0] if title not in optional or any(row[title] for row in rows)]
    terminal.print_table(titles, [[" ".join(row[title].split()) or "-" for title in titles] for row in rows])


def _stage_row(found: InStage) -> dict[str, str]:
    return {
        "WAVE": found.wave.name,
        "REVISION": str(found.number or ""),
        "STATE": found.wave.state,
        "SINCE": found.stage.since.strftime(_TIME) if found.stage else "",
        "SENT BY": "a rollback" if found.rejected else found.sender,
        "NEXT": str(found.wave.next or ""),
        "CONTENTS": ", ".join(contents_of(found.revision)) if found.revision else "",
        "VERIFICATION": found.measured,
    }


def _revision_row(revision: Revision | FleetRevision, state: str) -> dict[str, str]:
    return {
        "REVISION": str(revision.number),
        "SUCCEEDED": "" if isinstance(revision, KeptRevision) else revision.time.strftime(_TIME),
        "VERSION": revision.version,
        "STATE": state,
        "COMMIT": short_commit(revision.commit),
        "IMAGES AND CHARTS": ", ".join(versions_of(revision)) if isinstance(revision, FleetRevision) else "",
        "APPROVED BY": ", ".join(approvers_of(revision)),
        "CHANGES": "; ".join(revision.changes),
    }
