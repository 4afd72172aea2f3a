"""`landscaper graph` draws Installations and the data that flows between them."""

from dataclasses import replace

import click

from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.status import Phase
from landscaper.cli import options
from landscaper.cli.cluster.cache import cached_landscape
from landscaper.cli.cluster.session import completed_name, connected
from landscaper.cli.files.offline import print_findings, render_files
from landscaper.cli.output.diagrams import dot, mermaid
from landscaper.cli.output.printing import printable
from landscaper.cli.output.svg import svg
from landscaper.engine.core.landscape import Landscape, View
from landscaper.engine.describe.data_flow import Flows, Node, flows_of
from landscaper.formats.errors import BadInput, suggestion
from landscaper.kube.client import Client

_UNCOLOURED_OFFLINE = (Phase.SUCCEEDED, Phase.PROGRESSING, Phase.INIT)


@click.command()
@click.argument("named", metavar="[NAME]...", nargs=-1, shell_complete=completed_name)
@options.files(required=False)
@click.option(
    "-o",
    "--output",
    type=click.Choice(["mermaid", "dot", "svg"]),
    default="mermaid",
    show_default=True,
    help="The format.",
)
@options.cluster
def command(
    named: tuple[str, ...], paths: tuple[str, ...], recursive: bool, output: str, **cluster: str | None
) -> None:
    """Draws the Installations of a namespace, or the named trees, with what flows between them.

    With -f it draws files, without a cluster.
    """
    if paths:
        offline = render_files(paths, recursive, cluster["namespace"])
        print_findings(replace(offline, notes=[]))
        nodes, edges = _without_success(*_flows(offline.landscape, named))
    else:
        nodes, edges = _flows(_live_landscape(**cluster), named)
    if output == "svg":
        click.echo(svg(nodes, edges))
    else:
        click.echo(printable("\n".join((dot if output == "dot" else mermaid)(nodes, edges))))


@connected
async def _live_landscape(client: Client) -> Landscape:
    async with cached_landscape(client, client.connection.namespace, live=False) as cache:
        return cache.landscape


def _flows(landscape: Landscape, named: tuple[str, ...]) -> tuple[list[Node], Flows]:
    installations = landscape.stores[Installation].objects.values()
    known, wanted = {each.path for each in installations}, [name.strip("/") for name in named]
    for name in wanted:
        if name not in known:
            raise BadInput(f'there is no Installation "{name}"{suggestion(name, known)}')
    prefixes = tuple(f"{name}/" for name in wanted) or ("",)
    return flows_of(
        View(landscape, {}), (each for each in installations if f"{each.path}/".startswith(prefixes))
    )


def _without_success(nodes: list[Node], edges: Flows) -> tuple[list[Node], Flows]:
    """Clears every state but failure from Installations, since offline rendering deploys nothing."""
    plain = {
        node: replace(node, state="")
        if node.kind == Installation.kind.name and node.state in _UNCOLOURED_OFFLINE
        else node
        for node in nodes
    }
    return list(plain.values()), {(plain[start], plain[end]): keys for (start, end), keys in edges.items()}
