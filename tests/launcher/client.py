"""Installed as `python` and `landscaper`. It has the server run the program, and exits as that does.

It imports only modules that are written in C, since the usual ones would treble its CPU time.
"""

import _signal as signal
import _socket as socket
import marshal
import posix
import sys

folder, _, name = sys.argv[0].rpartition("/")
given = sys.argv[1:] if name == "python" else ["-m", "landscaper", *sys.argv[1:]]
flag, module, *arguments = given[1:] if given[0] == "-P" else given
assert flag == "-m", "use tests.launcher.PYTHON"

server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
server.connect(f"{folder}/socket")
call = marshal.dumps([module, arguments, posix.getcwd(), posix.environ])
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in (0, 1, 2))
server.sendmsg([call], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, streams)])
pid = int(server.recv(16))
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: posix.kill(pid, number))

status = int(server.recv(16))
if status < 0:  # A signal ended the program. Callers tell a template's limits apart by which one.
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
posix._exit(status)
