"""`landscaper health` says how objects are."""

from collections.abc import Iterator
from pathlib import Path

import click

from landscaper.api.meta.base import Json
from landscaper.api.meta.health import HealthState
from landscaper.apply.health.checks import parse_rules
from landscaper.base.errors import counted, located
from landscaper.base.masking import MASK
from landscaper.cli import options, terminal
from landscaper.cli.session import completed_name, connected
from landscaper.kube.client import Client
from landscaper.operations.deployed import health_of_objects
from landscaper.operations.files.health import health_of_files
from landscaper.operations.files.objects import text_of


@click.command()
@click.argument("name", required=False, shell_complete=completed_name)
@options.files
@options.output
@click.option("--rules", type=options.PATH, metavar="FILE", help="The chart's healthRules, or its values.")
@click.option("--conventions-only", is_flag=True, help="Leave out Landscaper's rules for custom kinds.")
@options.cluster
def health_command(
    name: str | None,
    paths: tuple[str, ...],
    recursive: bool,
    output: str | None,
    rules: str | None,
    conventions_only: bool,
    **connection: str | None,
) -> int:
    """Lists the objects of an Installation, an item, a Fleet or a Module with their health.

    With -f, it judges the objects in files, without a cluster. It exits with 1 unless all are Healthy.

    Try: kubectl get certificates -o yaml | landscaper health -f -
    """
    if name is not None:
        if paths or rules or conventions_only:
            raise click.UsageError("a NAME does not go with -f, --rules or --conventions-only")
        return int(connected(_report_deployed)(name=name, output=output, **connection))
    if not paths:
        raise click.UsageError("Missing NAME, or option '-f' / '--filename'.")
    with located("--rules"):
        checks = parse_rules(text_of(Path(rules))[1]) if rules else ()
    return _report(health_of_files(paths, recursive, checks, not conventions_only), output)


async def _report_deployed(client: Client, name: str, output: str | None) -> int:
    rows, unlisted = await health_of_objects(client, name)
    if unlisted:
        terminal.note(f"note: the statuses leave out {counted(unlisted, 'more object')}")
    if rows or output:
        return _report(rows, output)
    terminal.note(f"{name} has no objects, and reports no health.")
    return 0


def _report(rows: list[Json], output: str | None) -> int:
    if output:
        terminal.print_data(rows, output)
    else:
        columns = [name for name in rows[0] if name not in ("missing", "pods", "differences")]
        lines = [line for row in rows for line in _lines_of(row)]
        cells = [[" ".join(str(line.get(name, "")).split()) for name in columns] for line in lines]
        terminal.print_table([name.upper() for name in columns], cells)
    return 0 if all(row["health"] == HealthState.HEALTHY for row in rows) else 1


def _lines_of(row: Json) -> Iterator[Json]:
    """An object's pods and differences stand below it."""
    yield row | {"health": "Missing"} if row.get("missing") else row
    for pod in row.get("pods", ()):
        facts = [
            f"{pod['ready']}/{pod['containers']} ready",
            pod["reason"],
            counted(pod["restarts"], "restart"),
        ]
        facts += [] if pod["exitCode"] is None else [f"last exit code {pod['exitCode']}"]
        yield {"kind": "└ Pod", "name": pod["name"], "message": ", ".join(facts)}
    for field in row.get("differences", ()):
        wanted, found = (field.get(side, "nothing") for side in ("wanted", "found"))
        values = "differs" if wanted == found == MASK else f"wanted {wanted}, found {found}"
        yield {"kind": "└ Drift", "message": f"{field['path']}: {values}"}
