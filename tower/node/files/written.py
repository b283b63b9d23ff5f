"""A worker's copy of the engine's record of writes, and the label that a file has from its writers."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tower.node.files import disk
from tower.node.files.interface import FOLDER, FileName, Outdated, RunScope, ShellUse, WrittenLabel
from tower.node.files.run_paths import RunPaths
from tower.rules.files.paths import ancestors, within
from tower.rules.taint import BLANK, Taint

UNSURVEYED = (".git", "__pycache__")
_EDIT_TAKES = 3.0
"""Seconds after an edit is allowed in which a change to the file counts as that edit."""


@dataclass(frozen=True)
class RaisedShell:
    """A live run whose shell may have written data above the workspace's label, or untrusted text."""

    paths: RunPaths
    taint: Taint
    since: float
    roots: tuple[str, ...]
    """Where it is taken to write: its workspace, and other folders that its commands named."""


class WriteRecord:
    """By real path. `update` takes the keys that `LocalFiles.update_labels` makes."""

    def __init__(self, worktrees: str, paths_of: Callable[[RunScope], RunPaths]) -> None:
        self.labels: dict[str, WrittenLabel] = {}
        self.edits: dict[str, float] = {}
        self.shells: dict[str, ShellUse] = {}
        self.worktrees = worktrees
        self.marked: set[str] = set()
        self._paths_of = paths_of
        # Requests use these, so that their cost does not grow with the labels of other work.
        self._by_workspace: dict[str, dict[str, None]] = {}
        self._unsettled: dict[str, dict[str, None]] = {}
        """By run, the paths that it may still be writing."""

    def update(self, changes: Mapping[tuple[str, Hashable], Any]) -> None:
        for (table, name), value in changes.items():
            key = name.under(self.worktrees) if isinstance(name, FileName) else name
            if table == "labels" and isinstance(name, FileName):
                self._index(name, value)
            if value is None:
                getattr(self, table).pop(key, None)
            else:
                getattr(self, table)[key] = value

    def raised_shells(self) -> Iterator[RaisedShell]:
        for run, shell in self.shells.items():
            for taint, since in shell.windows:
                paths, named = self._paths_of(shell.scope), self._unsettled.get(run, ())
                outside = (
                    path for path in named if not within(path, paths.workspace) and os.path.isdir(path)
                )
                yield RaisedShell(paths, taint, since, (paths.workspace, *outside))

    def labelled_under(self, folder: str) -> Iterator[tuple[str, WrittenLabel]]:
        paths: Iterable[str] = self.labels
        if not within(self.worktrees, folder):
            paths = self._by_workspace.get(FileName.of(folder, self.worktrees).workspace, ())
        return ((path, self.labels[path]) for path in paths if within(path, folder))

    def _index(self, name: FileName, label: WrittenLabel | None) -> None:
        path = name.under(self.worktrees)
        if earlier := self.labels.get(path):
            self.marked.discard(path)
            _discard(self._by_workspace, name.workspace, path)
            _discard(self._unsettled, earlier.run, path)
        if label:
            self._by_workspace.setdefault(name.workspace, {})[path] = None
            if label.digest is None:
                self._unsettled.setdefault(label.run, {})[path] = None
            if label.taint.untrusted:
                self.marked.add(path)


def _discard(index: dict[str, dict[str, None]], key: str, path: str) -> None:
    index.get(key, {}).pop(path, None)
    if not index.get(key):
        index.pop(key, None)


class Writers:
    """Answers the questions of one request, and collects the outdated labels that it meets."""

    def __init__(self, record: WriteRecord) -> None:
        self.record = record
        self.raised = list(record.raised_shells())
        self.outdated: dict[str, Outdated] = {}

    def may_mark(self) -> bool:
        """Whether any file at all may hold untrusted text."""
        return bool(self.record.marked) or any(shell.taint.untrusted for shell in self.raised)

    def raised_since(self, folder: str) -> float | None:
        """From when a change under a folder may have been made by a raised shell."""
        near = (
            shell.since
            for shell in self.raised
            if any(within(folder, root) or within(root, folder) for root in shell.roots)
        )
        return min(near, default=None)

    def taint_of(self, path: str) -> Taint:
        """Return the label that a file has from its writers, which is blank if they gave it none."""
        own = self.record.labels.get(path)
        written = [own.taint] if own and self.still_holds(path, own) else []
        written += (
            label.taint for _, label in self.folders_above(path) if disk.changed_since(path, label.at)
        )
        for shell in self.raised:
            if any(within(path, root) for root in shell.roots) and self.changed_by(shell, path):
                written.append(shell.taint.written(shell.paths.scope.agent, shell.paths.name(path), path))
        return BLANK.join(*written)

    def folders_above(self, path: str) -> Iterator[tuple[str, WrittenLabel]]:
        """The labelled folders that hold a path."""
        labels = self.record.labels
        for folder in ancestors(path) if labels else ():
            if (label := labels.get(folder)) and label.digest == FOLDER:
                yield folder, label

    def changed_by(self, shell: RaisedShell, path: str) -> bool:
        """Whether a change to a file is attributed to the shell, and would raise the file's label."""
        if not disk.changed_since(path, shell.since) or not os.path.isfile(path):
            return False
        edited_at = self.record.edits.get(path)
        by_an_edit = edited_at is not None and not disk.changed_since(path, edited_at + _EDIT_TAKES)
        is_unsurveyed = any(f"/{name}/" in path for name in UNSURVEYED)
        return not (by_an_edit or is_unsurveyed or shell.taint.beyond(shell.paths.label(path)).is_blank)

    def still_holds(self, path: str, label: WrittenLabel) -> bool:
        if label.digest is None or label.digest == (FOLDER if os.path.isdir(path) else disk.digest(path)):
            return True
        if any(disk.changed_since(path, shell.since) for shell in self.record.shells.values()):
            return True
        self.outdated[path] = Outdated(FileName.of(path, self.record.worktrees), label, disk.changed_at(path))
        return False
