"""Keeps other users of this machine, and other sites in the same browser, away from the web view."""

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

# The names of the routes that serve the package's own files, which hold nothing of the cluster.
PUBLIC = ("shell", "static")


def guard(token: str) -> Middleware:
    """The token comes in a header. A cookie would also go to every other server on this machine."""
    expected = f"Bearer {token}".encode()

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if not _LOOPBACK.fullmatch(host):
            raise web.HTTPForbidden(text="This server answers only as 127.0.0.1 or localhost.")
        if origin != f"http://{host}" and (origin or request.method not in ("GET", "HEAD")):
            raise web.HTTPForbidden(text="This server answers only its own pages.")
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if request.match_info.route.name not in PUBLIC and not secrets.compare_digest(given, expected):
            raise web.HTTPUnauthorized(text="Open the address that `landscaper ui` has printed.")
        return await handler(request)

    return check


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
