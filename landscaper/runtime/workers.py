"""A pool of worker processes. A runaway template blocks one worker, and more are started beside it.

A worker is started when it is needed, and ends after some minutes without work.
"""

import asyncio
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from landscaper.base.errors import OverLimit
from landscaper.kube.fairness import TENANT, FairSemaphore
from landscaper.runtime.worker import CPU_SECONDS, LENGTH, MEMORY_LIMIT

_MOST_WORKERS = 4
_SLOW_SECONDS = 1.0
# A call that has taken this many times as long by the clock is slow, however little CPU time it got.
_CLOCK_FACTOR = 10
_IDLE_SECONDS = 300.0


class Workers:
    def __init__(self) -> None:
        self._processes: set[asyncio.subprocess.Process] = set()
        self._idle: dict[asyncio.subprocess.Process, asyncio.TimerHandle] = {}
        self._slots = FairSemaphore(1)
        self._size = 1
        self._shares: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """Calls `function` in a worker.

        A BadInput, also for an exceeded limit, is returned and not raised.
        """
        request = pickle.dumps((function, argument))
        # One worker is always left for the other tenants.
        share = self._shares.setdefault(TENANT.get(), asyncio.Semaphore(_MOST_WORKERS - 1))
        async with share, self._slots:
            warm = bool(self._idle)
            process = self._take_idle() if warm else await self._start()
            growing = asyncio.create_task(self._grow_if_slow(process, _SLOW_SECONDS * (1 if warm else 3)))
            try:
                answer = await _exchange(process, request)
            except (asyncio.IncompleteReadError, ConnectionError):
                self._processes.discard(process)
                return _error_for_exit(await process.wait())
            except asyncio.CancelledError:
                with suppress(ProcessLookupError):
                    process.kill()
                raise
            finally:
                growing.cancel()
            self._idle[process] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._retire, process)
        return pickle.loads(answer)

    async def close(self) -> None:
        while self._idle:
            self._take_idle()
        for process in self._processes:
            with suppress(ProcessLookupError):
                process.kill()
        await asyncio.gather(*(process.wait() for process in self._processes))

    def _take_idle(self) -> asyncio.subprocess.Process:
        """Takes the worker that was used last, so that the others stay idle and end."""
        process, timer = self._idle.popitem()
        timer.cancel()
        return process

    def _retire(self, process: asyncio.subprocess.Process) -> None:
        del self._idle[process]
        with suppress(ProcessLookupError):
            process.kill()
        # Without a share, no call is running or waiting for a slot.
        if not self._idle and not self._shares:
            self._slots, self._size = FairSemaphore(1), 1

    async def _grow_if_slow(self, process: asyncio.subprocess.Process, seconds: float) -> None:
        """Adds a slot once the call has used that much CPU time. On a busy node, more workers do not help."""
        await asyncio.sleep(seconds / _CLOCK_FACTOR)
        before = _cpu_seconds(process)
        for _ in range(_CLOCK_FACTOR**2):
            await asyncio.sleep(seconds / _CLOCK_FACTOR)
            if _cpu_seconds(process) - before >= seconds:
                break
        if self._size < _MOST_WORKERS:
            self._size += 1
            self._slots.add_slot()

    async def _start(self) -> asyncio.subprocess.Process:
        # Nothing of this process's environment is passed on, so no template can leak it.
        environment = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "MALLOC_ARENA_MAX": "1"}
        environment |= {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "landscaper.runtime.worker"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=environment,
        )
        self._processes = {process, *(each for each in self._processes if each.returncode is None)}
        return process


async def _exchange(process: asyncio.subprocess.Process, request: bytes) -> bytes:
    assert process.stdin
    assert process.stdout
    if process.returncode is not None:
        raise ConnectionResetError
    process.stdin.write(LENGTH.pack(len(request)) + request)
    await process.stdin.drain()
    return await process.stdout.readexactly(*LENGTH.unpack(await process.stdout.readexactly(LENGTH.size)))


def _cpu_seconds(process: asyncio.subprocess.Process) -> float:
    """Returns the CPU time that the process has used. Where /proc does not tell, the clock stands in."""
    try:
        fields = Path(f"/proc/{process.pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return time.monotonic()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _error_for_exit(status: int) -> OverLimit:
    if status == -signal.SIGPROF:
        return OverLimit(f"ran for more than {CPU_SECONDS} seconds; is there an endless loop?")
    if status in (-signal.SIGABRT, -signal.SIGSEGV):
        return OverLimit(f"need more than {MEMORY_LIMIT // 2**20} MiB of memory, or nest too deeply")
    raise ChildProcessError(f"a template worker ended with status {status}")
