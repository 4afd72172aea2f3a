"""`landscaper validate` checks Installations and blueprints without a cluster."""

from pathlib import Path

import click

from landscaper.cli import options
from landscaper.cli.files import local_sources
from landscaper.cli.files.item_files import check_item_files
from landscaper.cli.files.offline import offline_objects, print_findings, worker_calls
from landscaper.cli.files.schemas import offline_schemas
from landscaper.cli.output.printing import counted, print_data
from landscaper.engine.simulation.configs import check_blueprint_configs
from landscaper.engine.simulation.offline import render_offline
from landscaper.engine.validation.configs import unchecked
from landscaper.engine.validation.static_checks import BlueprintCall, check_call
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder
from landscaper.sources.blueprint_folders import BLUEPRINT_FILE, packed_folder


@click.command()
@options.files(required=False)
@options.kustomizations
@local_sources.option
@options.namespace
@options.output
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option(
    "--schema",
    "given_schemas",
    type=options.PATH,
    multiple=True,
    metavar="PATH",
    help="A deployer's schema: a file with DeployerSchemas, a deployer's .py file, "
    "or TYPE=FILE for a plain JSON Schema.",
)
def command(
    paths: tuple[str, ...],
    recursive: bool,
    kustomizations: tuple[str, ...],
    sources: dict[str, Folder],
    namespace: str | None,
    output: str | None,
    strict: bool,
    given_schemas: tuple[str, ...],
) -> int:
    """Checks Installations and their blueprints with the controller's own engine, without a cluster.

    A blueprint's folder can also be checked by itself. The items' configurations are checked against the
    schemas of the installed deployers, of those in the files, and of those that --schema names.
    """
    options.require_input(paths, kustomizations)
    folders = {path: _blueprint_folder(Path(path)) for path in paths}
    others = [path for path, folder in folders.items() if not folder]
    objects = (
        offline_objects(others, recursive, namespace, kustomizations) if others or kustomizations else []
    )
    warnings = list[str]()
    schemas = offline_schemas(given_schemas, objects, warnings)
    with worker_calls() as call:
        result = render_offline(objects, call, schemas, sources=sources)
        result.warnings += warnings
        check_item_files(result)
        for folder in filter(None, folders.values()):
            files = packed_folder(folder)
            findings = call(check_call, BlueprintCall(str(folder), files))
            if isinstance(findings, BadInput):
                raise BadInput(f"{folder}: {findings}")
            result.errors += findings.errors
            result.warnings += findings.warnings
            found = call(check_blueprint_configs, (str(folder), files, schemas))
            result.add_config_findings(
                [unchecked(str(folder), found)] if isinstance(found, BadInput) else found
            )
    result.errors = list(dict.fromkeys(result.errors))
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
                f"valid: {', '.join(counts)}"
                if objects
                else "valid, as far as that shows without its imports"
            )
    return 0 if valid else 1


def _blueprint_folder(path: Path) -> Path | None:
    folder = path.parent if path.name == BLUEPRINT_FILE else path
    return folder if (folder / BLUEPRINT_FILE).is_file() else None
