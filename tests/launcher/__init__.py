"""A `landscaper` that starts at once. Controllers and deployers start the ordinary way."""

import atexit
import functools
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from landscaper.runtime.programs import die_with_parent

_HERE = Path(__file__).parent


@functools.cache
def quick_landscaper():
    program = Path(tempfile.mkdtemp(prefix="landscaper-"), "landscaper")
    program.write_text(f"#!{sys.executable} -IS\n{(_HERE / 'client.py').read_text()}")
    program.chmod(0o700)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"{program}.socket")
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-m", "tests.launcher.server"],
            stdin=listener,
            stdout=subprocess.DEVNULL,
            cwd=_HERE.parents[1],
            preexec_fn=die_with_parent,
        )
    atexit.register(shutil.rmtree, program.parent)
    atexit.register(server.kill)
    return program
