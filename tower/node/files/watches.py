"""Reports which folders of a tree have changed, through inotify."""

import os
import sys
import threading
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import ClassVar
from weakref import WeakSet

from tower.process import inotify

_NAMES = inotify.CREATE | inotify.DELETE | inotify.MOVED_FROM | inotify.MOVED_TO
_CONTENTS = inotify.MODIFY | inotify.CLOSE_WRITE | inotify.ATTRIB
NETWORK_FILE_SYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "9p",
    "fuse.sshfs",
    "virtiofs",
    "vboxsf",
    "ceph",
    "lustre",
    "drvfs",
)
"""Prefixes of the types of file system that another machine serves."""
_SHARED_FILE_SYSTEMS = (*NETWORK_FILE_SYSTEMS, "fuse")
"""Another machine can change these, and inotify would not say."""


class FolderChange(Enum):
    CONTENTS = auto()
    """A file in the folder was written."""
    NAMES = auto()
    """A file in the folder was made, removed or renamed."""
    FOLDER = auto()
    """The folder itself was made, removed or renamed, or its permissions changed."""
    UNKNOWN = auto()
    """Events were lost, so any folder may have changed."""


class Watches:
    _all: ClassVar[WeakSet["Watches"]] = WeakSet()
    """Those of this process, which share one limit."""
    _lock = threading.Lock()

    def __init__(self, *, enabled: bool = True) -> None:
        self._inotify = inotify.Inotify.open() if enabled and sys.platform == "linux" else None
        self._folders: dict[int, str] = {}
        self._handles: dict[str, int] = {}
        with self._lock:
            self._all.add(self)

    def add(self, folder: str, device: int) -> bool:
        """Watch a folder, or the one that has replaced it. False if it cannot be watched."""
        handle = None
        if self._inotify and device not in self._shared_devices and self._has_room():
            handle = self._inotify.add(folder, _NAMES | _CONTENTS)
        if handle is not None and handle == self._handles.get(folder):
            return True
        self.remove(folder)
        # A folder that is reached by two paths has one handle, which serves the first.
        if handle is None or handle in self._folders:
            return False
        self._folders[handle], self._handles[folder] = folder, handle
        return True

    def remove(self, folder: str) -> None:
        if self._inotify and (handle := self._handles.pop(folder, None)) is not None:
            del self._folders[handle]
            self._inotify.remove(handle)

    def changes(self) -> Iterator[tuple[FolderChange, str]]:
        """Every change so far, each with its folder. The caller may remove watches meanwhile."""
        for handle, mask, name in dict.fromkeys(self._inotify.pending() if self._inotify else ()):
            if mask & inotify.OVERFLOW:
                yield FolderChange.UNKNOWN, ""
            elif (folder := self._folders.get(handle)) is None:
                continue
            elif mask & (inotify.IS_FOLDER | inotify.IGNORED):
                yield FolderChange.FOLDER, os.path.join(folder, os.fsdecode(name)) if name else folder
            else:
                yield FolderChange.NAMES if mask & _NAMES else FolderChange.CONTENTS, folder

    def fileno(self) -> int | None:
        return self._inotify.fd if self._inotify else None

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
        self._handles.clear()

    def _has_room(self) -> bool:
        with self._lock:
            return sum(len(each._handles) for each in self._all) < self._most

    @cached_property
    def _most(self) -> int:
        """A quarter of the user's allowance, which editors and build tools need too."""
        return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 4

    @cached_property
    def _shared_devices(self) -> set[int]:
        mounts = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
        shared = (line for line in mounts if line.partition(" - ")[2].startswith(_SHARED_FILE_SYSTEMS))
        return {os.makedev(*map(int, line.split()[2].split(":"))) for line in shared}
