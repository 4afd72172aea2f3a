"""Keeps other sites in the same browser, and other users of this machine, away from the web view."""

import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

# Any port will do, as a tunnel may change it. A site that points its own name at loopback fails on the name.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

# The names of the routes that hold nothing of the cluster, and that a link from anywhere may lead to.
_PUBLIC = ("shell", "static", "login", "callback")


def on_loopback(token: str) -> Middleware:
    """The token comes in a header. A cookie would also go to every other server on this machine."""
    expected = f"Bearer {token}".encode()

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        if not _LOOPBACK.fullmatch(host):
            raise web.HTTPForbidden(text="This server answers only as 127.0.0.1 or localhost.")
        _require_own_page(request, f"http://{host}")
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if request.match_info.route.name not in _PUBLIC and not secrets.compare_digest(given, expected):
            raise web.HTTPUnauthorized(text="Open the address that `landscaper ui` has printed.")
        return await handler(request)

    return check


def behind(origin: str) -> Middleware:
    """For a server with a public address. Its handlers ask for the session themselves."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        _require_own_page(request, origin)
        return await handler(request)

    return check


def _require_own_page(request: web.Request, own: str) -> None:
    """A browser sets both headers itself. Even to read a page is refused, because that may start a plan."""
    if request.match_info.route.name in _PUBLIC:
        return
    origin, is_read = request.headers.get("Origin"), request.method in ("GET", "HEAD")
    is_foreign = request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
    if is_foreign or (origin != own and (origin or not is_read)):
        raise web.HTTPForbidden(text=f"This server answers only its own pages, at {own}.")


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
