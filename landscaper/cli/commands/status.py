"""`landscaper status` shows the tree of Installations and their items."""

import click

from landscaper.cli import options
from landscaper.cli.cluster import wait
from landscaper.cli.cluster.cache import cached_landscape
from landscaper.cli.cluster.session import completed_name, connected, named_objects, typed_keys
from landscaper.cli.output.printing import print_data
from landscaper.cli.output.tree import Display, forest
from landscaper.kube.client import Client


@click.command()
@click.argument("named", metavar="[NAME]...", nargs=-1, shell_complete=completed_name)
@click.option("-w", "--watch", is_flag=True, help="Keep showing changes.")
@options.all_namespaces
@options.output
@connected
async def command(
    client: Client, named: tuple[str, ...], watch: bool, all_namespaces: bool, output: str | None
) -> None:
    """Shows Installations with their sub-Installations and items. A NAME can be a path like shop/database."""
    if watch and output:
        raise click.UsageError("--watch and --output do not go together")
    subjects = typed_keys(await named_objects(client, named))
    namespace = "" if all_namespaces else client.connection.namespace
    if watch:
        await wait.watch(client, namespace, subjects, all_namespaces)
    async with cached_landscape(client, namespace, statuses_only=True, live=False) as cache:
        roots = forest(cache.landscape, subjects)
    if output:
        print_data({"installations": [root.to_json() for root in roots]}, output)
    elif not roots:
        click.echo(
            "There are no Installations" + (namespace and f" in the namespace {namespace}") + ".", err=True
        )
    else:
        with Display(all_namespaces) as display:
            display.show(roots)
