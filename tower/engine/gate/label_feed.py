"""Keeps each node's copy of the record of writes up to date: file labels, recent edits and live shells."""

import asyncio
import time
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from tower.engine.core.context import Context
from tower.engine.core.run_scope import scope_of
from tower.node.files.interface import FileName, LabelChanges, ShellUse, WrittenLabel
from tower.rules.records import LabelledFile
from tower.rules.shell_windows import windows

_AT_A_TIME = 500
_REMEMBERED_EDITS = 10_000
"""An edit that is forgotten may be attributed to a private run's shell, which labels too much and never too little."""

_K = TypeVar("_K")


class LabelFeed:
    """A node is told what has changed only when it is about to be asked, so none waits for another."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._feeds: dict[str | None, _NodeFeed] = {}

    def node_of(self, file: FileName) -> str | None:
        """Return the one node whose disk says whether a file's label still holds."""
        return self._context.nodes.name_of(file.workspace) if file.workspace else file.node

    def note_edit(self, file: FileName) -> None:
        """Record an edit, so that it is not attributed to the shell of a private run that works at the same time."""
        self._feed(self.node_of(file)).note_edit(file)

    async def flush(self, node: str | None) -> None:
        """Send a node all changes. Call this before any request that depends on them."""
        await self._feed(node).flush()

    def _feed(self, node: str | None) -> "_NodeFeed":
        if node not in self._feeds:
            self._feeds[node] = _NodeFeed(self._context, node)
        return self._feeds[node]


class _NodeFeed:
    """It sends the labels of every worktree and checkout, since work moves, but only its own node's shells."""

    def __init__(self, context: Context, node: str | None) -> None:
        self._context = context
        self._node = node
        self._store = store = context.store
        self._edited_at: dict[FileName, float] = {}
        self._shells: dict[str, ShellUse] = {}
        self._changed_files = dict.fromkeys(store.files.live)
        self._changed_runs = dict.fromkeys(store.runs.live)
        self._changed_edits: dict[FileName, None] = {}
        self._sending = asyncio.Lock()
        store.files.listeners.append(self._changed_files.setdefault)
        store.runs.listeners.append(self._run_changed)
        context.signals.factory_changed.connect(
            lambda: self._changed_runs.update(dict.fromkeys(self._shells))
        )

    def note_edit(self, file: FileName) -> None:
        self._edited_at.pop(file, None)
        self._edited_at[file] = time.time()
        self._changed_edits[file] = None
        if len(self._edited_at) > _REMEMBERED_EDITS:
            [forgotten] = _take(self._edited_at, 1)
            self._changed_edits[forgotten] = None

    async def flush(self) -> None:
        async with self._sending:
            while self._changed_files or self._changed_runs or self._edits_are_due():
                changes = self._next_changes()
                await self._context.nodes.named(self._node).files.update_labels(changes)
                if self._changed_files or self._changed_edits:
                    await asyncio.sleep(0)

    def _edits_are_due(self) -> bool:
        """Edits matter only while some shell is raised, so they are otherwise sent in batches."""
        waiting = len(self._changed_edits)
        is_raised = (shell.windows for shell in self._shells.values())
        return waiting >= _AT_A_TIME or (waiting > 0 and any(is_raised))

    def _next_changes(self) -> LabelChanges:
        worktrees, files = self._context.home.worktrees, self._store.files.live
        labels = {
            file: written_label(files[path]) if path in files else None
            for path in _take(self._changed_files, _AT_A_TIME)
            if (file := FileName.of(path, worktrees)).node in (None, self._node)
        }
        edits = {file: self._edited_at.get(file) for file in _take(self._changed_edits, _AT_A_TIME)}
        # A shell that has ended stays until the node has the labels that replace it.
        runs = () if self._changed_files else _take(self._changed_runs)
        return LabelChanges(labels, edits, self._changed_shells(runs))

    def _changed_shells(self, runs: Iterable[str]) -> dict[str, ShellUse | None]:
        changed: dict[str, ShellUse | None] = {}
        for key in runs:
            run, earlier = self._store.runs.live.get(key), self._shells.pop(key, None)
            if run is not None and run.shell_since is not None and run.node == self._node:
                scope = scope_of(self._context, run)
                self._shells[key] = ShellUse(scope, run.shell_since, windows(run))
            if self._shells.get(key) != earlier:
                changed[key] = self._shells.get(key)
        return changed

    def _run_changed(self, key: str) -> None:
        run = self._store.runs.live.get(key)
        if key in self._shells or (run and run.shell_since is not None and run.node == self._node):
            self._changed_runs[key] = None


def written_label(file: LabelledFile) -> WrittenLabel:
    return WrittenLabel(file.taint, file.run, file.at, file.digest)


def _take(source: dict[_K, float] | dict[_K, None], most: int | None = None) -> list[_K]:
    """Remove the oldest keys, and return them."""
    keys = list(islice(source, most))
    for key in keys:
        del source[key]
    return keys
