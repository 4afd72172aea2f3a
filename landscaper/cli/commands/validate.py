"""`landscaper validate` checks Installations and blueprints without a cluster."""

from pathlib import Path

import click

from landscaper.cli import options
from landscaper.cli.files.blueprints import BLUEPRINT_FILE, packed_folder
from landscaper.cli.files.offline import print_findings, render_files, worker_calls
from landscaper.cli.output.printing import counted, print_data
from landscaper.engine.simulation.offline import OfflineResult
from landscaper.engine.validation.static_checks import BlueprintCall, check_call
from landscaper.formats.errors import BadInput


@click.command()
@options.files()
@options.namespace
@options.output
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def command(
    paths: tuple[str, ...], recursive: bool, namespace: str | None, output: str | None, strict: bool
) -> int:
    """Checks Installations and their blueprints with the controller's own engine, without a cluster.

    A blueprint's folder can also be checked by itself.
    """
    folders = {path: _blueprint_folder(Path(path)) for path in paths}
    others = [path for path, folder in folders.items() if not folder]
    result = render_files(others, recursive, namespace) if others else OfflineResult()
    with worker_calls() as call:
        for folder in filter(None, folders.values()):
            findings = call(check_call, BlueprintCall(str(folder), packed_folder(folder)))
            if isinstance(findings, BadInput):
                raise BadInput(f"{folder}: {findings}")
            result.errors += findings.errors
            result.warnings += findings.warnings
    valid = not result.errors and not (strict and result.warnings)
    if output:
        print_data(
            {"valid": valid, "errors": result.errors, "warnings": result.warnings, "notes": result.notes},
            output,
        )
    else:
        print_findings(result)
        if valid:
            counts = counted(result.installations, "Installation"), counted(len(result.items), "DeployItem")
            click.echo(
                f"valid: {', '.join(counts)}" if others else "valid, as far as that shows without rendering"
            )
    return 0 if valid else 1


def _blueprint_folder(path: Path) -> Path | None:
    folder = path.parent if path.name == BLUEPRINT_FILE else path
    return folder if (folder / BLUEPRINT_FILE).is_file() else None
