"""Has all of Landscaper imported, and forks a process for each call. The caller ends as that process does."""

import atexit
import fcntl
import gc
import marshal
import os
import select
import signal
import socket
import sys
import traceback
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path

from landscaper.api.meta.base import Model
from landscaper.cli import main as command_line
from landscaper.runtime import worker
from scripts.command_reference import commands

MAINS = {"landscaper": command_line.main, worker.__name__: worker.main}


def prepare():
    gc.disable()
    list(commands())
    for module in ("kubernetes_asyncio", "gotpl.funcs.sprig", "landscaper.engine.simulation.offline"):
        import_module(module)
    for deployer in metadata.entry_points(group="landscaper.deployers"):
        deployer.load()
    models = [Model]
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()
    gc.freeze()
    gc.enable()


def next_caller(listener):
    """Returns in a child."""
    callers = {}
    while True:
        for ready in select.select([listener, *callers], [], [])[0]:
            if ready is not listener:
                pid, caller = callers.pop(ready)
                with caller, suppress(OSError):
                    caller.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                os.close(ready)
                continue
            caller, _ = listener.accept()
            if not (pid := os.fork()):
                listener.close()
                for ended, (_, other) in callers.items():
                    os.close(ended)
                    other.close()
                return caller
            callers[os.pidfd_open(pid)] = pid, caller


def die_with(caller):
    """The kernel kills this group as the caller's socket closes, so before anybody sees that it has ended."""
    os.setsid()
    fcntl.fcntl(caller, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(caller, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(caller, fcntl.F_SETFL, os.O_ASYNC)
    caller.send(b"%d" % os.getpid())


def become(caller):
    message, streams, _, _ = socket.recv_fds(caller, 2**20, 3)
    module, arguments, folder, environment = marshal.loads(message)
    die_with(caller)
    for number, (stream, name) in enumerate(zip(streams, ("stdin", "stdout", "stderr"), strict=True)):
        os.dup2(stream, number)
        os.close(stream)
        setattr(sys, name, os.fdopen(number, "w" if number else "r", 1, "utf-8", closefd=False))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv = ["landscaper", *arguments]
    return MAINS[module]


def status_of(main):
    try:
        main()
    except SystemExit as end:
        if not isinstance(end.code, str):
            return end.code or 0
        print(end.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    else:
        return 0
    return 1


if __name__ == "__main__":
    prepare()
    listening = socket.socket(fileno=os.dup(0))
    sys.executable = str(Path(listening.getsockname()).with_name("python"))
    connected = next_caller(listening)
    status = status_of(become(connected))
    # An ordinary exit would take longer than most calls, as it touches all that is shared with the server.
    atexit._run_exitfuncs()
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)
