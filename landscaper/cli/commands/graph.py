"""`landscaper graph` draws Installations and the data that flows between them."""

from dataclasses import replace

import click

from landscaper.cli import options, terminal
from landscaper.cli.session import completed_name, connected
from landscaper.describe.graph import flat_graph
from landscaper.describe.graph_formats import written
from landscaper.driver.cache import read_landscape
from landscaper.engine.core.landscape import Landscape
from landscaper.kube.client import Client
from landscaper.operations.files.offline import render_files


@click.command()
@click.argument("named", metavar="[NAME]...", nargs=-1, shell_complete=completed_name)
@options.files
@click.option(
    "-o",
    "--output",
    type=click.Choice(["mermaid", "dot", "svg"]),
    default="mermaid",
    show_default=True,
    help="The format.",
)
@options.cluster
def graph_command(
    named: tuple[str, ...], paths: tuple[str, ...], recursive: bool, output: str, **cluster: str | None
) -> None:
    """Draws the Installations of a namespace, or the named trees, with what flows between them.

    With -f it draws files, without a cluster.
    """
    if paths:
        offline = render_files(paths, recursive, cluster["namespace"])
        terminal.print_findings(replace(offline, notes=[]))
        landscape = offline.landscape
    else:
        landscape = _live_landscape(**cluster)
    click.echo(written(flat_graph(landscape, named), output, from_files=bool(paths)))


@connected
async def _live_landscape(client: Client) -> Landscape:
    return await read_landscape(client, client.connection.namespace)
