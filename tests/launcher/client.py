"""Installed as `python` and `landscaper`. It has the server run the program, and exits as that does."""

import json
import os
import signal
import socket
import sys

folder, name = os.path.split(sys.argv[0])
given = sys.argv[1:] if name == "python" else ["-m", "landscaper", *sys.argv[1:]]
flag, module, *arguments = given[1:] if given[0] == "-P" else given
assert flag == "-m", "use tests.launcher.PYTHON"

server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
server.connect(f"{folder}/socket")
call = json.dumps([module, arguments, os.path.realpath("."), dict(os.environ)])
socket.send_fds(server, [call.encode()], [0, 1, 2])
pid = int(server.recv(16))
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: os.kill(pid, number))

status = int(server.recv(16))
if status < 0:  # A signal ended the program. Callers tell a template's limits apart by which one.
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
os._exit(status)
