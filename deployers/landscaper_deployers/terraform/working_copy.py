"""Gives Terraform a state file on disk, and stores in the cluster whatever Terraform writes to it.

The folder has the same path for every job of an item, and is removed only when all that it holds is stored.
So what a process could not store before it ended is found by the next one, on the same disk or in the pod.
"""

import asyncio
import json
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from landscaper.base.tasks import cancel_once
from landscaper.sdk import (
    BadInput,
    Job,
    Pod,
    PodLost,
    Pods,
    StateFile,
    StateNotStored,
    TerraformState,
    TryAgain,
)
from landscaper_deployers.terraform.runners import (
    GRACE_SECONDS,
    POD_STATE,
    Local,
    Runner,
    claimed,
    state_folder,
)

T = TypeVar("T")
Step = Callable[[], Coroutine[Any, Any, T]]

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 1
_LARGEST_READ = 8 * StateFile.LIMIT
# An API server that has just started refuses everything until it has read the roles.
_REFUSAL_SECONDS = 15


class WorkingCopy:
    def __init__(
        self, state: TerraformState, progress: Callable[[str], None], runner: Runner | None = None
    ) -> None:
        self._state = state
        self._progress = progress
        self._runner = runner or Local(state)
        self._folder = state_folder(self._runner)
        holder = f"the pod of the Job {runner.name}" if isinstance(runner, Pod) else "the deployer"
        self._whereabouts = f"{holder} has the new state in {self._folder}"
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

    async def opened(self, work: Step[T], earlier_run: Step[None] = lambda: asyncio.sleep(0)) -> T:
        """Stores what an earlier run has left, and then runs `work`. The caller must hold the lock.

        If that run may still be going, `earlier_run` must wait for its end, or its folder would be removed.
        """
        async with claimed(self._runner, self._folder):
            self._newest, self._ancestors, self._stored = None, [], ""
            with suppress(ValueError):
                self._ancestors, self._stored = json.loads(await self._runner.read(self._journal) or b"")
            await self._read(last=True)
            try:
                await self.storing(earlier_run)
                return await work()
            finally:
                if self._read_to_the_end and not self._unstored:
                    with suppress(PodLost):
                        await self._clear()
                        await self._runner.remove(self._folder)

    async def check_out(self) -> StateFile | None:
        """Writes the current state to `path`, and returns it."""
        # In a namespace that is being deleted, the disk may hold a newer state than the cluster can.
        if not (current := self._unstored):
            await self._clear()
            if not (current := await self._state.read()):
                return None
            self._newest, self._ancestors, self._stored = current, [current.digest], current.digest
            await self._runner.write(self._journal, json.dumps([self._ancestors, self._stored]).encode())
        await self._runner.write(self.path, current.for_terraform)
        await self._runner.remove(self.errored)
        return current

    async def storing(self, work: Step[T]) -> T:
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
                cancel_once(running)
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
            # What has been read from a pod that is now lost must still be stored.
            with suppress(PodLost):
                await self._read(last)
                self._read_to_the_end = last
            try:
                if not await self._store(last):
                    cancel_once(running)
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
                failing, message = True, f"{error}; {self._whereabouts}"
                self._progress(message)
                refused_since = (refused_since or time.monotonic()) if error.cause == "refused" else None
                if last and refused_since and time.monotonic() - refused_since > _REFUSAL_SECONDS:
                    raise TryAgain(message) from None
                await asyncio.sleep(_RETRY_SECONDS)
            except BadInput as error:
                raise BadInput(f"{error}; {self._whereabouts}") from None

    async def _store(self, last: bool) -> bool:
        """Stores the newest state. Returns False if it does not descend from the one in the cluster."""
        if not (file := self._unstored):
            return True
        # A write can arrive although its answer does not, so it is noted before it is sent.
        if self._ancestors and file.digest not in self._ancestors:
            self._ancestors.append(file.digest)
            await self._write_journal()
        if not await self._state.save(file, self._ancestors):
            if not last:
                return False
            await self._state.keep_unsaved(file)
        self._stored = file.digest
        await self._write_journal()
        return True

    async def _read(self, last: bool) -> None:
        """Takes up the newest whole state on disk."""
        stamp = await self._runner.stamp(self.path)
        if stamp == self._seen and not last:
            return
        for path in (self.errored, self.path, self._last_whole) if last else (self.path,):
            content = await self._runner.read(path, _LARGEST_READ)
            try:
                file = await asyncio.to_thread(StateFile.parse, content or b"")
            except BadInput:
                continue
            if not last and await self._runner.stamp(self.path) != stamp:
                return
            if path == self._last_whole and self._newest:
                break
            self._newest = file
            if self._unstored:
                try:
                    await self._runner.write(self._last_whole, file.content)
                except (OSError, BadInput):
                    # A full disk must not keep the state from the cluster.
                    await self._runner.remove(self._last_whole)
            break
        self._seen = stamp

    async def _write_journal(self) -> None:
        with suppress(OSError, BadInput, PodLost):
            await self._runner.write(self._journal, json.dumps([self._ancestors, self._stored]).encode())

    async def _clear(self) -> None:
        # Oldest first, so that a crash in between never leaves an old state to be taken for the newest.
        for path in (self._last_whole, self.path, self.errored, self._journal):
            await self._runner.remove(path)
        self._newest, self._ancestors, self._stored = None, [], ""


async def store_abandoned_states(job: Job[Any], own: Runner) -> None:
    """Stores the states that an earlier deployer process has left in a pod, or on this disk.

    An apply that is still running is followed to its end. The caller must hold the lock.
    """
    local, own_name = Local(TerraformState.of(job)), own.name if isinstance(own, Pod) else ""
    if local.state_folder.exists():
        await _follow(job, local, local.apply.wait, "on the deployer's machine")
    for pod in await Pods(job).existing():
        if pod.name == own_name:
            continue
        if await pod.has_started() and not await pod.has_ended() and await pod.stamp(POD_STATE):
            await _follow(job, pod, pod.wait_for_programs, f"in the pod of the Job {pod.name}")
        await pod.release(POD_STATE)


async def _follow(
    job: Job[Any], runner: Runner, wait: Callable[[float], Coroutine[Any, Any, None]], where: str
) -> None:
    copy = WorkingCopy(TerraformState.of(job), job.progress, runner)

    async def earlier_run() -> None:
        job.progress(f"waiting for an earlier run {where}")
        await wait(GRACE_SECONDS)

    async with job.uninterruptible():
        await copy.opened(lambda: asyncio.sleep(0), earlier_run)
