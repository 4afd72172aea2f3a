"""Makes HTTP requests to hosts that tenants name. Each redirect is checked like the first address."""

import asyncio
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

import aiohttp

from landscaper import __version__
from landscaper.formats.archives import SIZE_LIMIT
from landscaper.formats.errors import BadInput
from landscaper.kube.transport import GuardedResolver, seconds_asked
from landscaper.sources.access import AccessPolicy
from landscaper.sources.errors import Missing, Unavailable

_REDIRECTS = 5
_THROTTLED_TRIES = 3
_LONGEST_PAUSE = 10
_TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=10, sock_read=30)


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes

    def content(self, what: str, detail: str = "") -> bytes:
        """Returns the body of a successful response, and raises for any other.

        `what` names it in the error.
        """
        if self.status < 300:
            return self.body
        cause = {401: "wrong or missing credentials", 403: "access denied", 404: "not found"}.get(
            self.status, "failed"
        )
        permanent = self.status < 500 and self.status not in (408, 429)
        raise (Missing if self.status == 404 else BadInput if permanent else Unavailable)(
            f"{what}: {cause} ({self.status}{detail and f', {detail}'})"
        )


@dataclass(frozen=True)
class Web:
    access_policy: AccessPolicy
    plain_http: bool = False
    authority: str | None = None

    async def get(
        self, url: str, authorization: str | None = None, accept: str = "*/*", limit: int = SIZE_LIMIT
    ) -> Response:
        return await self.request("GET", url, authorization, {"Accept": accept}, None, limit)

    async def request(
        self,
        method: str,
        url: str,
        authorization: str | None,
        given: Mapping[str, str],
        body: bytes | None,
        limit: int,
    ) -> Response:
        connector = aiohttp.TCPConnector(ssl=self._tls(), resolver=GuardedResolver())
        headers = {**given, "User-Agent": f"landscaper/{__version__}", "Accept-Encoding": "identity"}
        origin = self.access_policy.checked(url, ("https", "http"), self.plain_http)[:2]
        async with aiohttp.ClientSession(
            connector=connector, timeout=_TIMEOUT, auto_decompress=False, middlewares=[_honour_retry_after]
        ) as session:
            for _ in range(_REDIRECTS + 1):
                parts = self.access_policy.checked(url, ("https", "http"), self.plain_http)
                credentials = (
                    {"Authorization": authorization} if authorization and parts[:2] == origin else {}
                )
                try:
                    async with session.request(
                        method, url, data=body, headers=headers | credentials, allow_redirects=False
                    ) as response:
                        if response.status not in (301, 302, 303, 307, 308):
                            return Response(response.status, response.headers, await _read(response, limit))
                        url = urljoin(url, response.headers.get("Location", ""))
                except (aiohttp.ClientError, TimeoutError) as error:
                    cause = getattr(error, "os_error", None) or type(error).__name__
                    raise Unavailable(f"cannot reach {parts.netloc}: {cause}") from None
        raise BadInput(f"{urlsplit(url).netloc} redirects without end")

    def _tls(self) -> ssl.SSLContext | bool:
        if not self.authority:
            return True
        try:
            context = ssl.create_default_context()
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            context.load_verify_locations(cadata=self.authority)
        except (ssl.SSLError, TypeError):
            raise BadInput('the key "ca.crt" holds no certificate') from None
        return context


async def _honour_retry_after(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Retries after a short Retry-After. A long one is left to the caller's own retries."""
    for _ in range(_THROTTLED_TRIES - 1):
        response = await send(request)
        asked = response.headers.get("Retry-After") if response.status in (429, 503) else None
        if not asked or seconds_asked(asked) > _LONGEST_PAUSE:
            return response
        response.close()
        await asyncio.sleep(seconds_asked(asked))
    return await send(request)


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    while max(len(body), response.content_length or 0) <= limit:
        if not (chunk := await response.content.read(2**20)):
            return bytes(body)
        body += chunk
    raise BadInput(f"{response.url.host} offers more than the limit of {limit // 2**20} MiB")
