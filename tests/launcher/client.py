"""Stands in for the program `landscaper`, and hands its call to the server beside it."""

import json
import os
import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.connect(f"{sys.argv[0]}.socket")
        call = {"arguments": sys.argv, "folder": os.path.realpath("."), "environment": dict(os.environ)}
        socket.send_fds(server, [json.dumps(call).encode()], [0, 1, 2])
        sys.exit(server.recv(1)[0])
