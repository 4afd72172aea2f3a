"""Answers the requests for pages and actions, for whoever a server has identified."""

import asyncio
import errno
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Middleware
from cachetools import TTLCache

from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, describe_bug
from landscaper.describe.addresses import SUBJECT
from landscaper.kube.errors import ApiError, Unreachable
from landscaper.web import actions, guard
from landscaper.web.pages import confirm, graph, node, overview
from landscaper.web.rendering import render, with_account
from landscaper.web.visit import Notice, Page, Viewer, Visit
from landscaper.web.watched import Watched, is_forbidden

Builder = Callable[[Visit], Awaitable[Page]]
# It raises Notice if it cannot tell at the moment, and an HTTP error if the browser must sign in.
Identify = Callable[[web.Request], Awaitable[Viewer]]

_STATIC = Path(__file__).parent / "static"
_HOLD_SECONDS = 25
_IDENTIFY_SECONDS = 4
_SHORTEST_PAUSE = 0.05
_SHARED_CHARACTERS = 8 * 2**20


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
# These show nothing but the cache, so all who have the same rights can get the same rendering.
_SHARED = (overview.page, graph.page)


@dataclass
class _Rendering:
    html: str
    visit: Visit | None
    """It is None for a notice that there is nothing to read, which any change may end."""
    checked: int
    """The number of changes up to which it is known to be current."""
    made: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self.digest = digest(self.html, 20)

    def is_current(self, watched: Watched) -> bool:
        visit, changes = self.visit, watched.changes.after(self.checked)
        if time.monotonic() - self.made >= _HOLD_SECONDS:
            return False
        if changes is None or (changes and (not visit or visit.is_outdated_by(changes))):
            return False
        self.checked = watched.changes.count
        return True


