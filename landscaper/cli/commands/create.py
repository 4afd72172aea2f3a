"""`landscaper create` prints an Installation for a blueprint, with placeholders for its imports."""

import click

from landscaper.api.meta.base import Key
from landscaper.cli import options
from landscaper.cli.session import connected
from landscaper.operations.create import fetch_blueprint, installation_text, name_for
from landscaper.sources.access import AccessPolicy
from landscaper.sources.blueprint_folders import BLUEPRINT_FILE, folder_at, packed_folder


@click.command()
@click.argument("blueprint", type=options.PATH)
@click.option("--name", metavar="NAME", help="Of the Installation; by default that of the blueprint.")
@click.option("--source", metavar="NAME", help="BLUEPRINT is a folder of this Source.")
@click.option(
    "--component", metavar="NAME:VERSION", help="BLUEPRINT is a resource of this component version."
)
@click.option("--target", metavar="NAME", default="", help="The Target for its target imports.")
@options.allow_local_sources
@options.values("imports")
@options.cluster
def create_command(
    blueprint: str,
    name: str | None,
    source: str | None,
    component: str | None,
    target: str,
    allow_local_sources: bool,
    value_files: tuple[str, ...],
    assignments: tuple[str, ...],
    **cluster: str | None,
) -> None:
    """Prints an Installation for a blueprint, with its imports stubbed from their schemas.

    BLUEPRINT is a folder, or builtin:NAME. Save the output here, fill in the stubs, and apply it.
    """
    if source and component:
        raise click.UsageError("--source and --component do not go together")
    path = blueprint.removesuffix(BLUEPRINT_FILE).rstrip("/") or "."
    if source or component:
        access_policy = AccessPolicy(local_paths=allow_local_sources)
        folder, spec = connected(fetch_blueprint)(
            path=path, source=source, component=component, access_policy=access_policy, **cluster
        )
    else:
        folder, spec = packed_folder(folder_at(path)), {"blueprint": {"path": path}}
    name = name or name_for((component or "").partition(":")[0] or str(folder_at(path).resolve()))
    key = Key(cluster["namespace"] or "", name)
    click.echo(installation_text(key, folder, spec, target, value_files, assignments), nl=False)
