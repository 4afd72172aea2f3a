"""Sends HTTP requests to one API server, with authentication and throttling, and raises its errors."""

import asyncio
import copy
import math
import re
import socket
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import aiohttp
import orjson
from aiohttp.abc import ResolveResult
from prometheus_client import Counter, Histogram

from landscaper import __version__
from landscaper.base.errors import BadInput
from landscaper.formats.hosts import refuse_link_local
from landscaper.kube.connection import Connection
from landscaper.kube.credentials import IMPERSONATION_FIELDS
from landscaper.kube.errors import ApiError, ConnectionOutdated, Unreachable, error_from
from landscaper.kube.fairness import FENCES, FairSemaphore
from landscaper.kube.socks import SocksConnector

_REQUESTS = Counter("landscaper_api_requests", "Requests to API servers", ["cluster", "method", "code"])
_REQUEST_SECONDS = Histogram(
    "landscaper_api_request_seconds", "Time until an API server answers", buckets=(0.01, 0.05, 0.25, 1, 5)
)

# One item makes 16 at a time, which may all hang in an admission webhook. Other items must still get through.
_PARALLEL_REQUESTS = 32
_LONGEST_PAUSE = 120
_THROTTLED_TRIES = 8
_ERROR_BYTES = 2**20
_SHORTEST_RELOAD_SECONDS = 1
_EXEC_PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")
_INPUT, _OUTPUT = b"\x00", b"\x01"
_ERRORS_KEPT = 500


