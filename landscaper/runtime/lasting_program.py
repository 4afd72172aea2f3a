"""Runs a program that must not die with its caller, and lets a later process wait for it.

The program writes to files, since a pipe without a reader would end it. The lock on its output file lasts as
long as it has that file open, so the lock tells whether the recorded process ID is still the program's.
"""

import asyncio
import fcntl
import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from landscaper.runtime.programs import Finished, Output, clean_environment, installed

_POLL_SECONDS = 0.1
_CHUNK = 2**20


class LastingProgram:
    """One program at a time, whose output and process ID are kept in a private folder."""

    def __init__(self, folder: Path) -> None:
        self._output, self._errors, self._pid = (folder / name for name in ("output", "errors", "pid"))

    def is_running(self) -> bool:
        with suppress(FileNotFoundError), self._output.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    async def run(
        self,
        command: Sequence[str],
        home: Path,
        *,
        folder: Path,
        environment: Mapping[str, str] = {},
        size_limit: int = 64 * 2**20,
        grace: float = 0,
        log: Callable[[str], None] | None = None,
    ) -> Finished:
        """Like `run_program` with `network`, but the program goes on if this process is killed."""
        for file in (self._pid, self._output, self._errors):
            file.unlink(missing_ok=True)
        with self._output.open("wb") as written, self._errors.open("wb") as errors:
            fcntl.flock(written, fcntl.LOCK_EX)
            process = await asyncio.create_subprocess_exec(
                installed(command[0]),
                *command[1:],
                cwd=folder,
                env=clean_environment(home, network=True) | dict(environment),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=written,
                stderr=errors,
                start_new_session=True,
            )
        output = Output(size_limit, command[0], log)
        try:
            self._pid.write_text(str(process.pid))
            while True:
                status = process.returncode
                added = self._read_into(output)
                if status is not None and not added:
                    return output.finished(status)
                await asyncio.sleep(0 if added else _POLL_SECONDS)
        except asyncio.CancelledError:
            await self._interrupt(grace)
            self._read_into(output)
            raise
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()

    async def wait(self, grace: float) -> None:
        """Waits for what another process has started. A cancellation stops it as in `run`."""
        try:
            while self.is_running():  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
        except asyncio.CancelledError:
            await self._interrupt(grace)
            raise

    def _read_into(self, output: Output) -> bool:
        chunks = []
        for path, offset in zip((self._output, self._errors), output.offsets, strict=True):
            with path.open("rb") as file:
                file.seek(offset)
                chunks.append(file.read(_CHUNK))
        return output.add(chunks)

    async def _interrupt(self, grace: float) -> None:
        self._signal(os.kill, signal.SIGINT)
        deadline = time.monotonic() + grace
        while self.is_running() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        self._signal(os.killpg, signal.SIGKILL)

    def _signal(self, send: Callable[[int, int], None], number: int) -> None:
        with suppress(OSError, ValueError):
            if self.is_running():
                send(int(self._pid.read_text()), number)
