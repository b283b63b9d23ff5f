"""The one process of a node that keeps tree indexes, and the client through which workers query it."""

import os
import select
import socket
import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field

from tower.node.files.run_paths import RunPaths, TreeLabels
from tower.node.files.tree_index import Notable, TreeIndex, scan
from tower.node.files.watches import Watches
from tower.node.workers.wire import WorkerChannel
from tower.rules.files.paths import within

_MOST_INDEXES = 32
_BETWEEN_READS = 0.02
_LOOK_AGAIN_MS = 500
"""How soon an index that is new, or was busy, is followed."""
_SWITCH_INTERVAL = 0.0002
"""Short, so that building one index barely delays a query of another."""


class IndexClient:
    def __init__(self, channel: WorkerChannel) -> None:
        self._channel = channel

    def notable(
        self, paths: RunPaths, folder: str, changed_since: float | None = None, *, is_root: bool = False
    ) -> Notable:
        """What is notable under a folder. Only the run's roots are indexed; any other folder is walked."""
        roots = (folder,) if is_root else (root for root in paths.roots() if within(folder, root))
        if root := max(roots, key=len, default=None):
            with suppress(EOFError, ConnectionError):  # the indexer has ended
                self._channel.send((root, paths.tree, folder, changed_since))
                found: Notable | None = self._channel.receive()
                if found is not None:
                    return found
        return scan(folder, paths.tree, changed_since)


@dataclass
class _Slot:
    index: TreeIndex | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def follow(self, changes: "select.poll") -> None:
        """Read the index's changes, and register to hear of more."""
        if self.index is not None and (fd := self.index.fileno()) is not None:
            try:
                self.index.read_changes()
            except OSError:
                self.clear()
            else:
                changes.register(fd, select.POLLIN)

    def clear(self) -> None:
        if self.index is not None:
            self.index.close()
            self.index = None


class Indexer:
    """Serves each worker on a thread of its own. Queries wait only for others of the same tree."""

    def __init__(self) -> None:
        self._slots: dict[tuple[str, TreeLabels], _Slot] = {}
        """The least recently used first."""
        self._lock = threading.Lock()

    def serve(self, control: socket.socket) -> None:
        """Take each worker's connection from the control socket, until that closes."""
        sys.setswitchinterval(_SWITCH_INTERVAL)
        threading.Thread(target=self._follow_changes, daemon=True).start()
        while (message := socket.recv_fds(control, 1, 1))[0]:
            for fd in message[1]:
                channel = WorkerChannel(socket.socket(fileno=fd))
                threading.Thread(target=self._answer, args=(channel,), daemon=True).start()

    def _follow_changes(self) -> None:
        while True:
            with self._lock:
                slots = list(self._slots.values())
            changes = select.poll()
            for slot in slots:
                if slot.lock.acquire(blocking=False):
                    try:
                        slot.follow(changes)
                    finally:
                        slot.lock.release()
            changes.poll(_LOOK_AGAIN_MS)
            time.sleep(_BETWEEN_READS)

    def _answer(self, channel: WorkerChannel) -> None:
        with closing(channel), suppress(EOFError, ConnectionError):
            while True:
                channel.send(self._query(*channel.receive()))

    def _query(self, root: str, labels: TreeLabels, folder: str, since: float | None) -> Notable | None:
        slot = self._slot(root, labels)
        with slot.lock:
            slot.index = slot.index or TreeIndex(root, labels, Watches())
            try:
                return slot.index.query(folder, since)
            except BaseException:
                slot.clear()  # it may have read events that it did not apply
                raise

    def _slot(self, root: str, labels: TreeLabels) -> _Slot:
        with self._lock:
            if (slot := self._slots.pop((root, labels), None)) is None:
                slot = _Slot()
                self._make_room()
            self._slots[root, labels] = slot
        return slot

    def _make_room(self) -> None:
        for key, slot in tuple(self._slots.items()):
            is_unwanted = len(self._slots) >= _MOST_INDEXES or not os.path.isdir(key[0])
            if is_unwanted and slot.lock.acquire(blocking=False):
                self._slots.pop(key).clear()
                slot.lock.release()
