"""The process that shims are forked from, since a fork costs a tenth of an interpreter's start.

Its standard input is a socket to the engine, and it ends when that closes. No shim depends on it.
A request is the shim's descriptors from 1 up, a length, and a marshalled launch; the answer is a pid.
So a launch arrives whole or not at all, touches no disk, and is in no environment of Tower's own.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix

from tower.process.record import LOCK_FD, ORDERS_FD
from tower.process.shim import Shim
from tower.process.trees import open_table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tower.process.program import Program

WORD = 8
"""The bytes in a length or a pid."""


def main() -> None:
    # Whatever the engine itself inherited must not reach a program.
    posix.closerange(3, max(map(int, posix.listdir("/dev/fd"))) + 1)
    posix.setsid()
    posix.chdir("/")
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)  # the system reaps the shims
    table = open_table(portable=b"PORTABLE" in posix.environ)
    engine = _socket.socket(fileno=0)
    while request := _receive(engine):
        fds, folder, program = request
        if not (pid := posix.fork()):
            engine.detach()
            _settle_in(fds)
            Shim(table, folder, program).run()
        for fd in fds:
            posix.close(fd)
        try:
            engine.sendall(pid.to_bytes(WORD))
        except OSError:
            return


def _receive(engine: _socket.socket) -> "tuple[list[int], str, Program] | None":
    """The next request, unless the engine has gone."""
    try:
        length, [(_, _, rights)], _, _ = engine.recvmsg(WORD, _socket.CMSG_SPACE(4 * ORDERS_FD))
        wanted, content = int.from_bytes(length), b""
        while len(content) < wanted and (block := engine.recv(wanted - len(content))):
            content += block
        folder, program = marshal.loads(content)
    except (OSError, EOFError, ValueError):
        return None
    return memoryview(rights).cast("i").tolist(), folder, program


def _settle_in(fds: list[int]) -> None:
    posix.setsid()
    posix.dup2(1, 0)  # the null device, in place of the engine's socket
    # They arrived in rising order and above their places, so none is overwritten before it has moved.
    for place, fd in enumerate(fds, start=1):
        posix.dup2(fd, place, inheritable=place < LOCK_FD)
    posix.closerange(ORDERS_FD + 1, max(fds) + 1)
