"""Serves the web view on loopback, to one person and with their kubeconfig."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web

from landscaper.base.tasks import stop
from landscaper.kube.client import Client
from landscaper.web import guard
from landscaper.web.reads import Reads, Shared
from landscaper.web.site import Site, listening
from landscaper.web.visible import ALL_RIGHTS
from landscaper.web.visit import Viewer
from landscaper.web.watched import Watched


@asynccontextmanager
async def serving(
    client: Client, port: int, namespace: str = "", read_only: bool = False
) -> AsyncIterator[str]:
    """Yields the address to open. Its token is in the fragment, which a browser sends to no server."""
    token, watched = secrets.token_urlsafe(24), Watched(client, namespace, is_personal=True)
    shared = Shared(watched)
    viewer = Viewer(ALL_RIGHTS, Reads(shared, client))

    async def identify(_: web.Request) -> Viewer:
        return viewer

    runner = Site(watched, identify, read_only).runner(guard.on_loopback(token))
    async with AsyncExitStack() as cleanup:
        cleanup.push_async_callback(shared.tasks.close)
        await cleanup.enter_async_context(listening(runner, "127.0.0.1", port, "--port"))
        cleanup.push_async_callback(stop, [asyncio.create_task(watched.run())])
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/#token={token}"