class GuardedResolver(aiohttp.ThreadedResolver):
    """Refuses link-local addresses, which a tenant could otherwise reach through a host name."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        results = await super().resolve(host, port, family)
        for result in results:
            refuse_link_local(result["host"])
        return results


class ExecStream:
    """The standard input and output of a program that `pods/exec` has started, over a WebSocket.

    The first byte of each message names its stream.
    """

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self._unread = bytearray()
        self._errors = b""

    async def write(self, data: bytes) -> None:
        try:
            await self._socket.send_bytes(_INPUT + data)
        except (aiohttp.ClientError, ConnectionError):
            raise Unreachable("the connection has broken") from None

    async def read_line(self, limit: int) -> bytes:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            if (searched := len(self._unread)) > limit:
                raise Unreachable("its answer is too long")
            message = await self._socket.receive()
            if message.type != aiohttp.WSMsgType.BINARY:
                said = self._errors.decode(errors="replace").strip()
                raise Unreachable("the connection has ended" + (said and f": {said}"))
            if message.data[:1] == _OUTPUT:
                self._unread += message.data[1:]
            else:
                self._errors = (self._errors + message.data[1:])[-_ERRORS_KEPT:]
        line, self._unread = bytes(self._unread[:end]), self._unread[end + 1 :]
        return line

    async def close(self) -> None:
        await self._socket.close()


class Transport:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._reloading = asyncio.Lock()
        self._reloaded = -math.inf
        self._outdated = ""
        self._slots = FairSemaphore(_PARALLEL_REQUESTS)
        self._cluster = "target" if connection.from_tenant else "own"
        self._session = aiohttp.ClientSession(
            connector=_connector(connection),
            # Compressing costs both sides more than it saves inside a data centre.
            headers={"User-Agent": f"landscaper/{__version__}", "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def impersonating(self, user: str, groups: Iterable[str]) -> "Transport":
        clone, own = copy.copy(self), self.connection
        fields = own.user_fields | dict.fromkeys(IMPERSONATION_FIELDS) | {"as": user, "as-groups": [*groups]}
        # A connection that is loaded again would have this process's own rights.
        clone.connection, clone._cluster = replace(own, user_fields=fields, reload=None), "impersonated"
        return clone

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def exchange(
        self,
        method: str,
        path: str,
        params: Mapping[str, str],
        headers: Mapping[str, str],
        body: bytes | None = None,
        silence_limit: float | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Sends a request and yields the response.

        With `silence_limit`, the request belongs to a watch or its list, and fails after that many seconds
        without data.
        """
        request, used = (method, path, params, headers, body, silence_limit), self.connection
        async with AsyncExitStack() as stack:
            try:
                response = await stack.enter_async_context(self._exchange(used, *request))
            except ApiError as error:
                refused = error.status in (401, 403)
                # Without a response, a write may have happened.
                if (error.status and not refused) or not await self._reload(used):
                    raise
                if not refused and method != "GET":
                    raise
                response = await stack.enter_async_context(self._exchange(self.connection, *request))
            yield response

    async def exec(self, path: str, params: Sequence[tuple[str, str]]) -> ExecStream:
        connection, timeout = self.connection, aiohttp.ClientWSTimeout(ws_close=2)
        options = await _request_options(connection, {}, refused=False)
        try:
            websocket = await self._session.ws_connect(
                connection.server + path, params=params, protocols=_EXEC_PROTOCOLS, timeout=timeout, **options
            )
        except aiohttp.WSServerHandshakeError as error:
            raise error_from(error.status, f"the API server answered {error.status} for {path}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _unreachable(connection, error) from None
        return ExecStream(websocket)

    async def _reload(self, used: Connection) -> bool:
        """Looks for newer credentials than those that have failed, and returns whether there are any."""
        async with self._reloading:
            is_due = time.monotonic() - self._reloaded > _SHORTEST_RELOAD_SECONDS
            if used.reload and self.connection is used and is_due:
                self._outdated = ""
                try:
                    if latest := await used.reload():
                        self.connection = replace(latest, namespace=used.namespace)
                except ConnectionOutdated as error:
                    self._outdated = str(error)
                except (ApiError, BadInput):
                    pass  # The caller reports why its own request has failed.
                self._reloaded = time.monotonic()
        if self._outdated:
            raise ConnectionOutdated(self._outdated)
        return self.connection is not used

    @asynccontextmanager
    async def _exchange(
        self,
        connection: Connection,
        method: str,
        path: str,
        params: Mapping[str, str],
        headers: Mapping[str, str],
        body: bytes | None,
        silence_limit: float | None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        # Watches stay open, so they must not use up the slots for ordinary requests.
        slot = nullcontext() if silence_limit else self._slots
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=silence_limit or 75)
        refused = False
        error: ApiError | None
        try:
            for tries_left in reversed(range(_THROTTLED_TRIES)):
                options = await _request_options(connection, headers, refused)
                async with slot:
                    if method != "GET" and not all(is_held() for is_held in FENCES.get()):
                        raise Unreachable("this process may have lost its lease, and writes nothing")
                    started = time.monotonic()
                    async with self._session.request(
                        method,
                        connection.server + path,
                        params=params,
                        data=body,
                        timeout=timeout,
                        allow_redirects=False,
                        **options,
                    ) as response:
                        _REQUESTS.labels(self._cluster, method, str(response.status)).inc()
                        _REQUEST_SECONDS.observe(time.monotonic() - started)
                        if response.status < 300:
                            with _closed_on_withdrawal(response, connection if silence_limit else None):
                                yield response
                            return
                        error = await _error_of(response)
                        asked = response.headers.get("Retry-After")
                # After a 5xx a write may have happened, and only its caller knows whether to repeat it.
                busy = error.status == 429 or (error.status >= 500 and method == "GET" and asked)
                if not tries_left or not (busy or (error.status == 401 and not refused)):
                    if error.status == 401 and connection.advice:
                        raise error.with_message(
                            f"the cluster refuses the token: {error}; {connection.advice}"
                        )
                    raise error
                refused = error.status == 401
                await asyncio.sleep(0 if refused else min(seconds_asked(asked), _LONGEST_PAUSE))
        except (aiohttp.ClientError, TimeoutError) as failure:
            _REQUESTS.labels(self._cluster, method, "none").inc()
            raise _unreachable(connection, failure) from None
        finally:
            # The error's traceback holds this frame. Each 404 would otherwise leave its request as garbage.
            error = None


@contextmanager
def _closed_on_withdrawal(response: aiohttp.ClientResponse, watching: Connection | None) -> Iterator[None]:
    """An API server checks credentials only at the start of a watch."""
    if not watching or not watching.withdrawn:
        yield
        return
    withdrawal = asyncio.create_task(watching.withdrawn())
    withdrawal.add_done_callback(lambda task: None if task.cancelled() else response.close())
    try:
        yield
    finally:
        withdrawal.cancel()


async def _request_options(
    connection: Connection, headers: Mapping[str, str], refused: bool
) -> dict[str, Any]:
    """Returns the arguments of aiohttp that say who sends a request, and by which route."""
    authorization, issued = await connection.authorize(refused), connection.issued_certificate
    login = [("Authorization", authorization)] if authorization else []
    return {
        "headers": [*headers.items(), *connection.impersonation, *login],
        "server_hostname": connection.server_name,
        "ssl": issued.tls if issued else connection.tls,
        "proxy": None if _is_socks(connection) else connection.effective_proxy,
    }


def _unreachable(connection: Connection, error: Exception) -> Unreachable:
    return Unreachable(f"cannot reach the API server at {connection.server}: {_cause(error)}")


def can_replace(new: Connection, old: Connection) -> bool:
    """Returns whether a transport that was made for the old connection can serve the new one."""
    same_route = new.effective_proxy == old.effective_proxy or not (_is_socks(new) or _is_socks(old))
    return same_route and new.from_tenant == old.from_tenant


def _is_socks(connection: Connection) -> bool:
    return (connection.effective_proxy or "").startswith(("socks5://", "socks5h://"))


def _connector(connection: Connection) -> aiohttp.TCPConnector:
    if _is_socks(connection):
        return SocksConnector(connection.effective_proxy or "", limit=0, keepalive_timeout=75)
    resolver = GuardedResolver() if connection.from_tenant else None
    return aiohttp.TCPConnector(limit=0, keepalive_timeout=75, resolver=resolver)


def _cause(error: Exception) -> object:
    # The text of these two errors has the proxy's URL, with its password.
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.InvalidURL):
        return "its URL or that of its proxy is not valid"
    return getattr(error, "os_error", None) or str(error) or "it did not answer in time"


def seconds_asked(retry_after: str | None) -> int:
    return int(retry_after) if retry_after and re.fullmatch("[0-9]{1,9}", retry_after) else 1


async def _error_of(response: aiohttp.ClientResponse) -> ApiError:
    body = b""
    while len(body) < _ERROR_BYTES and (chunk := await response.content.read(_ERROR_BYTES)):
        body += chunk
    try:
        status = orjson.loads(body)
        return error_from(
            response.status, str(status["message"]), status.get("reason", ""), status.get("details")
        )
    except (ValueError, KeyError, TypeError):
        # A body that is not a Status came from some other server, whose pages tenants must not read.
        return error_from(response.status, f"the server answered {response.status} {response.reason}")
