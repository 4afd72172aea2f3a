"""The worker process, which runs tenants' templates under limits on CPU time and memory.

It reads one pickled function and argument at a time from standard input, and writes the pickled result to
standard output. Each message starts with its length. `workers` starts these processes.
"""

import gc
import os
import pickle
import resource
import signal
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from landscaper.base.errors import BadInput, OverLimit, shortened
from landscaper.runtime.collector import collect_rarely

LENGTH = struct.Struct("!I")
CPU_SECONDS = 5
MEMORY_LIMIT = 2**30
# The caller unpickles a result on its event loop, and keeps errors in a cache.
_RESULT_LIMIT = 64 * 2**20
_LONGEST_ERROR = 2**16


def main() -> None:
    collect_rarely()
    requests, responses = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
    while header := requests.read(LENGTH.size):
        function, argument = pickle.loads(requests.read(*LENGTH.unpack(header)))
        # The signal's default action ends the process, even inside C code. CPU time is fair on a busy node.
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        response = _pickled_result(function, argument)
        signal.setitimer(signal.ITIMER_PROF, 0)
        responses.write(LENGTH.pack(len(response)) + response)
        responses.flush()
        # A rendering leaves cycles behind. Most of what survives is not looked at again.
        gc.collect(0)


def _pickled_result(function: Callable[[Any], Any], argument: Any) -> bytes:
    try:
        if len(result := pickle.dumps(function(argument))) <= _RESULT_LIMIT:
            return result
        problem = f"give a result of more than {_RESULT_LIMIT // 2**20} MiB"
    except BadInput as error:
        return pickle.dumps(error.reworded(shortened(str(error), _LONGEST_ERROR)))
    except MemoryError:
        problem = f"need more than {MEMORY_LIMIT // 2**20} MiB of memory"
    except RecursionError:
        problem = "or values are nested too deeply"
    return pickle.dumps(OverLimit(problem))


if __name__ == "__main__":
    main()
