"""The standard input and output of a program that `pods/exec` has started, over a WebSocket.

The first byte of each message names its stream.
"""

import aiohttp

from landscaper.kube.errors import Unreachable

PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")
_INPUT, _OUTPUT = b"\x00", b"\x01"
_ERRORS_KEPT = 500


class ExecStream:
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
