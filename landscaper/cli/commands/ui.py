"""`landscaper ui` serves the web view on loopback."""

import click
from click.core import ParameterSource

from landscaper.base.tasks import termination
from landscaper.cli.session import connected
from landscaper.kube.client import Client
from landscaper.web.server import serving


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8642, show_default=True, help="With 0, any free port."
)
@click.option("--read-only", is_flag=True, help="Offer no action, whatever your rights are.")
@connected
async def ui_command(client: Client, port: int, read_only: bool) -> None:
    """Serves a live view of the landscape on this machine, and prints its address. It acts with your rights.

    It shows all namespaces if you may list them, and otherwise your own. With -n it shows only that one.
    """
    is_named = click.get_current_context().get_parameter_source("namespace") != ParameterSource.DEFAULT
    async with serving(client, port, client.connection.namespace if is_named else "", read_only) as address:
        click.echo(address)
        click.echo(
            "Open that address in a browser. Whoever has it can act as you. Ctrl-C stops it.", err=True
        )
        await termination()
