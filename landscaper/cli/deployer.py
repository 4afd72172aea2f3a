from typing import Any

import click

from landscaper.cli import options
from landscaper.cli.serving import run_service, service_options
from landscaper.cli.session import connected
from landscaper.formats.hosts import HostPolicy
from landscaper.kube.client import Client
from landscaper.sdk.deployer import load_deployer
from landscaper.sdk.runner import Runner


@click.command()
@click.argument("name")
@click.option(
    "--allowed-hosts",
    metavar="HOST,...",
    default="",
    help="The only hosts that tenants may name; * is a wildcard.",
)
@service_options
@connected
async def command(client: Client, name: str, allowed_hosts: str, **service: Any) -> None:
    """Runs the deployer that is installed under the entry point NAME, such as manifest."""
    runner = Runner(name, load_deployer(name), client, HostPolicy(options.comma_separated(allowed_hosts)))
    await run_service(client, f"deployer-{name}", runner.run, **service)
