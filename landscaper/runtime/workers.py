"""A pool of worker processes. A runaway template blocks one worker, and more are started beside it."""

import asyncio
import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from landscaper.formats.errors import OverLimit
from landscaper.kube.fairness import TENANT, FairSemaphore
from landscaper.runtime.worker import CPU_SECONDS, LENGTH, MEMORY_LIMIT

_MOST_WORKERS = 4
_SLOW_SECONDS = 1.0


class Workers:
    def __init__(self) -> None:
        self._processes: set[asyncio.subprocess.Process] = set()
        self._idle: list[asyncio.subprocess.Process] = []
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
            process = self._idle.pop() if warm else await self._start()
            grow_timer = asyncio.get_running_loop().call_later(_SLOW_SECONDS * (1 if warm else 3), self._grow)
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
                grow_timer.cancel()
            self._idle.append(process)
        return pickle.loads(answer)

    async def close(self) -> None:
        for process in self._processes:
            with suppress(ProcessLookupError):
                process.kill()
        await asyncio.gather(*(process.wait() for process in self._processes))

    def _grow(self) -> None:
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
        self._processes.add(process)
        return process


async def _exchange(process: asyncio.subprocess.Process, request: bytes) -> bytes:
    assert process.stdin
    assert process.stdout
    if process.returncode is not None:
        raise ConnectionResetError
    process.stdin.write(LENGTH.pack(len(request)) + request)
    await process.stdin.drain()
    return await process.stdout.readexactly(*LENGTH.unpack(await process.stdout.readexactly(LENGTH.size)))


def _error_for_exit(status: int) -> OverLimit:
    if status == -signal.SIGPROF:
        return OverLimit(f"ran for more than {CPU_SECONDS} seconds; is there an endless loop?")
    if status in (-signal.SIGABRT, -signal.SIGSEGV):
        return OverLimit(f"need more than {MEMORY_LIMIT // 2**20} MiB of memory, or nest too deeply")
    raise ChildProcessError(f"a template worker ended with status {status}")
