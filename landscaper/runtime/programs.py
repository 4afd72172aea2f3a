"""Runs other programs without a shell and in a clean environment. A program never outlives its caller."""

import asyncio
import ctypes
import os
import resource
import shutil
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from landscaper.base.errors import BadInput
from landscaper.base.tasks import both, stop

_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)
_ERRORS_KEPT = 2**16
_LONGEST_LINE = 2**15
_NETWORK_SETTINGS = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO"),
    *("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"),
)
# Go programs send every request through this proxy, which cannot exist.
_NO_NETWORK = dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), "http://127.0.0.1:0")


@dataclass(frozen=True)
class Finished:
    status: int
    output: bytes
    errors: str


class Lines:
    """Takes bytes in chunks of any size, and passes on whole lines, since half a secret cannot be masked."""

    def __init__(self, sink: Callable[[str], None]) -> None:
        self._sink = sink
        self._unfinished = b""

    def feed(self, chunk: bytes) -> None:
        *whole, rest = (self._unfinished + chunk).split(b"\n")
        self._unfinished = rest[: _LONGEST_LINE + 1]
        if whole:
            self._sink("".join(f"{_text_of(line)}\n" for line in whole))

    def close(self) -> None:
        if self._unfinished:
            self.feed(b"\n")


def _text_of(line: bytes) -> str:
    if len(line) > _LONGEST_LINE:
        return f"[a line of more than {_LONGEST_LINE // 2**10} KiB is left out]"
    return line.decode(errors="replace").removesuffix("\r")


class Output:
    """Collects a program's standard output, and the end of its errors."""

    def __init__(self, limit: int, program: str, log: Callable[[str], None] | None) -> None:
        self.offsets = [0, 0]
        self._limit = limit
        self._program = program
        self._output, self._errors = bytearray(), b""
        self._lines = [Lines(log), Lines(log)] if log else []

    def add(self, chunks: list[bytes]) -> bool:
        self.offsets = [offset + len(chunk) for offset, chunk in zip(self.offsets, chunks, strict=True)]
        self._output += chunks[0]
        self._errors = (self._errors + chunks[1])[-_ERRORS_KEPT:]
        if len(self._output) > self._limit:
            raise BadInput(f"{self._program} produced more than {self._limit // 2**20} MiB")
        for lines, chunk in zip(self._lines, chunks, strict=False):
            lines.feed(chunk)
        return any(chunks)

    def finished(self, status: int) -> Finished:
        for lines in self._lines:
            lines.close()
        return Finished(status, bytes(self._output), self._errors.decode(errors="replace").strip())


async def run_program(
    command: Sequence[str | Path],
    home: Path,
    *,
    folder: Path | None = None,
    environment: Mapping[str, str] = {},
    network: bool = False,
    cpu_seconds: int | None = None,
    size_limit: int = 64 * 2**20,
    file_limit: int | None = None,
    grace: float = 0,
    log: Callable[[str], None] | None = None,
    input_file: Path | None = None,
) -> Finished:
    """Runs a program to its end. `home` is a scratch folder, and `size_limit` bounds the output.

    Without `network`, a Go program reaches only loopback and the hosts that NO_PROXY names. If the caller is
    cancelled, the program gets SIGINT and `grace` seconds to end. `log` receives the lines of its output and
    its errors as they come.
    """
    program = installed(command[0])

    def confine() -> None:
        die_with_parent()
        for limit, value in ((resource.RLIMIT_CPU, cpu_seconds), (resource.RLIMIT_FSIZE, file_limit)):
            if value:
                resource.setrlimit(limit, (value, value))

    with (input_file or Path(os.devnull)).open("rb") as given:
        process = await asyncio.create_subprocess_exec(
            program,
            *command[1:],
            cwd=folder or home,
            env=clean_environment(home, network) | dict(environment),
            stdin=given,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
            preexec_fn=confine,
        )
    collecting = asyncio.create_task(_collect(process, Output(size_limit, Path(program).name, log)))
    try:
        finished = await asyncio.shield(collecting)
    except asyncio.CancelledError:
        if grace and process.returncode is None:
            process.send_signal(signal.SIGINT)
            await asyncio.wait([collecting], timeout=grace)
        raise
    finally:
        with suppress(ProcessLookupError, PermissionError):
            if process.returncode is None or not collecting.done():
                os.killpg(process.pid, signal.SIGKILL)
        await stop([collecting])
        await process.communicate()
    if cpu_seconds and finished.status == -signal.SIGKILL:
        raise BadInput(
            f"{command[0]} was stopped: it ran for more than {cpu_seconds} seconds, or out of memory"
        )
    return finished


def installed(name: str | Path) -> str:
    if not (program := shutil.which(str(name))):
        raise BadInput(f"the program {name} is not installed where this process runs")
    return program


def clean_environment(home: Path, network: bool) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _NETWORK_SETTINGS if name in os.environ}
    basics = {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(home),
        "TMPDIR": str(home),
        "LC_ALL": "C",
    }
    return basics | (inherited if network else _NO_NETWORK)


def die_with_parent() -> None:
    if sys.platform == "linux":
        _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


async def _collect(process: asyncio.subprocess.Process, output: Output) -> Finished:
    async def read(stream: asyncio.StreamReader | None) -> None:
        assert stream
        while chunk := await stream.read(2**20):
            output.add([chunk, b""] if stream is process.stdout else [b"", chunk])

    await both(read(process.stdout), read(process.stderr))
    return output.finished(await process.wait())
