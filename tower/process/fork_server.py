"""The fork server: the process that shims are forked from, since a fork costs a tenth of an interpreter's start.

Its standard input is a socket to the engine. A request is the shim's descriptors from 1 up, a length, and
a marshalled launch; the answer is a pid, or a negated errno. So a launch arrives whole or not at all,
touches no disk, and is in the environment of no process of Tower's own.

On Linux it is also a subreaper. If a shim is killed, its children become this process's, which kills them.
So it stays until both its engine and its last shim have gone. No shim depends on it.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix
import select
import sys

from tower.process import trees
from tower.process.record import LOCK_FD, ORDERS_FD, Record
from tower.process.shim import Shim, become_subreaper, wake_on_child_exit
from tower.process.table import ProcessTable, ProcTable
from tower.process.tag import Tag

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tower.process.program import Program

WORD = 8
"""The bytes in a length or a pid."""


def main() -> None:
    # Descriptors that the engine itself inherited must not reach a program.
    posix.closerange(3, max(map(int, posix.listdir("/dev/fd"))) + 1)
    # A group but not a session: clients tell a shim from this process by its leading a session.
    posix.setpgid(0, 0)
    posix.chdir("/")
    table = trees.open_table(portable=b"PORTABLE" in posix.environ)
    if isinstance(table, ProcTable):
        become_subreaper()
    woken = wake_on_child_exit()
    engine = _socket.socket(fileno=0)
    watched = [woken, 0]
    shims: set[int] = set()
    while _reap(table, shims) or 0 in watched:
        ready = select.select(watched, [], [])[0]
        if woken in ready:
            posix.read(woken, 4096)
        if 0 in ready and not _serve(engine, table, shims):
            watched.remove(0)
            posix.dup2(1, 2)  # whoever reads the engine's output must not wait for this process


def _serve(engine: _socket.socket, table: ProcessTable, shims: set[int]) -> bool:
    """Answer one request. Returns false once the engine has gone."""
    if not (request := _receive(engine)):
        return False
    fds, folder, program = request
    try:
        pid = posix.fork()
    except OSError as error:
        pid = -(error.errno or 1)
    if pid == 0:
        engine.detach()
        _prepare_child(fds)
        Shim(table, folder, program, Tag.parse(sys.argv) or Tag()).run()
    if pid > 0:
        shims.add(pid)
    for fd in fds:
        posix.close(fd)
    try:
        engine.sendall(pid.to_bytes(WORD, signed=True))
    except OSError:
        return False
    return True


def _receive(engine: _socket.socket) -> "tuple[list[int], str, Program] | None":
    """Read the next request, unless the engine has gone."""
    try:
        length, [(_, _, rights)], _, _ = engine.recvmsg(WORD, _socket.CMSG_SPACE(4 * ORDERS_FD))
        wanted, content = int.from_bytes(length), b""
        while len(content) < wanted and (block := engine.recv(wanted - len(content))):
            content += block
        folder, program = marshal.loads(content)
    except (OSError, EOFError, ValueError):
        return None
    return memoryview(rights).cast("i").tolist(), folder, program


def _prepare_child(fds: list[int]) -> None:
    posix.setsid()
    waker = _signal.set_wakeup_fd(-1)
    posix.dup2(1, 0)  # the null device, in place of the engine's socket
    # They arrived in rising order and above their places, so none is overwritten before it has moved.
    for place, fd in enumerate(fds, start=1):
        posix.dup2(fd, place, inheritable=place < LOCK_FD)
    posix.closerange(ORDERS_FD + 1, max(waker, *fds) + 1)


def _reap(table: ProcessTable, shims: set[int]) -> bool:
    """Collect exited children, and kill what a killed shim left. Returns whether any child remains."""
    may_have_orphans = False
    try:
        while (ended := posix.waitpid(-1, posix.WNOHANG))[0]:
            may_have_orphans |= ended[1] != 0 or ended[0] not in shims
            shims.discard(ended[0])
    except ChildProcessError:
        return False
    if may_have_orphans and isinstance(table, ProcTable):
        for pid in set(table.children(posix.getpid())) - shims:
            if birth := table.birth(pid):
                trees.kill(table, Record.rooted_at(pid, birth))
            trees.send(pid, _signal.SIGKILL)
    return True
