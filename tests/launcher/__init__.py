"""Tests start Landscaper a thousand times. This forks it from a process that has imported it already."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from landscaper.runtime.programs import die_with_parent

PYTHON = sys.executable
"""The real one, for a process that must import for itself, or be stopped with SIGSTOP."""

_HERE = Path(__file__).parent


@contextmanager
def forking():
    """Meanwhile, `sys.executable` forks what it is asked to run of Landscaper. It takes Linux."""
    if sys.platform != "linux":
        yield
        return
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        for name in ("python", "landscaper"):
            Path(folder, name).write_text(f"#!{PYTHON} -IS\n{(_HERE / 'client.py').read_text()}")
            Path(folder, name).chmod(0o700)
        listener.bind(f"{folder}/socket")
        listener.listen()
        command = PYTHON, "-m", "tests.launcher.server"
        with (
            subprocess.Popen(
                command, stdin=listener, cwd=_HERE.parents[1], preexec_fn=die_with_parent
            ) as server,
            patch.object(sys, "executable", f"{folder}/python"),
        ):
            try:
                yield
            finally:
                server.kill()


def landscaper_program():
    return Path(sys.executable).with_name("landscaper")
