"""The one socket that leads out of each sandbox. Until the engine serves it, connections wait in its backlog."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from tower.process import sandbox
from tower.protocol.sockets import at_address

_BACKLOG = 512


class SandboxSockets:
    def __init__(self) -> None:
        self.listeners: dict[str, socket.socket] = {}
        self.on_change: Callable[[str], None] = lambda _name: None

    def listen(self, name: str, folder: Path) -> None:
        self.stop_listening(name)
        path = folder / "exit" / sandbox.SOCKET
        path.unlink(missing_ok=True)
        with ExitStack() as undo:
            listener = undo.enter_context(socket.socket(socket.AF_UNIX))
            at_address(str(path), listener.bind)
            listener.listen(_BACKLOG)
            listener.setblocking(False)
            undo.pop_all()
        self.listeners[name] = listener
        self.on_change(name)

    def stop_listening(self, name: str) -> None:
        if listener := self.listeners.pop(name, None):
            self.on_change(name)
            # A cancelled wait unregisters its descriptor later, by when the number may be another socket's.
            asyncio.get_running_loop().remove_reader(listener)
            listener.close()
