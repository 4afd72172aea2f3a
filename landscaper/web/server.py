"""Serves the web view on loopback: the static files, the pages and the actions."""

import asyncio
import errno
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from aiohttp import web

from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, describe_bug
from landscaper.base.tasks import stop
from landscaper.describe.addresses import SUBJECT
from landscaper.engine.core.landscape import View
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.web import actions, guard
from landscaper.web.pages import confirm, graph, node, overview
from landscaper.web.reads import FRESH_SECONDS, Reads
from landscaper.web.rendering import render
from landscaper.web.visit import Notice, Page, Visit
from landscaper.web.watched import Watched, is_forbidden

Builder = Callable[[Visit], Awaitable[Page]]

_STATIC = Path(__file__).parent / "static"
_HOLD_SECONDS = 25
_SHORTEST_PAUSE = 0.05


async def _no_such_page(_: Visit) -> Page:
    raise Notice("Not found", "There is no page at this address.")


_PAGES: dict[str, Builder] = {
    "": overview.page,
    "graph": graph.page,
    SUBJECT: node.page,
    f"{SUBJECT}/approve": confirm.approval,
    f"{SUBJECT}/promote": confirm.promotion,
    f"{SUBJECT}/{{action:rollback|unpin}}": confirm.rollback,
    f"{SUBJECT}/{{tab}}": node.page,
    "{rest:.*}": _no_such_page,
}


@asynccontextmanager
async def serving(
    client: Client, port: int, namespace: str = "", read_only: bool = False
) -> AsyncIterator[str]:
    """Yields the address to open. Its token is in the fragment, which a browser sends to no server."""
    token, watched = secrets.token_urlsafe(24), Watched(client, namespace)
    site = _Site(watched, Reads(watched), read_only)
    app = web.Application(middlewares=[guard.guard(token)])
    app.on_response_prepare.append(guard.add_headers)
    app.router.add_routes(
        web.get(f"/view/{path}", partial(site.view, build)) for path, build in _PAGES.items()
    )
    app.router.add_post(f"/do/{SUBJECT}/{{action}}", site.act)
    app.router.add_static("/static", _STATIC, name="static")
    app.router.add_get("/{rest:.*}", _shell, name="shell")
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    async with AsyncExitStack() as cleanup:
        cleanup.push_async_callback(site.reads.close)
        await runner.setup()
        cleanup.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise BadInput(f"the port {port} is in use; choose another with --port") from None
        cleanup.push_async_callback(stop, [asyncio.create_task(watched.run())])
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/#token={token}"


async def _shell(_: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / "index.html")


@dataclass
class _Site:
    watched: Watched
    reads: Reads
    read_only: bool

    async def view(self, build: Builder, request: web.Request) -> web.Response:
        """Answers once the page differs from the one that the browser has, or with 304 after a while."""
        deadline = time.monotonic() + _HOLD_SECONDS
        while True:
            count, started = self.watched.changes.count, time.process_time()
            html, polls = await self._render(build, request)
            if (tag := f'"{digest(html, 20)}"') != request.headers.get("If-None-Match"):
                return web.Response(text=html, content_type="text/html", headers={"ETag": tag})
            if (left := deadline - time.monotonic()) <= 0:
                return web.Response(status=304)
            # On a busy cluster, a page leaves half of the time to the watches.
            await asyncio.sleep(max(_SHORTEST_PAUSE, time.process_time() - started))
            await self.watched.changes.since(count, min(left, FRESH_SECONDS) if polls else left)

    async def _render(self, build: Builder, request: web.Request) -> tuple[str, bool]:
        watched, cache = self.watched, self.watched.cache
        common = {"watched": watched, "read_only": self.read_only, "query": request.query}
        if not cache:
            return render(_without_cache(watched).page, **common), False
        view, load = View(cache.landscape, {}), request.headers.get("Page-Load", "")
        visit = Visit(
            watched, self.reads, cache, view, self.read_only, request.match_info, request.query, load
        )
        try:
            return render(await build(visit), view=view, **common), visit.polls
        except Notice as notice:
            return render(notice.page, **common), False
        except Exception as error:
            # Without an answer, the browser would report a lost connection and ask again every second.
            return render(Notice("Internal error", describe_bug(error), "failed").page, **common), False

    async def act(self, request: web.Request) -> web.Response:
        if self.read_only:
            raise web.HTTPForbidden(text="This view was started with --read-only.")
        if self.watched.namespace not in ("", request.match_info["namespace"]):
            raise web.HTTPForbidden(text=f"This view is limited to the namespace {self.watched.namespace}.")
        try:
            return web.Response(
                text=await actions.act(self.watched, self.reads, request.match_info, request.query)
            )
        except (ApiError, BadInput) as error:
            return web.Response(text=str(error), status=403 if is_forbidden(error) else 409)


def _without_cache(watched: Watched) -> Notice:
    if is_forbidden(watched.problem):
        text = (
            f"{watched.problem}\n\nAsk for the role landscaper-viewer in the namespace {watched.namespace}, "
            "or name another namespace with -n. This page goes on by itself once you have the role."
        )
        return Notice("Forbidden", text, "forbidden")
    if watched.problem:
        return Notice(
            "No connection to Landscaper", f"{watched.problem}\n\nThis page keeps trying.", "offline"
        )
    return Notice(
        "Reading the landscape", "With thousands of Installations, that takes some seconds.", "progressing"
    )
