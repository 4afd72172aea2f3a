"""Gives Terraform a state file on disk, and stores in the cluster whatever Terraform writes to it.

The folder has the same path for every job of an item, and is removed only when all that it holds is stored.
So what a process could not store before it ended is found by the next process on the same disk.
"""

import asyncio
import fcntl
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from landscaper.sdk import BadInput, StateFile, StateNotStored, TerraformState, TryAgain

T = TypeVar("T")

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 1
# An API server that has just started refuses everything until it has read the roles.
_REFUSAL_SECONDS = 15


class WorkingCopy:
    def __init__(self, state: TerraformState, progress: Callable[[str], None]) -> None:
        self._state = state
        self._progress = progress
        self._folder = Path(tempfile.gettempdir()).resolve() / f"landscaper-tfstate-{state.id}"
        self.path = self._folder / "terraform.tfstate"
        self.errored = self._folder / "errored.tfstate"
        """Where to put the file that Terraform writes when its backend fails."""
        # Terraform empties its file before each write, so the last whole state is copied here.
        self._last_whole = self._folder / "last-whole.tfstate"
        self._journal = self._folder / "journal.json"
        self._newest: StateFile | None = None
        self._ancestors: list[str] = []
        self._stored = ""
        self._seen: object = None
        self._read_to_the_end = False

    @property
    def _unstored(self) -> StateFile | None:
        return self._newest if self._newest and self._newest.digest != self._stored else None

    async def opened(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Stores what an earlier run has left, and then runs `work`. The caller must hold the lock."""
        with self._exclusive():
            self._newest, self._ancestors, self._stored = None, [], ""
            with suppress(FileNotFoundError, ValueError):
                self._ancestors, self._stored = json.loads(self._journal.read_text())
            await self._read(last=True)
            try:
                await self.storing(lambda: asyncio.sleep(0))
                return await work()
            finally:
                if self._read_to_the_end and not self._unstored:
                    self._clear()
                    shutil.rmtree(self._folder, ignore_errors=True)

    async def check_out(self) -> StateFile | None:
        """Writes the current state to `path`, and returns it."""
        # In a namespace that is being deleted, the disk may hold a newer state than the cluster can.
        if not (current := self._unstored):
            self._clear()
            if not (current := await self._state.read()):
                return None
            self._newest, self._ancestors, self._stored = current, [current.digest], current.digest
            _write_atomically(self._journal, json.dumps([self._ancestors, self._stored]).encode())
        _write_atomically(self.path, current.for_terraform)
        self.errored.unlink(missing_ok=True)
        return current

    async def storing(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Runs `work`, and stores each state that Terraform writes meanwhile.

        A cancellation stops `work`, but takes effect only when its last state has been stored.
        """
        self._read_to_the_end = False
        running = asyncio.create_task(work())
        saving = asyncio.create_task(self._store_until_end(running))
        cancelled = None
        while pending := [task for task in (running, saving) if not task.done()]:
            try:
                await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            except asyncio.CancelledError as error:
                cancelled = error
            if cancelled or saving.done():
                _cancel_once(running)
        failures = [task.exception() for task in (saving, running) if not task.cancelled()]
        if failure := cancelled or next(filter(None, failures), None):
            raise failure
        if running.cancelled():
            raise TryAgain("somebody else has changed the state during the apply")
        return running.result()

    async def _store_until_end(self, running: asyncio.Task[Any]) -> None:
        refused_since, failing = None, False
        while True:
            last = running.done()
            await self._read(last)
            self._read_to_the_end = last
            try:
                if not await self._store(last):
                    _cancel_once(running)
                if failing:
                    self._progress("the state is stored")
                if last:
                    return
                refused_since, failing = None, False
                await asyncio.wait([running], timeout=_POLL_SECONDS)
            except StateNotStored as error:
                # The uninstall must go on. Its end, an empty state, needs no new Secret.
                if last and error.cause == "terminating":
                    return
                failing, message = True, f"{error}; the deployer has it in {self._folder}"
                self._progress(message)
                refused_since = (refused_since or time.monotonic()) if error.cause == "refused" else None
                if last and refused_since and time.monotonic() - refused_since > _REFUSAL_SECONDS:
                    raise TryAgain(message) from None
                await asyncio.sleep(_RETRY_SECONDS)
            except BadInput as error:
                raise BadInput(f"{error}; the deployer has the new state in {self._folder}") from None

    async def _store(self, last: bool) -> bool:
        """Stores the newest state. Returns False if it does not descend from the one in the cluster."""
        if not (file := self._unstored):
            return True
        # A write can arrive although its answer does not, so it is noted before it is sent.
        if self._ancestors and file.digest not in self._ancestors:
            self._ancestors.append(file.digest)
            self._write_journal()
        if not await self._state.save(file, self._ancestors):
            if not last:
                return False
            await self._state.keep_unsaved(file)
        self._stored = file.digest
        self._write_journal()
        return True

    async def _read(self, last: bool) -> None:
        """Takes up the newest whole state on disk."""
        stamp = _stamp(self.path)
        if stamp == self._seen and not last:
            return
        for path in (self.errored, self.path, self._last_whole) if last else (self.path,):
            try:
                file = await asyncio.to_thread(_parse, path)
            except (FileNotFoundError, BadInput):
                continue
            if not last and _stamp(self.path) != stamp:
                return
            if path == self._last_whole and self._newest:
                break
            self._newest = file
            if self._unstored:
                try:
                    _write_atomically(self._last_whole, file.content)
                except OSError:
                    # A full disk must not keep the state from the cluster.
                    self._last_whole.unlink(missing_ok=True)
            break
        self._seen = stamp

    def _write_journal(self) -> None:
        with suppress(OSError):
            _write_atomically(self._journal, json.dumps([self._ancestors, self._stored]).encode())

    def _clear(self) -> None:
        # Oldest first, so that a crash in between never leaves an old state to be taken for the newest.
        for path in (self._last_whole, self.path, self.errored, self._journal):
            path.unlink(missing_ok=True)
        self._newest, self._ancestors, self._stored = None, [], ""

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Keeps out other processes on this machine, one of which may have lost the lock but still run."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if os.fstat(descriptor).st_uid != os.geteuid():
                raise BadInput(f"the folder {self._folder} belongs to another user")
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise TryAgain("another deployer on this machine is still working on the state") from None
            yield
        finally:
            os.close(descriptor)


def _parse(path: Path) -> StateFile:
    return StateFile.parse(path.read_bytes())


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None


def _write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".new")
    draft.write_bytes(content)
    draft.replace(path)


def _cancel_once(task: asyncio.Task[Any]) -> None:
    # A second cancellation would kill Terraform before it has written its state.
    if not task.cancelling():
        task.cancel()
