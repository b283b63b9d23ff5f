"""Chooses each run's `TOWER_PORT`."""

import socket
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Lock

from tower.node.launches.folders import write_private

_FILE = "port"


class RunPorts:
    """The ports of live runs. A run may never bind its port, so the kernel alone cannot keep them distinct."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._by_launch: dict[str, int] = {}

    def assign(self, folder: Path) -> int:
        """Choose a free port, and record it in the launch's folder for the next engine."""
        with self._lock, ExitStack() as probes:
            taken = set(self._by_launch.values())
            while True:
                # Each probe stays bound until the end, so that no port is offered twice.
                probe = probes.enter_context(socket.socket())
                probe.bind(("127.0.0.1", 0))
                port: int = probe.getsockname()[1]
                if port not in taken:
                    break
            self._by_launch[folder.name] = port
        write_private(folder / _FILE, str(port))
        return port

    def adopt(self, folder: Path) -> None:
        """Reserve the port that an earlier engine gave to this launch, if it gave one."""
        with suppress(FileNotFoundError, ValueError), self._lock:
            self._by_launch[folder.name] = int((folder / _FILE).read_text())

    def release(self, name: str) -> None:
        with self._lock:
            self._by_launch.pop(name, None)
