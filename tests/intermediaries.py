"""What stands between a client and a remote: proxies, a front for a registry, and certificates."""

import asyncio
import socket
import ssl
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from landscaper.api.meta.base import utc_now
from landscaper.base.tasks import stop, until_first
from landscaper.runtime.certificates import certificate_pem, key_pem, name_of, new_key
from tests.remotes import serving

PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy")


@dataclass
class Chain:
    root: str
    intermediate: str
    leaf: str
    tls: ssl.SSLContext
    """For a server at 127.0.0.1 or remote.test, which sends the leaf and the intermediate."""


def certificate_chain(folder, host="127.0.0.1"):
    valid = utc_now() - timedelta(days=1), utc_now() + timedelta(days=1)
    root, middle, leaf = ((name_of(name), new_key()) for name in ("root", "intermediate", "leaf"))

    def authority(name, key):
        builder = x509.CertificateBuilder(
            root[0], name, key.public_key(), x509.random_serial_number(), *valid
        )
        builder = builder.add_extension(x509.BasicConstraints(True, None), critical=True)
        return builder.sign(root[1], hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    pems = (
        authority(*root),
        authority(*middle),
        certificate_pem(*leaf, valid, (host, "remote.test"), middle),
    )
    (folder / "server.pem").write_bytes(key_pem(leaf[1]) + pems[2] + pems[1])
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "server.pem")
    return Chain(*(each.decode() for each in pems), tls)


def keep_lookups_local(monkeypatch, known=None):
    """Makes this process answer every look-up of a name itself: from `known`, or with a failure."""
    real, addresses = socket.getaddrinfo, {"127.0.0.1": "127.0.0.1"} | (known or {})

    def look_up(host, port, family=0, type=0, proto=0, flags=0):  # noqa: A002
        if host not in addresses:
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return real(addresses[host], port, family, type, proto, flags | socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    for name in PROXY_VARIABLES:
        monkeypatch.delenv(name, raising=False)


async def _join(here, there):
    async def pump(reader, writer):
        while chunk := await reader.read(2**16):
            writer.write(chunk)
            await writer.drain()

    try:
        await until_first(pump(here[0], there[1]), pump(there[0], here[1]))
    finally:
        there[1].close()


@asynccontextmanager
async def ingress(port, tls, backend):
    """Ends TLS at a port of 127.0.0.1, and passes each connection on to `backend`, a host and a port."""
    tasks = []

    async def handle(reader, writer):
        tasks.append(asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            await _join((reader, writer), await asyncio.open_connection(*backend))
        writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", port, ssl=tls):
        try:
            yield
        finally:
            await stop(tasks)


@dataclass
class Proxy:
    address: str = ""
    requests: list[tuple[str, str]] = field(default_factory=list)
    """The method and the host of each request that was let through."""


@asynccontextmanager
async def forward_proxy(authorization=None, tls=None):
    """An HTTP proxy that takes every host for 127.0.0.1, and so looks up no name."""
    proxy, tasks = Proxy(), []

    async def handle(reader, writer):
        tasks.append(asyncio.current_task())
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            head = await reader.readuntil(b"\r\n\r\n")
            method, target, _ = head.decode().split(" ", 2)
            if authorization and f"Proxy-Authorization: {authorization}\r\n" not in head.decode():
                writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            else:
                parts = urlsplit(f"//{target}" if method == "CONNECT" else target)
                proxy.requests.append((method, parts.hostname))
                there = await asyncio.open_connection("127.0.0.1", parts.port)
                if method == "CONNECT":
                    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    there[1].write(head)
                await _join((reader, writer), there)
        writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls) as server:
        proxy.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield proxy
        finally:
            await stop(tasks)


@dataclass
class Front:
    port: int = 0
    requests: list[tuple[str, str]] = field(default_factory=list)
    """The method of each request, and whether it was for manifests, blobs or tags."""

    @property
    def host(self):
        return f"127.0.0.1:{self.port}"


@asynccontextmanager
async def in_front_of(host, without=(), intercept=None, tls=None):
    """Passes reads on to a real registry and drops the headers in `without`. `intercept` may answer first."""
    front = Front()

    async def handle(request):
        front.requests.append((request.method, request.path.split("/")[-2]))
        if intercept and (answer := intercept(request)) is not None:
            return answer
        given = {
            name: request.headers[name] for name in ("Accept", "Authorization") if name in request.headers
        }
        async with session.request(
            request.method, f"http://{host}{request.path_qs}", headers=given
        ) as answer:
            kept = {"Content-Type", "Docker-Content-Digest", "Etag", "Www-Authenticate"} - set(without)
            headers = {name: answer.headers[name] for name in kept if name in answer.headers}
            return web.Response(status=answer.status, headers=headers, body=await answer.read())

    async with aiohttp.ClientSession() as session, serving(handle, tls) as front.port:
        yield front
