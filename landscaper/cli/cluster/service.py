"""The options and the startup code of the long-running commands: `controller`, `deployer` and `webhook`."""

from collections.abc import Callable, Coroutine
from typing import Any

import click

from landscaper.cli import options
from landscaper.cli.cluster.footprint import keep_footprint_small
from landscaper.cli.cluster.session import NOT_INSTALLED
from landscaper.formats.errors import BadInput
from landscaper.formats.hosts import HostPolicy
from landscaper.kube.client import Client
from landscaper.runtime.crds import unserved_kinds
from landscaper.runtime.leases import LostLease
from landscaper.runtime.service import ServiceOptions, serve
from landscaper.runtime.shards import Shard, Share
from landscaper.sources.access import AccessPolicy
from landscaper.sources.cache import DEFAULT_SIZE, ContentCache
from landscaper.sources.fetcher import Fetcher

process_options = options.combined(
    click.option("--metrics-address", metavar="HOST:PORT", help="Serve /metrics, /healthz and /readyz here."),
    click.option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"]),
        default="info",
        show_default=True,
        help="The least that is logged.",
    ),
)
service_options = options.combined(
    click.option(
        "--allowed-hosts",
        metavar="HOST,...",
        default="",
        help="The only hosts that tenants may name; * is a wildcard.",
    ),
    options.allow_local_sources,
    click.option(
        "--cache-size",
        type=click.IntRange(0),
        default=DEFAULT_SIZE // 2**20,
        show_default=True,
        metavar="MIB",
        help="How much fetched content to keep in memory.",
    ),
    click.option(
        "--lease-duration",
        type=options.seconds,
        default="15s",
        show_default=True,
        metavar="DURATION",
        help="How long a dead leader is waited for. The Lease is in --namespace.",
    ),
    click.option(
        "--shard",
        type=Shard.parse,
        default="0/1",
        metavar="I/N",
        help="Take one of N parts of the work, from 0/N on.",
    ),
    process_options,
)


async def run_service(
    client: Client,
    share: Share,
    work: Callable[[Fetcher], Coroutine[Any, Any, Any]],
    allowed_hosts: str,
    allow_local_sources: bool,
    cache_size: int,
    metrics_address: str | None,
    lease_duration: float,
    log_level: str,
) -> None:
    """Runs `work` while this process holds the leader's Lease for its `share`."""
    if lease_duration < 1:
        raise BadInput("--lease-duration must be at least 1s")
    if await unserved_kinds(client):
        raise BadInput(NOT_INSTALLED)
    keep_footprint_small()
    access_policy = AccessPolicy(HostPolicy(options.comma_separated(allowed_hosts)), allow_local_sources)
    fetcher = Fetcher(client, access_policy, ContentCache(cache_size * 2**20))
    try:
        await serve(
            client,
            ServiceOptions(share, round(lease_duration), metrics_address, log_level),
            lambda: work(fetcher),
        )
    except LostLease as error:
        raise BadInput(str(error)) from None
