"""Hearing that files have grown: through one inotify descriptor where possible, else by a timer."""

import asyncio
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tower.process.inotify import CREATE, IGNORED, MODIFY, MOVED_TO, OVERFLOW, Inotify

_GROWTH = MODIFY | MOVED_TO | CREATE


@dataclass(eq=False)
class _Watch:
    path: Path
    name: bytes
    callback: Callable[[], None]
    handle: int | None = None
    """Its folder's number with inotify; `None` while it is polled."""
    seen: tuple[int, int] | None = None
    active: bool = True


class Watcher:
    """Calls back on the running loop. Many writes may make one call, and a call may find nothing new."""

    def __init__(self, *, interval: float = 0.05, portable: bool = False) -> None:
        self._interval = interval
        self._portable = portable or sys.platform != "linux"
        self._inotify: Inotify | None = None
        self._watches: dict[int | None, list[_Watch]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._loop: asyncio.AbstractEventLoop

    def watch(self, path: Path, callback: Callable[[], None]) -> Callable[[], None]:
        """Call back when the file is created or grows, and soon if it has content. Returns the undoing."""
        self._loop = asyncio.get_running_loop()
        watch = _Watch(path, os.fsencode(path.name), callback)
        inotify = self._open_inotify()
        self._file(watch, inotify.add(path.parent, _GROWTH) if inotify else None)
        watch.seen = _look(path)
        if watch.seen and watch.seen[0]:
            self._notify(watch)
        return lambda: self._unwatch(watch)

    def close(self) -> None:
        for watch in self._all():
            self._unwatch(watch)
        if self._inotify:
            self._loop.remove_reader(self._inotify.fd)
            self._inotify.close()
            self._inotify = None

    def _open_inotify(self) -> Inotify | None:
        if not self._inotify and not self._portable and (inotify := Inotify.open()):
            self._inotify = inotify
            self._loop.add_reader(inotify.fd, self._hear, inotify)
        return self._inotify

    def _all(self) -> list[_Watch]:
        return [watch for watches in self._watches.values() for watch in watches]

    def _file(self, watch: _Watch, handle: int | None) -> None:
        watch.handle = handle
        self._watches.setdefault(handle, []).append(watch)
        if handle is None and self._timer is None:
            self._timer = self._loop.call_later(self._interval, self._poll)

    def _unwatch(self, watch: _Watch) -> None:
        if not watch.active:
            return
        watch.active = False
        self._watches[watch.handle].remove(watch)
        if self._watches[watch.handle]:
            return
        del self._watches[watch.handle]
        if watch.handle is not None and self._inotify:
            self._inotify.remove(watch.handle)
        elif self._timer:
            self._timer.cancel()
            self._timer = None

    def _hear(self, inotify: Inotify) -> None:
        changed: list[_Watch] = []
        for handle, mask, name in dict.fromkeys(inotify.pending()):
            if mask & OVERFLOW:
                changed += self._all()
            elif mask & IGNORED:  # the folder has gone, and may come back
                for watch in self._watches.pop(handle, []):
                    self._file(watch, None)
            else:
                changed += (watch for watch in self._watches.get(handle, []) if watch.name == name)
        for watch in dict.fromkeys(changed):
            self._notify(watch)

    def _poll(self) -> None:
        self._timer = self._loop.call_later(self._interval, self._poll)
        for watch in self._watches[None]:
            if (now := _look(watch.path)) != watch.seen:
                watch.seen = now
                self._notify(watch)

    def _notify(self, watch: _Watch) -> None:
        """Each in its own turn of the loop, so that one that raises costs no other its call."""
        self._loop.call_soon(lambda: watch.callback() if watch.active else None)


def _look(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
