"""`landscaper health` says how objects are."""

from pathlib import Path

import click

from landscaper.api.meta.base import Json
from landscaper.api.meta.health import HealthState
from landscaper.apply.health.checks import parse_rules
from landscaper.base.errors import located
from landscaper.cli import options, terminal
from landscaper.operations.files.health import health_of_files
from landscaper.operations.files.objects import text_of


@click.command()
@options.files
@options.output
@click.option("--rules", type=options.PATH, metavar="FILE", help="The chart's healthRules, or its values.")
@click.option("--conventions-only", is_flag=True, help="Leave out Landscaper's rules for custom kinds.")
def health_command(
    paths: tuple[str, ...], recursive: bool, output: str | None, rules: str | None, conventions_only: bool
) -> int:
    """Judges the objects in files, without a cluster. It exits with 1 unless all are Healthy.

    Try: kubectl get certificates -o yaml | landscaper health -f -
    """
    if not paths:
        raise click.UsageError("Missing option '-f' / '--filename'.")
    with located("--rules"):
        checks = parse_rules(text_of(Path(rules))[1]) if rules else ()
    return _report(health_of_files(paths, recursive, checks, not conventions_only), output)


def _report(rows: list[Json], output: str | None) -> int:
    if output:
        terminal.print_data(rows, output)
    else:
        cells = [[" ".join(str(value).split()) for value in row.values()] for row in rows]
        terminal.print_table([title.upper() for title in rows[0]], cells)
    return 0 if all(row["health"] == HealthState.HEALTHY for row in rows) else 1