class Site:
    def __init__(self, watched: Watched, identify: Identify, read_only: bool = False) -> None:
        self._watched, self._identify, self._read_only = watched, identify, read_only
        self._shared: TTLCache[Hashable, _Rendering, float] = TTLCache(
            _SHARED_CHARACTERS, _HOLD_SECONDS, getsizeof=lambda one: min(len(one.html), _SHARED_CHARACTERS)
        )
        self._turn = asyncio.Lock()

    def runner(self, check: Middleware, *routes: web.RouteDef) -> web.AppRunner:
        app = web.Application(middlewares=[check])
        app.on_response_prepare.append(guard.add_headers)
        app.router.add_routes(routes)
        app.router.add_routes(
            web.get(f"/view/{path}", partial(self._view, build)) for path, build in _PAGES.items()
        )
        app.router.add_post(f"/do/{SUBJECT}/{{action}}", self._act)
        app.router.add_static("/static", _STATIC, name="static")
        app.router.add_get("/{rest:.*}", _shell, name="shell")
        return web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)

    async def _view(self, build: Builder, request: web.Request) -> web.Response:
        """Answers once the page differs from the one that the browser has, or with 304 after a while."""
        watched, known = self._watched, request.headers.get("If-None-Match", "")
        deadline, shown, shown_to = time.monotonic() + _HOLD_SECONDS, None, None
        headers: dict[str, str] = {}
        while True:
            count = watched.changes.count
            try:
                viewer = await self._identify(request)
            except Notice as notice:
                viewer, shown = None, _Rendering(self._html(notice.page, request), None, count)
            if viewer and not (shown and viewer is shown_to and shown.is_current(watched)):
                shown = await self._rendering(build, request, viewer)
            assert shown
            shown_to, name, visit = viewer, viewer.name if viewer else "", shown.visit
            plan, awaited = (visit.shown_plan, visit.awaited_plan) if visit else ("", "")
            tag = f'"{digest([shown.digest, name], 20)}{viewer.rights.id if viewer else ""}{plan}"'
            # Another replica may have made the awaited plan already. The browser then keeps that one.
            if tag not in known and not (awaited and awaited in known):
                html = with_account(shown.html, name)
                return web.Response(text=html, content_type="text/html", headers=headers | {"ETag": tag})
            headers = {"Held": "true"}
            if (left := deadline - time.monotonic()) <= 0:
                return web.Response(status=304)
            if await watched.changes.since(count, min(left, _IDENTIFY_SECONDS)):
                await asyncio.sleep(_SHORTEST_PAUSE)

    async def _rendering(self, build: Builder, request: web.Request, viewer: Viewer) -> _Rendering:
        key, asked = (viewer.rights, request.path_qs), time.monotonic()
        # The watches get a turn between two renderings, however many pages are waiting.
        async with self._turn:
            await asyncio.sleep(0)
        shared = self._shared.get(key)
        if shared and (shared.made >= asked or shared.is_current(self._watched)):
            return shared
        rendering = await self._render(build, request, viewer)
        if build in _SHARED and rendering.visit and not rendering.visit.is_personal:
            self._shared[key] = rendering
        return rendering

    async def _render(self, build: Builder, request: web.Request, viewer: Viewer) -> _Rendering:
        count = self._watched.changes.count
        if notice := _nothing_to_show(self._watched, viewer):
            return _Rendering(self._html(notice.page, request), None, count)
        load = request.headers.get("Page-Load", "")
        visit = Visit(self._watched, viewer, self._read_only, request.match_info, request.query, load)
        try:
            html = self._html(await build(visit), request, view=visit.view, stopped=visit.stopped_processes())
        except Notice as notice:
            html = self._html(notice.page, request)
        except Exception as error:
            # Without an answer, the browser would report a lost connection and ask again every second.
            html = self._html(Notice("Internal error", describe_bug(error), "failed").page, request)
        return _Rendering(html, visit, count)

    def _html(self, page: Page, request: web.Request, **more: object) -> str:
        return render(page, watched=self._watched, read_only=self._read_only, query=request.query, **more)

    async def _act(self, request: web.Request) -> web.Response:
        watched = self._watched
        try:
            viewer = await self._identify(request)
        except Notice as notice:
            return web.Response(text=f"{notice}, so nothing was done.", status=403)
        if self._read_only:
            raise web.HTTPForbidden(text="This view was started with --read-only.")
        if watched.namespace not in ("", request.match_info["namespace"]):
            raise web.HTTPForbidden(text=f"This view is limited to the namespace {watched.namespace}.")
        try:
            return web.Response(text=await actions.act(watched, viewer, request.match_info, request.query))
        except (ApiError, BadInput) as error:
            # The write may have happened all the same, and the page says so.
            if isinstance(error, Unreachable) or (isinstance(error, ApiError) and error.status == 504):
                return web.Response(text=str(error), status=504)
            return web.Response(text=str(error), status=403 if is_forbidden(error) else 409)


@asynccontextmanager
async def listening(runner: web.AppRunner, host: str | None, port: int, flag: str) -> AsyncIterator[None]:
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise BadInput(f"the port {port} is in use; choose another with {flag}") from None
        yield
    finally:
        await runner.cleanup()


async def _shell(_: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / "index.html")


def _nothing_to_show(watched: Watched, viewer: Viewer) -> Notice | None:
    goes_on = "This page goes on by itself once you have the role."
    if viewer.rights.is_empty:
        groups = f"the groups {', '.join(viewer.groups)}" if viewer.groups else "no group"
        text = (
            f"You are the user {viewer.name}, in {groups}, and may list Installations in no namespace.\n\n"
            f"Ask for the role landscaper-viewer in your team's namespace. {goes_on}"
        )
        return Notice("No namespace", text, "forbidden")
    if watched.cache:
        return None
    if is_forbidden(watched.problem) and watched.is_personal:
        text = (
            f"{watched.problem}\n\nAsk for the role landscaper-viewer in the namespace {watched.namespace}, "
            f"or name another namespace with -n. {goes_on}"
        )
        return Notice("Forbidden", text, "forbidden")
    if watched.problem:
        return Notice(
            "No connection to Landscaper", f"{watched.problem}\n\nThis page keeps trying.", "offline"
        )
    return Notice(
        "Reading the landscape", "With thousands of Installations, that takes some seconds.", "progressing"
    )
