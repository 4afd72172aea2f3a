"""Starts Landscaper's processes by forking, so that tests do not pay for its imports hundreds of times.

`server.py` imports Landscaper once. While tests run, `sys.executable` is a copy of `client.py`, which asks
the server to fork and run the program.
"""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from landscaper.runtime.programs import die_with_parent

PYTHON = sys.executable
"""The real interpreter. Use it to run other modules, or for a process that a test stops with SIGSTOP."""

_HERE = Path(__file__).parent


@contextmanager
def forking():
    """Runs the server and points `sys.executable` at the client. It does nothing outside Linux."""
    if sys.platform != "linux":
        yield
        return
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        for name in ("python", "landscaper"):
            Path(folder, name).write_text(f"#!{PYTHON} -IS\n{(_HERE / 'client.py').read_text()}")
            Path(folder, name).chmod(0o700)
        # The socket is opened here, so that clients can queue up while the server is still importing.
        listener.bind(f"{folder}/socket")
        listener.listen()
        command = PYTHON, "-m", "tests.launcher.server"
        with (
            subprocess.Popen(
                command, stdin=listener, cwd=_HERE.parents[1], preexec_fn=die_with_parent, process_group=0
            ) as server,
            patch.object(sys, "executable", f"{folder}/python"),
        ):
            try:
                yield
            finally:
                server.kill()


def landscaper_program():
    """The path of the `landscaper` command that tests should run."""
    return Path(sys.executable).with_name("landscaper")
