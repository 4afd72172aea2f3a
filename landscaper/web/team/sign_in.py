"""The addresses under /auth, and who a request comes from."""

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, unquote

import structlog
from aiohttp import web

from landscaper.base.errors import BadInput, shortened
from landscaper.describe.addresses import address
from landscaper.kube.errors import ApiError, Forbidden
from landscaper.web.rendering import render
from landscaper.web.team.people import ClaimRules, Person
from landscaper.web.team.provider import Attempt, Provider, ProviderDown
from landscaper.web.team.sessions import LONGEST_SECONDS, Sessions
from landscaper.web.team.viewers import Viewers
from landscaper.web.visit import Notice, Page, Viewer

log = structlog.get_logger()

CALLBACK = "/auth/callback"
_LOGIN = "/auth/login"
# With this prefix, a browser takes a cookie only from this very host, and only over a secure connection.
SESSION_COOKIE, _ATTEMPT = "__Host-landscaper", "__Host-landscaper-attempt-"
_ATTEMPT_SECONDS = 600
# A browser that restores many tabs starts as many attempts, and a proxy refuses too many cookies.
_MOST_ATTEMPTS = 4
_LONGEST_PATH = 1000
_UNKNOWN_ATTEMPT = (
    "This sign-in was not started in this browser, is over, or has taken more than ten minutes. "
    "The browser must accept this site's cookies."
)


@dataclass
class SignIn:
    url: str
    provider: Provider
    rules: ClaimRules
    sessions: Sessions
    viewers: Viewers

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(_LOGIN, self._login, name="login"),
            web.get(CALLBACK, self._callback, name="callback", allow_head=False),
            web.post("/auth/logout", self._logout),
        ]

    async def identify(self, request: web.Request) -> Viewer:
        title = "Your rights cannot be confirmed"
        try:
            if person := await self._person_of(request):
                return await self.viewers.of(person, request.headers.get("If-None-Match", ""))
        except Forbidden as error:
            raise Notice(
                title, f"{error}\n\nThe view's own service account lacks a right.", "forbidden"
            ) from None
        except (ApiError, ProviderDown) as error:
            raise Notice(title, f"{error}\n\nThis page keeps trying.", "offline") from None
        raise web.HTTPUnauthorized(text="Your session has ended.", headers={"Sign-In": self.url + _LOGIN})

    async def _person_of(self, request: web.Request) -> Person | None:
        claims = await self.sessions.claims_of(_token_of(request))
        try:
            return self.rules.person_of(claims) if claims else None
        except BadInput:
            return None  # The claims no longer name a person. A new sign-in says why.

    async def _is_signed_in(self, request: web.Request) -> bool:
        """Such a session is kept. Two windows would otherwise end each other's, and sign in by turns."""
        with suppress(ApiError, ProviderDown):
            return bool(await self._person_of(request))
        return False

    def _back_to(self, path: str) -> web.Response:
        return web.Response(status=303, headers={"Location": self.url + path})

    async def _login(self, request: web.Request) -> web.Response:
        path, again = _own_path(request.query.get("next", "")), "again" in request.query
        if await self._is_signed_in(request):
            return self._back_to(path)
        try:
            session = await self.sessions.find(_token_of(request))
            if session and not session.claims and not again:
                return _page("You have signed out", "", path, 200)
            location, attempt = await self.provider.start(asks_again=again)
        except (ApiError, BadInput, ProviderDown) as error:
            return _failure(error, path)
        response = web.Response(status=303, headers={"Location": location})
        for name in [name for name in request.cookies if name.startswith(_ATTEMPT)][: 1 - _MOST_ATTEMPTS]:
            _set_cookie(response, name, "", 0)
        kept = f"{attempt.nonce}:{attempt.verifier}:{quote(path, safe='')}"
        _set_cookie(response, _ATTEMPT + attempt.state, kept, _ATTEMPT_SECONDS)
        return response

    async def _callback(self, request: web.Request) -> web.Response:
        state = request.query.get("state", "")
        kept = request.cookies.get(_ATTEMPT + state, "").split(":")
        path = _own_path(unquote(kept[-1]))
        # Back leads here, and so does a tab that has waited at the provider while another signed in.
        if await self._is_signed_in(request):
            response = self._back_to(path)
        elif len(kept) != 3:
            return _page("The sign-in has failed", _UNKNOWN_ATTEMPT, "/", 400)
        else:
            try:
                token = await self._start_session(request, Attempt(state, kept[0], kept[1]))
            except (ApiError, BadInput, ProviderDown) as error:
                response = _failure(error, path)
            else:
                response = self._back_to(path)
                _set_cookie(response, SESSION_COOKIE, token, LONGEST_SECONDS)
        if len(kept) == 3:
            _set_cookie(response, _ATTEMPT + state, "", 0)
        return response

    async def _start_session(self, request: web.Request, attempt: Attempt) -> str:
        query = request.query
        if not query.get("code"):
            reason = ": ".join(filter(None, (query.get("error"), query.get("error_description"))))
            raise BadInput(f"the provider has refused: {shortened(reason, 500) or 'it gives no reason'}")
        claims, refresh_token = await self.provider.finish(query["code"], attempt)
        if not claims:
            raise BadInput("the provider has sent no ID token")
        person = self.rules.person_of(claims)
        log.info("signing in", user=person.user, groups=person.groups)
        return await self.sessions.start(claims, refresh_token, _token_of(request))

    async def _logout(self, request: web.Request) -> web.Response:
        try:
            await self.sessions.sign_out(_token_of(request))
        except ApiError as error:
            return web.Response(text=f"You are still signed in: {error}", status=409)
        return web.Response(text="You have signed out.")


def _token_of(request: web.Request) -> str:
    token = request.cookies.get(SESSION_COOKIE, "")
    return token if token.isascii() else ""


def _own_path(path: str) -> str:
    """The result is appended to our own URL, so it cannot lead elsewhere. It must fit into a cookie."""
    is_usable = (
        path.startswith("/") and not path.startswith("/auth/") and path.isascii() and path.isprintable()
    )
    shorter = (path, path.partition("?")[0]) if is_usable else ()
    return next((one for one in shorter if len(quote(one, safe="")) <= _LONGEST_PATH), "/")


def _set_cookie(response: web.Response, name: str, value: str, seconds: int) -> None:
    response.set_cookie(name, value, max_age=seconds, secure=True, httponly=True, samesite="Lax")


def _failure(error: Exception, path: str) -> web.Response:
    log.warning("a sign-in has failed", error=str(error))
    return _page("The sign-in has failed", str(error), path, 403 if isinstance(error, BadInput) else 503)


def _page(title: str, text: str, path: str, status: int) -> web.Response:
    values = {"title": title, "text": text, "link": address(_LOGIN, next=path, again=1)}
    return web.Response(text=render(Page("sign_in.html", values)), content_type="text/html", status=status)
