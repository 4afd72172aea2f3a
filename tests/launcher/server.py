"""Has the whole command line imported, and forks a process for each call. That spares seconds a call."""

import gc
import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress

import kubernetes_asyncio  # noqa: F401

from landscaper.api import crds
from landscaper.cli.main import main
from scripts.command_reference import commands


def next_call(listener):
    """Returns in a child."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        caller, _ = listener.accept()
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return caller
        caller.close()


def supervise(pid, caller):
    def kill_when_abandoned():
        caller.recv(1)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_when_abandoned).start()
    with suppress(OSError):
        caller.send(bytes([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) % 256]))
    os._exit(0)


def become(call, streams):
    for number, (stream, name) in enumerate(zip(streams, ("stdin", "stdout", "stderr"), strict=True)):
        os.dup2(stream, number)
        os.close(stream)
        setattr(sys, name, os.fdopen(number, "w" if number else "r", 1, "utf-8", closefd=False))
    os.chdir(call["folder"])
    os.environ.clear()
    os.environ.update(call["environment"])
    sys.argv = call["arguments"]


if __name__ == "__main__":
    gc.disable()
    list(commands())
    for model in crds.KINDS:
        model.model_rebuild()
    gc.freeze()
    gc.enable()
    caller = next_call(socket.socket(fileno=os.dup(0)))
    message, streams, _, _ = socket.recv_fds(caller, 2**20, 3)
    if child := os.fork():
        supervise(child, caller)
    become(json.loads(message), streams)
    main()
