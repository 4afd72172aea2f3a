"""A process that runs tenants' templates under limits, one call at a time over its standard streams."""

import os
import pickle
import resource
import signal
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from landscaper.formats.errors import BadInput, OverLimit
from landscaper.runtime.collector import collect_rarely

LENGTH = struct.Struct("!I")
CPU_SECONDS = 5
MEMORY_LIMIT = 2**30


def main() -> None:
    collect_rarely()
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
    while header := requests.read(LENGTH.size):
        function, argument = pickle.loads(requests.read(*LENGTH.unpack(header)))
        # The signal's default action ends the process, even inside C code. CPU time is fair on a busy node.
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        answer = _pickled_result(function, argument)
        signal.setitimer(signal.ITIMER_PROF, 0)
        answers.write(LENGTH.pack(len(answer)) + answer)
        answers.flush()


def _pickled_result(function: Callable[[Any], Any], argument: Any) -> bytes:
    try:
        return pickle.dumps(function(argument))
    except BadInput as error:
        return pickle.dumps(error.reworded(str(error)))
    except MemoryError:
        problem = f"need more than {MEMORY_LIMIT // 2**20} MiB of memory"
    except RecursionError:
        problem = "or values are nested too deeply"
    return pickle.dumps(OverLimit(problem))


if __name__ == "__main__":
    main()
