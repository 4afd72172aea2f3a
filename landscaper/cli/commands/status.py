"""`landscaper status` shows the tree of Installations and their items."""

import click

from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json
from landscaper.cli import options
from landscaper.cli.cluster import wait
from landscaper.cli.cluster.cache import cached_landscape
from landscaper.cli.cluster.session import (
    completed_name,
    connected,
    named_objects,
    namespace_to_load,
    typed_keys,
)
from landscaper.cli.output.printing import print_data, print_table
from landscaper.cli.output.tree import Display, forest
from landscaper.kube.client import Client

_COLUMNS = ("namespace", "name", "version", "revision", "commit", "phase")


@click.command()
@click.argument("named", metavar="[NAME]...", nargs=-1, shell_complete=completed_name)
@click.option("-w", "--watch", is_flag=True, help="Keep showing changes.")
@click.option("--versions", is_flag=True, help="List the version, revision and commit of each root instead.")
@options.all_namespaces
@options.output
@connected
async def command(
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
        await wait.watch(client, namespace, subjects, all_namespaces)
    loaded = await namespace_to_load(client, namespace, subjects)
    async with cached_landscape(client, loaded, statuses_only=True, live=False) as cache:
        roots = forest(cache.landscape, subjects, namespace)
    if versions:
        found = (
            cache.installations[node.key]
            for root in roots
            for node in root.walk()
            if node.kind == Installation.kind.name
        )
        rows = [_version_of(each) for each in found if not each.parent]
        if output:
            print_data({"installations": rows}, output)
        else:
            print_table(
                [each.upper() for each in _COLUMNS],
                [
                    [str(row[each] or "-")[: 12 if each == "commit" else None] for each in _COLUMNS]
                    for row in rows
                ],
            )
    elif output:
        print_data({"installations": [root.to_json() for root in roots]}, output)
    elif not roots:
        click.echo(
            "There are no Installations" + (namespace and f" in the namespace {namespace}") + ".", err=True
        )
    else:
        with Display(all_namespaces) as display:
            display.show(roots)


def _version_of(root: Installation) -> Json:
    """Describes the revision that has last succeeded, beside the phase of the latest run."""
    revision = next((each for each in root.status.history if each.number == root.status.revision), None)
    deployed = (revision.version, revision.number, revision.commit) if revision else ("", 0, "")
    return dict(zip(_COLUMNS, (*root.key, *deployed, root.status.phase), strict=True))
