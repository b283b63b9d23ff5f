"""Forwards one port of this machine's loopback to the same port inside a service's sandbox.

    python -I -S inlet.py outside SOCKET PORT READY COMMAND...
    python -I -S inlet.py inside PORT COMMAND...

Each half leaves a child to do the work, and becomes its command. The inside half inherits a listening Unix
socket, whose path the sandbox cannot see. It is not given the TCP socket, which could be used to connect out.
Both are in the service's process tree, so they are frozen and ended with it, and outlive an engine.
"""

import os
import runpy
import signal
import socket
import sys
import time
from contextlib import suppress

_BRIDGE = runpy.run_path(os.path.join(os.path.dirname(__file__), "bridge.py"))
_DESCRIPTOR = "TOWER_INLET"
_REACHED = b"+"
_RETRY_AFTER = 0.05


def outside(path: str, port: int, ready: str, command: list[str]) -> None:
    """If `ready` is `port`, the port opens only once the service listens, since that is the sign."""
    # A socket's path may be too long to bind, unlike this one.
    address = f"/proc/self/fd/{os.open(os.path.dirname(path), os.O_PATH)}/{os.path.basename(path)}"
    inner = socket.socket(socket.AF_UNIX)
    inner.bind(address)
    inner.listen(128)
    outer = socket.socket()
    outer.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    outer.bind(("127.0.0.1", port))
    if os.fork():
        inner.set_inheritable(True)
        os.environ[_DESCRIPTOR] = str(inner.fileno())
        become(command)
    inner.close()

    def enter() -> socket.socket | None:
        line = socket.socket(socket.AF_UNIX)
        with suppress(OSError):
            line.connect(address)
            if line.recv(1) == _REACHED:
                return line
        line.close()
        return None

    def forward(caller: socket.socket) -> None:
        with caller:
            if line := enter():
                join(caller, line)

    while ready == "port" and not enter():
        time.sleep(_RETRY_AFTER)
    outer.listen(128)
    while True:
        _BRIDGE["in_thread"](forward, outer.accept()[0])


def inside(port: int, command: list[str]) -> None:
    listener = socket.socket(fileno=int(os.environ.pop(_DESCRIPTOR)))
    listener.set_inheritable(False)
    if os.fork():
        become(command)

    def forward(line: socket.socket) -> None:
        with line, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as service:
            line.sendall(_REACHED)
            join(service, line)

    while True:
        _BRIDGE["in_thread"](forward, listener.accept()[0])


def join(tcp: socket.socket, line: socket.socket) -> None:
    with line:
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = _BRIDGE["in_thread"](_BRIDGE["copy"], line, tcp)
        _BRIDGE["copy"](tcp, line)
        back.join()


def become(command: list[str]) -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"{command[0]} cannot start in the sandbox ({error.strerror}); check that it is installed")


if __name__ == "__main__":
    if sys.argv[1] == "outside":
        outside(sys.argv[2], int(sys.argv[3]), sys.argv[4], sys.argv[5:])
    else:
        inside(int(sys.argv[2]), sys.argv[3:])
