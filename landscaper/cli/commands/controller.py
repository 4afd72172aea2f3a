"""`landscaper controller` runs the core controller."""

import re
from datetime import timedelta
from typing import Any, get_args

import click

from landscaper.api import names
from landscaper.api.kinds.controller_settings import SignaturePolicy
from landscaper.api.kinds.installation import DeletionPolicy
from landscaper.base.tasks import until_first
from landscaper.cli import options
from landscaper.cli.service import run_service, service_options
from landscaper.cli.session import connected
from landscaper.controller.core import CoreController
from landscaper.engine.core.settings import Settings
from landscaper.kube.client import Client
from landscaper.runtime.service import host_and_port
from landscaper.runtime.shards import Shard, Share


def _site(text: str) -> str:
    if not re.fullmatch(r"(https?://[\w.:\[\]-]+/?)?", text, re.ASCII):
        raise click.BadParameter("it must look like https://landscaper.example.com, with no path or login")
    return text.removesuffix("/")


@click.command()
@click.option(
    "--sealed-types",
    metavar="TYPE,...",
    default=",".join(names.BUILT_IN_TYPES),
    help="Item types whose deployers read spec.configRef, besides those whose schemas say so.",
)
@click.option(
    "--plain-types",
    metavar="TYPE,...",
    default="",
    help="Item types that get sensitive values in spec.config, where viewers can read them.",
)
@options.duration("--pickup-timeout", "5m", "Fail an item that no deployer picks up in this time.")
@click.option(
    "--default-deletion-policy",
    type=click.Choice(get_args(DeletionPolicy)),
    default="approve",
    show_default=True,
    help="What the deletion of an Installation, Fleet or Module does if it sets no deletionPolicy.",
)
@click.option(
    "--signature-policy",
    type=click.Choice(get_args(SignaturePolicy)),
    default="DoNotEnforce",
    show_default=True,
    help="Verify signatures where spec.verification asks for it, require them of all roots, or ignore them.",
)
@click.option(
    "--receiver-address", metavar="HOST:PORT", help="Receive the webhooks of git hosts and registries here."
)
@click.option(
    "--ui-url",
    type=_site,
    default="",
    metavar="URL",
    help="The address of the web view, to which notifications and commit statuses then link.",
)
@click.option(
    "--metrics-root-names",
    is_flag=True,
    help="Also serve metrics for each root Installation, Fleet and Module, with its namespace and name.",
)
@service_options
@connected
async def controller_command(
    client: Client,
    sealed_types: str,
    plain_types: str,
    pickup_timeout: float,
    default_deletion_policy: DeletionPolicy,
    signature_policy: SignaturePolicy,
    receiver_address: str | None,
    ui_url: str,
    metrics_root_names: bool,
    shard: Shard,
    **service: Any,
) -> None:
    """Runs the core controller. Of several with the same shard, one leads and the others stand by."""
    settings = Settings(
        options.comma_separated(sealed_types),
        timedelta(seconds=pickup_timeout),
        default_deletion_policy=default_deletion_policy,
        signature_policy=signature_policy,
        plain_types=options.comma_separated(plain_types),
    )
    receiving = []
    if receiver_address:
        # The HTTP server takes memory, which a controller without a receiver need not hold.
        from landscaper.controller.receiver import Receiver

        receiving = [Receiver(client).run(*host_and_port(receiver_address, "--receiver-address"))]
    leading = run_service(
        client,
        Share("controller", shard),
        lambda fetcher: CoreController(client, settings, fetcher, shard, ui_url, metrics_root_names).run(),
        **service,
    )
    await until_first(leading, *receiving)
