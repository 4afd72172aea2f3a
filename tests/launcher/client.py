"""Stands in for the programs `python` and `landscaper`, and hands its call to the server beside it.

It imports built-in modules only, as `socket` and `json` alone would double its cost.
"""

import _signal
import _socket
import marshal
import os
import sys

STREAMS = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))


def main():
    folder, _, name = sys.argv[0].rpartition("/")
    given = sys.argv[1:] if name == "python" else ["-m", "landscaper", *sys.argv[1:]]
    flag, module, *arguments = given[given[0] == "-P" :]
    assert flag == "-m", "use tests.launcher.PYTHON"
    server = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    server.connect(f"{folder}/socket")
    call = marshal.dumps((module, arguments, os.path.realpath("."), dict(os.environ)))
    server.sendmsg([call], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, STREAMS)])
    pid = int(server.recv(16))
    for number in (_signal.SIGINT, _signal.SIGTERM):
        _signal.signal(number, lambda number, _: os.kill(pid, number))
    if (status := int(server.recv(16))) < 0:
        if -status != _signal.SIGKILL:
            _signal.signal(-status, _signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


if __name__ == "__main__":
    main()
