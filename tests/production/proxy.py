"""A proxy in front of the API server that drops, delays or refuses requests on demand."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web

from landscaper.base.tasks import until_first
from landscaper.formats import yaml
from tests.remotes import serving

FAULTS = ("drop", "lose the answer", "delay", "cut watches", 409, 410, 429, 500)
# The API server passes this version on to the node as it is. It would turn a later one into SPDY.
EXEC_PROTOCOL = "v4.channel.k8s.io"
_PASSED_ON = ("Accept", "Authorization", "Content-Type")


class Proxy:
    def __init__(self, session, server):
        self.url = ""
        self.armed = []
        """Each is used up by the next request that it fits."""
        self.aimed = []
        """Pairs of a method and a part of a path. Each drops the next request that it fits."""
        self.inflicted = []
        self.revoked = set()
        """Authorization headers to spoil. The API server accepts a revoked token for ten more seconds."""
        self.is_down = False
        """While this is set, every request is dropped."""
        self.writes = 0
        """How many writes have come in, apart from those to Leases."""
        self._written = asyncio.Event()
        self._session = session
        self._server = server
        self._watches = set()

    def arm(self, fault):
        if fault != "cut watches":
            self.armed.append(fault)
        if fault in ("cut watches", 410) and self._watches:
            self.inflicted += [fault] * (fault != 410)
            self.cut_watches()

    def cut_watches(self):
        while self._watches:
            self._watches.pop().abort()

    async def after_writes(self, count):
        wanted = self.writes + count
        while self.writes < wanted:
            self._written.clear()
            await self._written.wait()

    def redirect(self, kubeconfig):
        """For a kubeconfig with a token, as a client certificate would end here."""
        changed = yaml.load(kubeconfig)
        changed["clusters"][0]["cluster"]["server"] = self.url
        return yaml.dump(changed)

    async def handle(self, request):
        body, fault = await request.read(), next((each for each in self.armed if _fits(each, request)), None)
        aims = [aim for aim in self.aimed if aim[0] == request.method and aim[1] in request.path]
        if self.is_down:
            fault = "drop"
        elif aims:
            self.aimed.remove(aims[0])
            fault = "drop"
        elif fault:
            self.armed.remove(fault)
            self.inflicted.append(fault)
        if _is_work(request) and not self.is_down:
            self.writes += 1
            self._written.set()
        if isinstance(fault, int):
            status = {"kind": "Status", "code": fault, "message": f"injected {fault}"}
            return web.json_response(status, status=fault, headers={"Retry-After": "1"})
        await asyncio.sleep(1 if fault == "delay" else 0)
        with suppress(aiohttp.ClientError, ConnectionError):
            if fault != "drop":
                return await self._forward(request, body, fault)
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _forward(self, request, body, fault):
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        if headers.get("Authorization") in self.revoked:
            headers["Authorization"] = "Bearer revoked"
        if "Sec-WebSocket-Key" in request.headers:
            return await self._forward_stream(request, headers)
        async with self._session.request(
            request.method, self._server + request.path_qs, data=body or None, headers=headers
        ) as answer:
            if fault == "lose the answer":
                raise ConnectionError
            kept = {"Content-Type": answer.headers.get("Content-Type", "text/plain")}
            response, transport = web.StreamResponse(status=answer.status, headers=kept), request.transport
            await response.prepare(request)
            self._watches.update([transport] if "watch" in request.query and transport else [])
            try:
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
            finally:
                self._watches.discard(transport)
            return response

    async def _forward_stream(self, request, headers):
        """A stream of `pods/exec` is cut together with the watches."""
        near, transport = web.WebSocketResponse(protocols=[EXEC_PROTOCOL], max_msg_size=0), request.transport
        url = self._server + request.path_qs
        async with self._session.ws_connect(url, headers=headers, protocols=[EXEC_PROTOCOL]) as far:
            await near.prepare(request)
            self._watches.update([transport] if transport else [])
            try:
                await until_first(_copy(near, far), _copy(far, near))
            finally:
                self._watches.discard(transport)
        return near


async def _copy(source, destination):
    async for message in source:
        if message.type == aiohttp.WSMsgType.BINARY:
            await destination.send_bytes(message.data)


def _is_work(request):
    return request.method != "GET" and "/leases" not in request.path


def _fits(fault, request):
    if fault in (409, "lose the answer"):
        return _is_work(request)
    return "watch" in request.query if fault == 410 else True


@asynccontextmanager
async def proxy_for(plane):
    pki, connection = plane.folder / "pki", plane.client.connection
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pki / "apiserver.crt", pki / "apiserver.key")
    connector = aiohttp.TCPConnector(ssl=connection.anonymous_tls, limit=0)
    async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as session:
        proxy = Proxy(session, connection.server)
        async with serving(proxy.handle, tls, handler_cancellation=True) as port:
            proxy.url = f"https://127.0.0.1:{port}"
            yield proxy
