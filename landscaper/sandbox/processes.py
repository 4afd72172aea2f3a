"""Child processes that log to a file and do not outlive their parent."""

import asyncio
import os
import random
import signal
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from landscaper.base.errors import BadInput
from landscaper.runtime.programs import die_with_parent

# These ports are below the range that Linux and macOS use for outgoing connections.
_PORTS = range(20000, 32000)


class Process:
    def __init__(
        self, name: str, command: Sequence[object], logs: Path, environment: Mapping[str, str] = {}
    ) -> None:
        self.name = name
        self.log = logs / f"{name}.log"
        self.command = [str(word) for word in command]
        self._environment = environment
        self._process: asyncio.subprocess.Process | None = None

    @property
    def pid(self) -> int | None:
        """The process ID, or None unless the process is running."""
        return self._process.pid if self._process and self._process.returncode is None else None

    async def start(self) -> None:
        self.log.parent.mkdir(exist_ok=True)
        with self.log.open("a") as log:
            self._process = await asyncio.create_subprocess_exec(
                *self.command,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **self._environment},
                # Ctrl-C must reach the parent alone, which then stops its children in order.
                start_new_session=True,
                preexec_fn=die_with_parent,
            )

    async def stop(self, grace: float = 90) -> None:
        if not self._process or not (pid := self.pid):
            return
        with suppress(ProcessLookupError, TimeoutError):
            if grace:
                self._process.terminate()
                async with asyncio.timeout(grace):
                    await self._process.wait()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        await self._process.wait()

    async def fail_when_ended(self) -> None:
        assert self._process
        status = await self._process.wait()
        last_lines = "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])
        raise BadInput(f"{self.name} ended with status {status}. The end of {self.log}:\n{last_lines}")


def free_port(preferred: int = 0) -> int:
    for port in filter(None, (preferred, *random.SystemRandom().sample(_PORTS, 200))):
        with suppress(OSError), socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(("127.0.0.1", port))
            return port
    raise BadInput("there is no free port on 127.0.0.1")
