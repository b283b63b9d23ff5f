"""Files that carry their writer's label, so that data cannot be laundered through the disk."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.node.files import disk as files
from tower.rules.records import LabelledFile
from tower.rules.taint import Taint, highest, within

_UNSURVEYED = (".git", "__pycache__")
_EDIT_TAKES = 3.0
"""Seconds after an edit is allowed in which a change to the file is put down to it."""
_REMEMBERED_EDITS = 10_000


class FileLabels:
    def __init__(self, context: Context, live_runs: LiveRuns) -> None:
        self._context = context
        self._store = context.store
        self._live_runs = live_runs
        self._edited_at: dict[str, float] = {}
        self._by_itinerary: dict[str, list[str]] | None = None
        context.store.files.listeners.append(self._files_changed)

    def left_by(self, itinerary: str) -> list[str]:
        if self._by_itinerary is None:
            self._by_itinerary = {}
            for file in self._store.files.live.values():
                self._by_itinerary.setdefault(file.itinerary, []).append(file.id)
        return self._by_itinerary.get(itinerary, [])

    def taint_of(self, path: str) -> Taint:
        """What the file has from its writers, which is public if they have given it nothing."""
        file = self._store.files.live.get(path)
        written = [file.taint] if file and self._still_holds(file) else []
        suspects = (run for run in self._live_runs if self._shell_may_have_changed(run, path))
        return highest([*written, *(_written(run, run.record.taint, path) for run in suspects)])

    def wrote(self, run: LiveRun, taint: Taint, paths: Iterable[str]) -> None:
        """Label what the run is about to change. Part of its caller's transaction."""
        for path in paths:
            earlier = self._store.files.live.get(path)
            if taint.label > run.paths.label(path) and not files.is_device(path):
                labelled = self._labelled(run, taint, path, digest=None)
                # A file that had a label keeps it, even if this edit comes to nothing.
                self._put(
                    replace(labelled, at=0.0) if earlier and earlier.run != run.id else labelled, earlier
                )
            elif earlier is not None:
                self._store.files.put(replace(earlier, run=run.id, at=0.0, digest=None))

    def carry(self, run: LiveRun, taints: Mapping[str, Taint]) -> None:
        """Label files that are about to be renamed with their folder, which leaves no mark on them."""
        for path, taint in taints.items():
            if taint.label > run.paths.label(path):
                labelled = replace(self._labelled(run, taint, path, digest=None), at=0.0)
                self._put(labelled, self._store.files.live.get(path))

    def suspect_a_script(self, run: LiveRun) -> None:
        """A sandboxed script need not ask before it writes, so it is watched from when its label is raised."""
        record = run.record
        is_raised = record.taint.label > self._context.factory.taint.workspace
        if is_raised and record.sandboxed and record.cli is None and record.raised_shell_since is None:
            now = time.time()
            self._live_runs.update(run, shell_since=record.shell_since or now, raised_shell_since=now)

    def might_be_labelled(self) -> Callable[[str], bool]:
        """A quick test of a path, which another thread may use."""
        labelled = self._store.files.live
        raised = [since for run in tuple(self._live_runs) if (since := run.record.raised_shell_since)]
        return lambda path: path in labelled or (bool(raised) and files.changed_since(path, min(raised)))

    def note_edit(self, path: str) -> None:
        """So that the change is not blamed on the shell of a private run that flies at the same time."""
        self._edited_at.pop(path, None)
        self._edited_at[path] = time.time()
        if len(self._edited_at) > _REMEMBERED_EDITS:
            del self._edited_at[next(iter(self._edited_at))]

    def needs_survey(self, run: LiveRun) -> bool:
        record, labelled = run.record, self._store.files.live.values()
        return record.raised_shell_since is not None or any(
            record.shell_since is not None or file.run == run.id for file in labelled
        )

    async def survey(self, run: LiveRun) -> Callable[[], None]:
        """Find what a run that has ended left behind. Returns the step that records it."""
        known = dict(self._store.files.live)
        digests = await asyncio.to_thread(self._look, run, known, self._roots(run))

        def record() -> None:
            with self._store.transaction():
                for path, digest in digests.items():
                    self._settle(run, path, digest, known.get(path))

        return record

    def clear(self, paths: Sequence[str]) -> list[str]:
        """Take the label off files, or off all under a folder, for the operator."""
        cleared = [file for file in self._store.files.live if any(within(file, path) for path in paths)]
        with self._store.transaction():
            for path in cleared:
                self._remove(path, by="operator")
        return cleared

    def review(self) -> None:
        """Drop the labels of files that have been changed or deleted outside Tower."""
        for file in tuple(self._store.files.live.values()):
            self._still_holds(file)

    def _look(self, run: LiveRun, known: dict[str, LabelledFile], roots: list[str]) -> dict[str, str | None]:
        """Each file that the run may have changed, with its digest; `None` for one that needs no label."""
        found: dict[str, str | None] = {}
        for path, file in known.items():
            if file.run == run.id and file.digest is None:
                found[path] = files.digest(path) if files.changed_since(path, file.at) else None
            elif file.digest and (since := run.record.shell_since) and files.changed_since(path, since):
                found[path] = files.digest(path)
        for folder in roots:
            with suppress(files.TooMany):
                for entry in files.walk(folder, lambda inner: inner.name in _UNSURVEYED):
                    if not entry.is_symlink() and self._changed_by_shell(run, entry.path):
                        found[entry.path] = files.digest(entry.path)
        return found

    def _settle(self, run: LiveRun, path: str, digest: str | None, known: LabelledFile | None) -> None:
        current = self._store.files.live.get(path)
        if current != known:
            return  # The operator has cleared it, or another run is writing it.
        if digest is None:
            if current is not None:
                self._remove(path, by=None)
        elif self._changed_by_shell(run, path) and (
            not current or current.taint.label < run.record.taint.label
        ):
            self._put(self._labelled(run, run.record.taint, path, digest=digest), current)
        elif current is not None and (current.digest is not None or current.run == run.id):
            self._store.files.put(replace(current, digest=digest, at=time.time()))

    def _roots(self, run: LiveRun) -> list[str]:
        """Where its shell is taken to write: its workspace, and other folders that its commands named."""
        if run.record.raised_shell_since is None:
            return []
        named = (
            file.id for file in self._store.files.live.values() if file.run == run.id and not file.digest
        )
        outside = (path for path in named if not within(path, run.paths.workspace))
        return [run.paths.workspace, *filter(os.path.isdir, outside)]

    def _shell_may_have_changed(self, run: LiveRun, path: str) -> bool:
        return self._changed_by_shell(run, path) and any(within(path, root) for root in self._roots(run))

    def _changed_by_shell(self, run: LiveRun, path: str) -> bool:
        since = run.record.raised_shell_since
        if since is None or not files.changed_since(path, since) or not os.path.isfile(path):
            return False
        edited_at = self._edited_at.get(path)
        by_an_edit = edited_at is not None and not files.changed_since(path, edited_at + _EDIT_TAKES)
        unsurveyed = any(f"/{name}/" in path for name in _UNSURVEYED)
        return not by_an_edit and not unsurveyed and run.record.taint.label > run.paths.label(path)

    def _still_holds(self, file: LabelledFile) -> bool:
        if file.digest is None or files.digest(file.id) == file.digest:
            return True
        shells = (run.record.shell_since for run in self._live_runs)
        if any(since is not None and files.changed_since(file.id, since) for since in shells):
            return True
        # A worktree that has gone leaves its files on a branch, from which later work may start.
        if within(file.id, self._context.home.worktrees) and not os.path.lexists(file.id):
            return True
        self._context.attempt(lambda: self._remove(file.id, by="outside"))
        return False

    def _labelled(self, run: LiveRun, taint: Taint, path: str, *, digest: str | None) -> LabelledFile:
        record = run.record
        taint = _written(run, taint, path)
        return LabelledFile(path, taint, record.agent, record.id, record.itinerary, time.time(), digest)

    def _put(self, file: LabelledFile, earlier: LabelledFile | None) -> None:
        if earlier is not None and earlier.taint.label >= file.taint.label:
            file = replace(file, taint=earlier.taint, at=min(file.at, earlier.at))
        else:
            self._store.events.add("label.set", path=file.id, taint=file.taint.label, run=file.run)
        self._store.files.put(file)
        self._store.after_commit(lambda: self._context.signals.changed("itineraries", file.itinerary))

    def _remove(self, path: str, *, by: str | None) -> None:
        with self._store.transaction():
            itinerary = self._store.files.live[path].itinerary
            self._store.files.delete(path)
            self._store.events.add("label.cleared", path=path, by=by or "unchanged")
            self._store.after_commit(lambda: self._context.signals.changed("itineraries", itinerary))

    def _files_changed(self, _path: str) -> None:
        self._by_itinerary = None


def _written(run: LiveRun, taint: Taint, path: str) -> Taint:
    return taint.then(f"{run.agent.name} wrote {run.paths.name(path)}", file=path)
