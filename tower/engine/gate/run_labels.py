"""Raising a run's label, always before the data is delivered."""

import asyncio
import os
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache, partial

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.gate.file_labels import FileLabels
from tower.factory.model import Label
from tower.node.files import disk as files
from tower.rules.taint import Taint, highest, mentions, relative, shows_in, within
from tower.text import one_line

Shown = Callable[[str, str], bool]
"""Given a file's real path and its name within the folder searched, whether the search gives any of it."""

DEPENDENCIES = frozenset({".git", ".venv", "venv", "node_modules", "__pycache__", "target", ".tox"})
"""Walked only when a result names them: they are vast, and the keys in them are libraries' samples."""
_PLAIN_TEXT = re.compile(r"[\w =:/@,'\"-]+")


class RunLabels:
    def __init__(self, context: Context, live_runs: LiveRuns, file_labels: FileLabels) -> None:
        self._context = context
        self._live_runs = live_runs
        self._file_labels = file_labels

    def of_file(self, run: LiveRun, path: str, verb: str = "read", *, by_a_server: bool = False) -> Taint:
        """A proxied server is outside the sandbox, so nothing is hidden from it."""
        if not by_a_server and _is_hidden(run, path):
            return Taint()
        own, written = Taint(run.paths.label(path)), self._file_labels.taint_of(path)
        return highest([own, written]).then(one_line(f"{run.agent.name} {verb} {run.paths.name(path)}", 300))

    def rise(self, run: LiveRun, taints: Iterable[Taint]) -> None:
        store = self._context.store
        taint = highest([store.runs[run.id].taint, *taints])
        if taint.label > store.runs[run.id].taint.label:
            with store.transaction():
                self._live_runs.update(run, taint=taint)
                store.events.add(
                    "label.rose", run=run.id, agent=run.agent.name, taint=taint.label, trail=taint.trail
                )
                store.after_commit(lambda: self._context.signals.label_rose(run.record))
        self._file_labels.suspect_a_script(run)

    def read_instructions(self, run: LiveRun, paths: Iterable[str]) -> None:
        """A project's instructions are written for the model, so only a private file among them counts."""
        taints = (self.of_file(run, path, "was instructed by") for path in paths)
        self.rise(run, (taint for taint in taints if taint.label is Label.PRIVATE))

    def read_mentions(self, run: LiveRun, prompt: str) -> None:
        """Some CLIs read an `@path` in their prompt without asking, and a folder's files with it."""
        home = run.paths.labels.user_home
        paths = {
            files.resolve(word, run.record.work_dir, home) for word in mentions(prompt) if "\0" not in word
        }
        taints = [self.of_file(run, path, "was given") for path in sorted(paths) if os.path.isfile(path)]
        for folder in filter(os.path.isdir, sorted(paths)):
            suspects = self._suspects(run, folder, "")
            taints.append(self._found(run, folder, suspects, foreseen(None)))
        self.rise(run, taints)

    async def of_search(
        self, run: LiveRun, folder: str, shown: Shown, result: str = "", names: str = "*"
    ) -> Taint:
        """The label of the files under a folder whose contents a search gives."""
        if run.record.taint.label is Label.PRIVATE:
            return Taint()
        suspects = await asyncio.to_thread(self._suspects, run, folder, result, names)
        return self._found(run, folder, suspects, shown)

    async def carried(self, run: LiveRun, source: str, target: str) -> dict[str, Taint]:
        """The labels that files would leave behind if their folder were renamed, by their new paths."""

        def each() -> Iterator[tuple[str, str]]:
            was_written = self._file_labels.might_be_labelled()
            for entry in files.walk(source, _is_dependency):
                new = f"{target}/{relative(entry.path, source)}"
                if was_written(entry.path) or run.paths.label(entry.path) > run.paths.label(new):
                    yield entry.path, new

        renamed = await asyncio.to_thread(list, each())
        return {new: self.of_file(run, old, "moved") for old, new in renamed}

    def _found(self, run: LiveRun, folder: str, suspects: dict[str, str] | None, shown: Shown) -> Taint:
        searched = f"{run.agent.name} searched {run.paths.name(folder)}"
        if suspects is None:
            return Taint(Label.PRIVATE).then(f"{searched}, which holds too many files to check")
        is_hidden = _is_hidden(run, folder)
        found = Taint() if is_hidden else Taint(run.paths.label(f"{folder.rstrip('/')}/_")).then(searched)
        for path, name in suspects.items():
            taint = self.of_file(run, path, "searched")
            if taint.label > max(found.label, run.record.taint.label) and shown(path, name):
                found = taint
        return found

    def _suspects(self, run: LiveRun, folder: str, result: str, names: str = "*") -> dict[str, str] | None:
        """The files that may be above the folder's own label, by real path. `None` if there are too many."""
        usual = run.paths.label(f"{folder.rstrip('/')}/_")
        labelled = self._context.store.files.live
        was_written = self._file_labels.might_be_labelled()

        def each() -> Iterator[tuple[str, str]]:
            for entry in files.walk(folder, lambda inner: _is_dependency(inner, result)):
                path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
                if fnmatchcase(entry.name, names) and (was_written(path) or run.paths.label(path) > usual):
                    yield path, relative(entry.path, folder)

        try:
            inside = {
                path: relative(path, folder)
                for path in tuple(labelled)
                if within(path, folder) and fnmatchcase(os.path.basename(path), names)
            }
            return inside | dict(each())
        except files.TooMany:
            return None


def _is_dependency(folder: os.DirEntry[str], result: str = "") -> bool:
    return folder.name in DEPENDENCIES and f"{folder.name}/" not in result


def in_result(result: str, cwd: str, *, tracked_only: bool = False) -> Shown:
    read = cache(partial(_searched, tracked_only=False))

    def shown(path: str, name: str) -> bool:
        def another_holds(written: str, text: str) -> bool:
            other = os.path.realpath(os.path.join(cwd, written.replace("\0", "")))
            return other != path and bool(text) and text in (read(other) or "")

        contents = _searched(path, tracked_only=tracked_only)
        return contents is not None and shows_in(result, name, contents, another_holds)

    return shown


def _is_hidden(run: LiveRun, path: str) -> bool:
    """Whether its sandbox hides all of a file or folder. The nearest mount decides."""
    nearest = max((place for place in run.hidden if within(path, place)), key=len, default=None)
    shows_in_part = any(inode is None and within(place, path) for place, inode in run.hidden.items())
    return nearest is not None and not shows_in_part and files.inode(nearest) == run.hidden[nearest]


def foreseen(pattern: str | None, *, tracked_only: bool = False, dotfiles: bool = True) -> Shown:
    """For a search whose result Tower will not see. Anything but plain text is taken to match every file."""

    def shown(path: str, name: str) -> bool:
        contents = _searched(path, tracked_only=tracked_only)
        if contents is None or (not dotfiles and "/." in f"/{name}"):
            return False
        if pattern is None or not _PLAIN_TEXT.fullmatch(pattern):
            return True
        return pattern.casefold() in contents.casefold()

    return shown


def _searched(path: str, *, tracked_only: bool) -> str | None:
    contents = files.start_of(path)
    if contents is None or (tracked_only and not files.may_be_tracked(path)):
        return None
    return contents.decode(errors="replace")
