"""Starts workers by forking a process that has already imported their code.

That takes about 2 ms, against 200 ms for a new interpreter, and the workers share its memory.
`multiprocessing` has such a server too, but waits for it on the calling thread, and adds a process.
"""

import functools
import gc
import importlib
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import tower

_BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; from tower.node.workers.forking import serve; serve(sys.argv[1])"
)
_NAME_SIZE = 64
_MOST_SOCKETS = 4


def fork(module: str, function: str, sockets: Sequence[socket.socket]) -> None:
    """Call a module's `function(*sockets)` in a new process, without waiting for it to start."""
    _forker(module).fork(function, sockets)


class _Forker:
    """The process that forks workers for one module. It holds no state, and ends when this process does."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._start()

    def fork(self, name: str, sockets: Sequence[socket.socket]) -> None:
        request = [name.encode().ljust(_NAME_SIZE)], [each.fileno() for each in sockets]
        try:
            socket.send_fds(self._socket, *request)
        except ConnectionError:
            ended, pid = self._socket, self._pid
            self._start()
            ended.close()
            os.waitpid(pid, os.WNOHANG)
            socket.send_fds(self._socket, *request)

    def _start(self) -> None:
        imports = [*filter(os.path.isabs, sys.path), str(Path(tower.__file__).parents[1])]
        argv = [sys.executable, "-I", "-S", "-c", _BOOT, self._module, *imports]
        ours, theirs = socket.socketpair()
        with ours, theirs:
            actions = [
                (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            ]
            self._pid = os.posix_spawn(argv[0], argv, os.environ, file_actions=actions, setsigmask=())
            self._socket = socket.socket(fileno=ours.detach())
        self._socket.setblocking(False)


@functools.cache
def _forker(module: str) -> _Forker:
    return _Forker(module)


def serve(module_name: str) -> None:
    """Fork a process for each request on standard input, until that closes."""
    os.setsid()
    os.chdir("/")
    os.closerange(3, max(map(int, os.listdir("/dev/fd"))) + 1)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the system collects the workers
    module = importlib.import_module(module_name)
    gc.freeze()  # so that a collection in a worker does not copy the shared pages
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)
    while (request := socket.recv_fds(requests, _NAME_SIZE, _MOST_SOCKETS))[0]:
        name, fds, _, _ = request
        # If the fork fails, the caller sees its sockets close.
        with suppress(OSError):
            if not os.fork():
                requests.close()
                _run(getattr(module, name.decode().strip()), fds)
        for fd in fds:
            os.close(fd)


def _run(function: Callable[..., None], fds: list[int]) -> None:
    try:
        function(*(socket.socket(fileno=fd) for fd in fds))
    except (EOFError, ConnectionError):
        pass
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
