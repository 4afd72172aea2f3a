"""`landscaper webhook` runs the admission webhook."""

from datetime import timedelta

import click

from landscaper.base.errors import BadInput
from landscaper.cli import options
from landscaper.cli.service import process_options
from landscaper.cli.session import connected
from landscaper.kube.client import Client
from landscaper.runtime.crds import NOT_INSTALLED, unserved_kinds
from landscaper.runtime.service import host_and_port, run_process
from landscaper.webhook.server import Webhook, WebhookOptions

_SHORTEST_LIFETIME_SECONDS = 10


@click.command()
@click.option("--address", default=":9443", show_default=True, metavar="HOST:PORT", help="Where to listen.")
@click.option("--service", metavar="NAME[:PORT]", help="The Service in --namespace that leads there.")
@click.option("--url", metavar="URL", help="In place of --service: how the API server reaches it.")
@click.option("--namespaces", metavar="NAME,...", default="", help="Check only these; by default all.")
@options.duration("--certificate-lifetime", "8760h", "It is renewed after two thirds of this.")
@process_options
@connected
async def webhook_command(
    client: Client,
    address: str,
    service: str | None,
    url: str | None,
    namespaces: str,
    certificate_lifetime: float,
    metrics_address: str | None,
    log_level: str,
) -> None:
    """Runs the admission webhook. It makes its own certificate and registers itself; all replicas serve."""
    if bool(service) == bool(url):
        raise click.UsageError("give one of --service and --url")
    if url and not url.startswith("https://"):
        raise BadInput("--url must start with https://")
    if certificate_lifetime < _SHORTEST_LIFETIME_SECONDS:
        raise BadInput(f"--certificate-lifetime must be at least {_SHORTEST_LIFETIME_SECONDS}s")
    name, port = host_and_port(service, "--service") if service and ":" in service else (service, 443)
    chosen = WebhookOptions(
        host_and_port(address, "--address"),
        url,
        (name, port) if name else None,
        options.comma_separated(namespaces),
        timedelta(seconds=certificate_lifetime),
    )
    if await unserved_kinds(client):
        raise BadInput(NOT_INSTALLED)
    await run_process(metrics_address, log_level, Webhook(client, chosen).run())
