"""Runs a controller as a process, with logs, health endpoints, leader election and shutdown."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import structlog
from prometheus_client import Gauge

from landscaper.api.meta.base import Json, Key
from landscaper.base.errors import BadInput
from landscaper.base.tasks import termination, until_first
from landscaper.kube.client import Client
from landscaper.kube.fairness import TenantThreads
from landscaper.runtime.informer import NEWEST_SEEN
from landscaper.runtime.leases import Election
from landscaper.runtime.shards import Share

log = structlog.get_logger()

_LEADING = Gauge("landscaper_leader", "Whether this process holds its Lease")
READY = asyncio.Event()


async def serve(
    client: Client,
    share: Share,
    work: Callable[[], Coroutine[Any, Any, Any]],
    lease_seconds: int,
    metrics_address: str | None,
    log_level: str,
) -> None:
    """Runs `work` as the process's main task, once this process has won the leader election."""
    waited_for = set()
    lease = Key(client.connection.namespace, share.lease_name)

    def stand_by(obstacle: Json) -> None:
        # A standby replica is ready too, or a rolling update would wait for it for ever.
        READY.set()
        if (name := obstacle["metadata"]["name"]) not in waited_for:
            waited_for.add(name)
            log.info("standing by, because another process serves the same objects", lease=name)

    election = Election(client, lease, lease_seconds)
    election.on_wait, election.is_rival = stand_by, share.overlaps
    election.metadata = {"annotations": share.annotations}
    # A role for a process without shards needs no `list`. Shards cannot then be added to it by mistake.
    election.must_see_rivals = share.shard.count > 1

    async def lead() -> None:
        READY.set()
        _LEADING.set(1)
        NEWEST_SEEN.set(election.newest_seen)
        log.info("leading", lease=str(lease), identity=election.identity)
        await work()

    await run_process(metrics_address, log_level, election.lead(lead))


async def run_process(metrics_address: str | None, log_level: str, work: Coroutine[Any, Any, Any]) -> None:
    """Runs `work` until a signal ends it. A process whose replicas are all active calls this directly."""
    _configure_logs(log_level)
    asyncio.get_running_loop().set_default_executor(TenantThreads())
    async with _endpoints(metrics_address):
        await until_first(work, termination())
    log.info("stopped")


def host_and_port(address: str, flag: str) -> tuple[str | None, int]:
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise BadInput(f'{flag} must look like 127.0.0.1:8080 or :8080, not "{address}"')
    return host.strip("[]") or None, int(port)


def _configure_logs(level: str) -> None:
    """Logs JSON lines, or columns on a terminal.

    Tracebacks leave out local variables, which may hold secrets.
    """
    columns = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            columns if sys.stderr.isatty() else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )


@asynccontextmanager
async def _endpoints(address: str | None) -> AsyncIterator[None]:
    if not address:
        yield
        return
    # The server takes 2 MiB, which a process without endpoints need not hold.
    from aiohttp import web
    from prometheus_client.aiohttp import make_aiohttp_handler

    host, port = host_and_port(address, "--metrics-address")

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="ok") if READY.is_set() else web.Response(status=503, text="starting")

    application = web.Application()
    handlers = {"/metrics": make_aiohttp_handler(), "/healthz": healthy, "/readyz": ready}
    application.add_routes(web.get(path, handler) for path, handler in handlers.items())
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield
    finally:
        await runner.cleanup()
