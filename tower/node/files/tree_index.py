"""An index of the few entries in a tree that matter to labels, so that a search need not walk the tree.

Each folder is watched with inotify, and the events are read at the start of each query. So the answer
covers every change made before the query, and costs only as much as those changes. (`watchfiles`
delivers events some time later, which is no use here.) A folder that cannot be watched has its own
change time compared at each query instead.
"""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from tower.factory.model import Label
from tower.node.files import disk
from tower.node.files.interface import CLOCK_SLACK
from tower.node.files.run_paths import TreeLabels
from tower.node.files.watches import Change, Watches
from tower.rules.taint import within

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
    newest: float | None = None
    """The latest change time of its files, if that is known."""


class TreeIndex:
    def __init__(self, root: str, labels: TreeLabels, watches: Watches) -> None:
        self._root = root
        self._labels = labels
        self._watches = watches
        self._identity: tuple[int, int] | None = None
        self._listings: dict[str, _Listing] = {}
        self._notable: dict[str, Notable] = {}
        self._unwatched: set[str] = set()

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

    def close(self) -> None:
        self._watches.close()

    def _refresh(self) -> None:
        stale = self._apply_changes()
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

    def _apply_changes(self) -> set[str]:
        """Forget what the changes outdate. Returns the folders to list again."""
        stale: set[str] = set()
        to_compare = set(self._unwatched)
        for change, path in self._watches.changes():
            if change is Change.UNKNOWN:
                to_compare.update(self._listings)
            elif change is Change.FOLDER:
                self._forget(path)
                stale.add(os.path.dirname(path))
            elif change is Change.NAMES:
                stale.add(path)
            elif listing := self._listings.get(path):
                listing.newest = None
        for path in to_compare & self._listings.keys():
            listing = self._listings[path]
            listing.newest = None
            if listing.version is None or listing.version != _version(disk.status(path)):
                stale.add(path)
        return stale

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
        self._listings[folder] = _Listing(tuple(subfolders), None if is_new else _version(status))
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
            if within(path, folder):
                if listing.newest is None:
                    files = (entry for entry in disk.entries(path) if not entry.is_dir(follow_symlinks=False))
                    listing.newest = max((disk.changed_at(entry.path) or 0.0 for entry in files), default=0.0)
                if listing.newest >= since:
                    yield path


def scan(folder: str, labels: TreeLabels, changed_since: float | None) -> Notable:
    """The same answer as an index gives, from one walk."""
    return TreeIndex(folder, labels, Watches(enabled=False)).query(folder, changed_since) or Notable()


def _version(status: os.stat_result | None) -> tuple[int, int] | None:
    return (status.st_ino, status.st_ctime_ns) if status else None
