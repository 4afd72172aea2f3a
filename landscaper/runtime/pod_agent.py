"""The program through which a deployer works in a pod. It imports only the standard library, to start fast.

The pod has no token and cannot call the deployer, so the deployer calls it: `serve` is the container's main
process, and `relay` connects a `pods/exec` stream to it. Requests and responses are lines of JSON. A request
is repeated after a broken connection, so each must be safe to repeat. A newer deployer may find the pod of an
older one, so requests may be added but not changed.
"""

import base64
import json
import os
import selectors
import shutil
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

CHUNK = 2**20
_IDLE_SECONDS = 600
_POLL_SECONDS = 0.2


def _folder() -> Path:
    return Path(tempfile.gettempdir(), "landscaper-agent")


class Requests:
    """Each public method serves the request of its name."""

    def __init__(self, shares_processes: bool) -> None:
        self._shares_processes = shares_processes
        self._programs: dict[str, subprocess.Popen[bytes]] = {}
        self._interrupted: set[str] = set()
        self._sent: set[tuple[int, int]] = set()
        self._relays: set[int] = set()

    def read(self, path: str, offset: int) -> str | None:
        with suppress(FileNotFoundError), Path(path).open("rb") as file:
            file.seek(offset)
            return base64.b64encode(file.read(CHUNK)).decode()
        return None

    def write(self, path: str, offset: int, data: str, last: bool) -> None:
        """Writes a chunk of a draft, which replaces the file once it is whole."""
        draft = Path(f"{path}.new")
        if offset and last and not draft.exists():
            return
        draft.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(base64.b64decode(data))
        if last:
            draft.replace(path)

    def stamp(self, path: str) -> list[int] | None:
        with suppress(FileNotFoundError):
            status = Path(path).stat()
            return [status.st_mtime_ns, status.st_size]
        return None

    def make_folder(self, path: str) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)

    def remove(self, path: str) -> None:
        shutil.rmtree(path, ignore_errors=True)
        Path(path).unlink(missing_ok=True)

    def link(self, path: str, target: str) -> None:
        Path(path).unlink(missing_ok=True)
        Path(path).symlink_to(target)

    def unpack(self, archive: str, folder: str) -> None:
        _extract(Path(archive).read_bytes(), Path(folder))

    def pack(self, folder: str, archive: str) -> list[str]:
        """Archives files and folders, and returns the names of the links and devices that it leaves out."""
        left_out = []

        def plain(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
            if member.isfile() or member.isdir() or member.islnk():
                return member
            left_out.append(member.name)
            return None

        with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
            for child in sorted(Path(folder).glob("*")):
                tar.add(child, child.name, filter=plain)
        return left_out[:10]

    def start(self, run: str, command: list[str], folder: str, environment: dict[str, str]) -> None:
        if run not in self._programs:
            with (_folder() / f"{run}.1").open("wb") as output, (_folder() / f"{run}.2").open("wb") as errors:
                self._programs[run] = subprocess.Popen(
                    command,
                    cwd=folder,
                    env=os.environ | environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )

    def poll(self, run: str, offsets: list[int]) -> dict[str, Any]:
        status = self._programs[run].poll()
        files = (str(_folder() / f"{run}.{stream}") for stream in (1, 2))
        return {"status": status, "chunks": list(map(self.read, files, offsets))}

    def running(self) -> list[str]:
        return [run for run, program in self._programs.items() if program.poll() is None]

    def interrupt(self, kill: bool) -> None:
        for run in self.running():
            if kill:
                os.killpg(self._programs[run].pid, signal.SIGKILL)
            # A second SIGINT would end Terraform before it has written its state.
            elif run not in self._interrupted:
                self._interrupted.add(run)
                self._programs[run].send_signal(signal.SIGINT)

    def signal_others(self, number: int) -> bool:
        """Signals the main process of the pod's other container, and returns whether it is still there."""
        others = _first_processes() - {1, os.getpid(), *self._relays} if self._shares_processes else set()
        # Many programs take a second SIGTERM as the order to give up their clean-up.
        for process, _ in (unsent := {(each, number) for each in others} - self._sent):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(process, number)
        self._sent |= unsent
        return bool(others)


def _first_processes() -> set[int]:
    """Returns the processes that the container runtime has started. Their parent is outside the pod."""
    found = set()
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if b"\nPPid:\t0\n" in status.read_bytes():
                found.add(int(status.parent.name))
    return found


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, shares_processes: bool) -> None:
        super().__init__(str(_folder() / "socket"), _Handler)
        self.requests = Requests(shares_processes)
        self.one_request = threading.Lock()
        self.last_request = time.monotonic()


class _Handler(socketserver.StreamRequestHandler):
    server: _Server

    def handle(self) -> None:
        peer = self.request.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        self.server.requests._relays.add(struct.unpack("3i", peer)[0])
        for line in self.rfile:
            if not line.endswith(b"\n"):
                return
            number, name, arguments = json.loads(line)
            with self.server.one_request:
                self.server.last_request = time.monotonic()
                try:
                    response = {"result": getattr(self.server.requests, name)(*arguments)}
                except (OSError, ValueError, tarfile.TarError) as error:
                    response = {"error": str(error)}
            self.wfile.write(json.dumps(response | {"number": number}).encode() + b"\n")


def serve(keep: str, *flags: str) -> None:
    """Serves until it is idle or asked to end, but never ends by itself while the path `keep` exists."""
    _folder().mkdir(exist_ok=True)
    server, terminated = _Server("--shares-processes" in flags), threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while True:
        time.sleep(_POLL_SECONDS)
        with server.one_request:
            if terminated.is_set():
                server.requests.interrupt(kill=False)
            is_due = terminated.is_set() or time.monotonic() - server.last_request > _IDLE_SECONDS
            if is_due and not server.requests.running() and not Path(keep).exists():
                return


def relay() -> None:
    with socket.socket(socket.AF_UNIX) as server, selectors.DefaultSelector() as selector:
        # The container counts as running a moment before `serve` listens.
        while server.connect_ex(str(_folder() / "socket")):
            time.sleep(0.05)
        threading.Thread(target=_forward_requests, args=[server], daemon=True).start()
        selector.register(server, selectors.EVENT_READ)
        while selector.select(_IDLE_SECONDS) and (data := server.recv(CHUNK)):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


def _forward_requests(server: socket.socket) -> None:
    while data := os.read(0, CHUNK):
        server.sendall(data)
    server.shutdown(socket.SHUT_WR)


def unpack(*pairs: str) -> None:
    """Takes pairs of folders. The first has the numbered parts of an archive, which goes into the second."""
    for source, folder in zip(pairs[::2], pairs[1::2], strict=True):
        parts = sorted(Path(source).glob("[0-9]*"), key=lambda part: int(part.name))
        _extract(b"".join(part.read_bytes() for part in parts), Path(folder))


def _extract(archive: bytes, folder: Path) -> None:
    # Whoever made the archive can already run any code in this pod, so its paths need no check.
    folder.mkdir(parents=True, exist_ok=True)
    if archive:
        with tarfile.open(fileobj=BytesIO(archive)) as tar:
            tar.extraction_filter = lambda member, _: member
            tar.extractall(folder)


if __name__ == "__main__":
    commands: dict[str, Any] = {"serve": serve, "relay": relay, "unpack": unpack}
    commands[sys.argv[1]](*sys.argv[2:])
