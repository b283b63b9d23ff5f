"""Runs inside a sandbox, and forwards connections from its loopback to its node.

    python -I -S bridge.py SOCKET PORT...

It returns once it listens, and leaves a child to do the work. Each connection begins with a line that names its
port. On one that begins with `0`, the node names more ports as services start. The node decides where each
may lead, so this program need not be trusted.
"""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_RETRY_AFTER = 0.1


def listen(port: int) -> socket.socket:
    return socket.create_server(("127.0.0.1", port), backlog=128)


def connect(node: str, port: int) -> socket.socket:
    """Connect to the node, waiting for it. While it is away, the sandbox is frozen, this process included."""
    while True:
        line = socket.socket(socket.AF_UNIX)
        with suppress(OSError):
            line.connect(node)
            line.sendall(b"%d\n" % port)
            return line
        line.close()
        time.sleep(_RETRY_AFTER)


def in_thread(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def forward(inside: socket.socket, node: str, port: int) -> None:
    inside.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with inside, connect(node, port) as outside:
        back = in_thread(copy, outside, inside)
        copy(inside, outside)
        back.join()


def serve(listener: socket.socket, node: str) -> None:
    while True:
        in_thread(forward, listener.accept()[0], node, listener.getsockname()[1])


def main(node: str, *ports: str) -> None:
    listeners = [listen(int(port)) for port in ports]
    announcements = connect(node, 0).makefile("rb")
    # The first line holds the ports of the services that are live already.
    listeners += listen_on_all(announcements.readline())
    if os.fork():
        return
    while True:
        for listener in listeners:
            in_thread(serve, listener, node)
        line = b""
        with suppress(OSError):
            line = announcements.readline()
        if not line:
            time.sleep(_RETRY_AFTER)
            announcements = connect(node, 0).makefile("rb")
        listeners = listen_on_all(line)


def listen_on_all(ports: bytes) -> list[socket.socket]:
    listeners = []
    for port in ports.split():
        with suppress(OSError):  # It listens there already.
            listeners.append(listen(int(port)))
    return listeners


if __name__ == "__main__":
    main(*sys.argv[1:])
