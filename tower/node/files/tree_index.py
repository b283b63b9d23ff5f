"""An index of the few entries in a tree that matter to labels, so that a search need not walk the tree.

Each folder is watched with inotify, and the events are read at the start of each query. So the answer
covers every change made before the query, and costs only as much as those changes. (`watchfiles`
delivers events some time later, which is no use here.) A folder that cannot be watched has its own
change time compared at each query instead.
"""

import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tower.factory.model import Label
from tower.node.files import disk
from tower.node.files.interface import CLOCK_SLACK
from tower.node.files.run_paths import TreeLabels
from tower.node.files.watches import FolderChange, Watches
from tower.rules.files.paths import within

DEPENDENCIES = frozenset({".git", ".venv", "venv", "node_modules", "__pycache__", "target", ".tox"})
"""Folders that are not indexed. They are vast, and the keys in them are libraries' samples."""
_COARSEST_CLOCK = 2.0
"""Seconds within which two changes to a folder may leave it with the same change time."""


@dataclass
class Notable:
    """Real paths, apart from the last part of each link."""

    files: list[str] = field(default_factory=list)
    """Those that are private, or have a higher label than is usual in their folder."""
    folders: list[str] = field(default_factory=list)
    """Likewise. What is in them is not indexed."""
    links: list[str] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """The folders that hold a file which has changed since the time that was asked for."""

    def add(self, other: "Notable") -> None:
        for name, paths in vars(other).items():
            getattr(self, name).extend(paths)


@dataclass(slots=True)
class _Listing:
    subfolders: tuple[str, ...]
    version: tuple[int, int] | None
    """`None` if the folder was so new that another change might not show."""
    quiet_since: float
    """No file in it has changed after this time."""
    is_exact: bool = False
    """`quiet_since` is a file's own change time, and not only when a change was reported."""

    def touch(self) -> None:
        self.quiet_since, self.is_exact = time.time(), False


class TreeIndex:
    def __init__(self, root: str, labels: TreeLabels, watches: Watches) -> None:
        self._root = root
        self._labels = labels
        self._watches = watches
        self._identity: tuple[int, int] | None = None
        self._listings: dict[str, _Listing] = {}
        self._notable: dict[str, Notable] = {}
        self._unwatched: set[str] = set()
        self._stale: set[str] = set()

    def query(self, folder: str, changed_since: float | None) -> Notable | None:
        """What is notable under a folder. `None` if that folder is not indexed."""
        self._refresh()
        if folder not in self._listings:
            return None
        found = Notable()
        for path, notable in self._notable.items():
            if within(path, folder):
                found.add(notable)
        if changed_since is not None:
            found.changed += self._changed(folder, changed_since - CLOCK_SLACK)
        return found

    def read_changes(self) -> None:
        """Take in the events so far. Doing this between queries keeps the kernel's queue from overflowing."""
        for change, path in self._watches.changes():
            if change is FolderChange.UNKNOWN:
                self._compare(self._listings)
            elif change is FolderChange.FOLDER:
                self._forget(path)
                self._stale.add(os.path.dirname(path))
            elif change is FolderChange.NAMES:
                self._stale.add(path)
            elif listing := self._listings.get(path):
                listing.touch()

    def fileno(self) -> int | None:
        """A descriptor that is readable while there are changes to read."""
        return self._watches.fileno()

    def close(self) -> None:
        self._watches.close()

    def _refresh(self) -> None:
        self.read_changes()
        self._compare(self._unwatched)
        stale, self._stale = self._stale, set()
        root = disk.status(self._root)
        identity = (root.st_dev, root.st_ino) if root else None
        if identity != self._identity:
            self._identity = identity
            self._forget(self._root)
        new = [] if self._root in self._listings else [self._root]
        # Parents come first, since listing one may show that a folder under it has gone.
        for path in sorted(stale):
            if path in self._listings:
                new += self._list(path)
        while new:
            new += self._list(new.pop())

    def _compare(self, folders: Iterable[str]) -> None:
        """Find the changes in folders that have no events to go by."""
        for path in folders:
            listing = self._listings[path]
            listing.touch()
            if listing.version is None or listing.version != _version(disk.status(path)):
                self._stale.add(path)

    def _list(self, folder: str) -> list[str]:
        """Index one folder. Returns its subfolders that have yet to be indexed."""
        status = disk.status(folder)
        # The watch comes first, so that a change during the listing is reported.
        if status and self._watches.add(folder, status.st_dev):
            self._unwatched.discard(folder)
        else:
            self._unwatched.add(folder)
        notable, subfolders = self._sort_entries(folder)
        if earlier := self._listings.get(folder):
            for gone in set(earlier.subfolders).difference(subfolders):
                self._forget(gone)
        is_new = status is None or status.st_ctime > time.time() - _COARSEST_CLOCK
        self._listings[folder] = _Listing(
            tuple(subfolders), None if is_new else _version(status), time.time()
        )
        if any(vars(notable).values()):
            self._notable[folder] = notable
        else:
            self._notable.pop(folder, None)
        return [path for path in subfolders if path not in self._listings]

    def _sort_entries(self, folder: str) -> tuple[Notable, list[str]]:
        labels, notable, subfolders, names = self._labels, Notable(), [], []
        usual = labels.usual_in(folder)

        def stands_out(label: Label) -> bool:
            return label is Label.PRIVATE or label.exceeds(usual)

        for entry in disk.entries(folder):
            if entry.is_symlink():
                notable.links.append(entry.path)
            elif not entry.is_dir():
                names.append(entry.name)
            elif stands_out(labels.usual_in(entry.path)):
                notable.folders.append(entry.path)
            elif entry.name in DEPENDENCIES:
                notable.dependencies.append(entry.path)
            else:
                subfolders.append(entry.path)
        candidates = names if usual is Label.PRIVATE else labels.unusual_in(folder, names)
        paths = (os.path.join(folder, name) for name in candidates)
        notable.files += (path for path in paths if stands_out(labels.of(path)))
        return notable, subfolders

    def _forget(self, folder: str) -> None:
        waiting = [folder]
        while waiting:
            if listing := self._listings.pop(path := waiting.pop(), None):
                self._notable.pop(path, None)
                self._unwatched.discard(path)
                self._watches.remove(path)
                waiting += listing.subfolders

    def _changed(self, folder: str, since: float) -> Iterator[str]:
        for path, listing in self._listings.items():
            if listing.quiet_since >= since and within(path, folder):
                if not listing.is_exact:
                    files = (entry for entry in disk.entries(path) if not entry.is_dir(follow_symlinks=False))
                    times = (disk.changed_at(entry.path) or 0.0 for entry in files)
                    listing.quiet_since, listing.is_exact = max(times, default=0.0), True
                if listing.quiet_since >= since:
                    yield path


def scan(folder: str, labels: TreeLabels, changed_since: float | None) -> Notable:
    """The same answer as an index gives, from one walk."""
    return TreeIndex(folder, labels, Watches(enabled=False)).query(folder, changed_since) or Notable()


def _version(status: os.stat_result | None) -> tuple[int, int] | None:
    return (status.st_ino, status.st_ctime_ns) if status else None
