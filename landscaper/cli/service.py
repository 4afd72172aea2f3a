"""The options and the startup code of the long-running commands, such as `controller`."""

import gc
import linecache
from asyncio import sslproto
from collections.abc import Callable, Coroutine
from typing import Any

import click

from landscaper.base.errors import BadInput
from landscaper.cli import options
from landscaper.formats.hosts import HostPolicy
from landscaper.identity import settings
from landscaper.identity.accounts import Identities
from landscaper.kube.client import Client
from landscaper.runtime.crds import NOT_INSTALLED, unserved_kinds
from landscaper.runtime.leases import LostLease
from landscaper.runtime.service import serve
from landscaper.runtime.shards import Shard, Share
from landscaper.sources.access import AccessPolicy
from landscaper.sources.cache import DEFAULT_SIZE, ContentCache
from landscaper.sources.fetcher import Fetcher

_TLS_BUFFER = 32 * 2**10
_YOUNG_OBJECTS = 10_000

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
allowed_hosts_option = click.option(
    "--allowed-hosts",
    metavar="HOST,...",
    default="",
    help="The only hosts that tenants may name; * is a wildcard.",
)
service_options = options.combined(
    allowed_hosts_option,
    options.allow_local_sources,
    click.option(
        "--identity-settings",
        metavar="JSON",
        help="The clouds' endpoints, and more hosts that may get their tokens; the chart sets it.",
    ),
    click.option(
        "--cache-size",
        type=click.IntRange(0),
        default=DEFAULT_SIZE // 2**20,
        show_default=True,
        metavar="MIB",
        help="How much fetched content to keep in memory.",
    ),
    options.duration(
        "--lease-duration", "15s", "How long a dead leader is waited for. The Lease is in --namespace."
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
    identity_settings: str | None,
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
    _keep_footprint_small()
    access_policy = AccessPolicy(HostPolicy(options.comma_separated(allowed_hosts)), allow_local_sources)
    identities = Identities(client, settings.identity_settings(identity_settings))
    fetcher = Fetcher(client, access_policy, ContentCache(cache_size * 2**20), identities)
    try:
        await serve(client, share, lambda: work(fetcher), round(lease_duration), metrics_address, log_level)
    except LostLease as error:
        raise BadInput(str(error)) from None


def _keep_footprint_small() -> None:
    """Keeps a burst of work from raising the memory for good. Call it once all code is imported."""
    # asyncio gives each TLS connection a buffer of 256 KiB, though a TLS record has at most 16. A deployer
    # has dozens of connections to each cluster.
    sslproto.SSLProtocol.max_size = _TLS_BUFFER
    # pydantic has read the source of every model, for the descriptions of its fields.
    linecache.clearcache()
    # With the code out of the collector's sight, it can afford to run more often than it does for imports.
    gc.collect()
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS, *gc.get_threshold()[1:])
