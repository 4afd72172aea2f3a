"""Connects through a SOCKS5 proxy, such as that of `ssh -D`.

aiohttp has no such connector, and the one in aiohttp-socks ignores a kubeconfig's `tls-server-name`.
"""

import asyncio
import socket
import ssl
from typing import Any
from urllib.parse import unquote, urlsplit

import aiohttp
from aiohttp.client_proto import ResponseHandler

_NO_LOGIN, _PASSWORD = b"\5\0", b"\5\2"
_ADDRESS_LENGTHS = {1: 4, 4: 16}


class SocksConnector(aiohttp.TCPConnector):
    def __init__(self, proxy: str, **options: Any) -> None:
        super().__init__(**options)
        self._proxy = urlsplit(proxy)

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        host, tls = req.url.raw_host or "", req.ssl if req.is_ssl() else None
        try:
            async with asyncio.timeout(timeout.sock_connect):
                _, handler = await asyncio.get_running_loop().create_connection(
                    self._factory,
                    sock=await self._tunnel(host, req.url.port or 0),
                    ssl=tls if isinstance(tls, ssl.SSLContext) else None,
                    server_hostname=(req.server_hostname or host) if tls else None,
                )
        except (OSError, ValueError, asyncio.IncompleteReadError) as error:
            raise aiohttp.ClientConnectionError(
                f"through the SOCKS proxy: {str(error) or 'no answer'}"
            ) from None
        return handler

    async def _tunnel(self, host: str, port: int) -> socket.socket:
        """Returns a socket that leads to the host, whose name the proxy looks up."""
        proxy = self._proxy
        reader, writer = await asyncio.open_connection(proxy.hostname, proxy.port or 1080)
        try:
            writer.write(b"\5\2\0\2" if proxy.username else b"\5\1\0")
            if (method := await reader.readexactly(2)) == _PASSWORD:
                writer.write(
                    b"\1"
                    + b"".join(_counted(unquote(each or "")) for each in (proxy.username, proxy.password))
                )
                if (await reader.readexactly(2))[1]:
                    raise ConnectionError("it refused the user name and password")
            elif method != _NO_LOGIN:
                raise ConnectionError("it accepts none of our ways to log in")
            writer.write(b"\5\1\0\3" + _counted(host) + port.to_bytes(2))
            _, status, _, kind = await reader.readexactly(4)
            if status:
                raise ConnectionError(f"it could not connect, with status {status}")
            await reader.readexactly((_ADDRESS_LENGTHS.get(kind) or (await reader.readexactly(1))[0]) + 2)
            tunnel: socket.socket = writer.get_extra_info("socket").dup()
            return tunnel
        finally:
            writer.close()


def _counted(text: str) -> bytes:
    return bytes([len(text.encode())]) + text.encode()
