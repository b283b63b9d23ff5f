"""Where a call's known changes fall: in a place that is closed to the run, or on files that it must claim."""

import os
from collections.abc import Iterable, Iterator, Sequence

from tower.node.checkouts import git_dir
from tower.node.files import disk, git_state, targets
from tower.node.files.run_paths import RunPaths
from tower.rules.coordination.permits import Target, names_outside
from tower.rules.files.paths import condensed, relative, within
from tower.rules.shell.analysis import PathChange

_MOST_CLAIMS = 200
"""A command that changes more tracked files than this in one folder claims the folder."""


class Changes:
    def __init__(self, paths: RunPaths, cwd: str, changes: Iterable[PathChange]) -> None:
        self._paths = paths
        self._cwd = cwd
        self._changed = [found for change in changes for found in self._located(change)]

    def objection(self) -> str | None:
        paths, scope = self._paths, self._paths.scope
        for path, _, _ in self._changed:
            if scope.read_only and paths.in_workspace(path) and not paths.is_writable(path):
                name = "the workspace" if path == paths.workspace else paths.name(path)
                return (
                    f"{scope.agent} is read-only, and this command would change {name}; report what should "
                    "change instead, and put any output in a temporary folder"
                )
        return None

    def caution(self) -> str:
        """Warn of a change in the operator's checkout. It is allowed, since an agent may be meant to merge there."""
        paths = self._paths
        for path, named, _ in self._changed:
            if paths.origin and self._is_the_operators(paths.origin, path, named):
                own = os.path.normpath(f"{paths.workspace}/{relative(path, paths.origin)}")
                return f"Take care: {path} is in the operator's checkout. Your worktree's copy is {own}."
        return ""

    def claims(self) -> tuple[Target, ...]:
        project = self._paths.project
        files = [
            file
            for path, _, is_removed in self._changed
            if within(path, project) and os.path.lexists(path) and (is_removed or not os.path.isdir(path))
            for file in git_state.tracked(project, path)
        ]
        return tuple(targets.of_path(path, project) for path in condensed(files, _MOST_CLAIMS))

    def _is_the_operators(self, origin: str, path: str, named: str) -> bool:
        paths = self._paths
        if not within(path, origin) or within(path, paths.state):
            return False
        if paths.is_writable(path) or names_outside(paths.scope.paths, path):
            return False
        if within(named, paths.workspace):
            # A link to something ignored, such as a cache, is there to be used.
            return bool(git_state.tracked(origin, path))
        return not within(path, os.path.realpath(git_dir(paths.workspace)))

    def _located(self, change: PathChange) -> Iterator[tuple[str, str, bool]]:
        """Each real path, with the path as it was named, and whether all under it goes too."""
        cwd, home = self._cwd, self._paths.user_home
        matches: Sequence[str] = disk.matches(change.path, cwd, home) if change.is_glob else [change.path]
        for match in matches[1:] or matches:
            folder, name = os.path.split(match)
            if change.is_removed and name not in ("", ".", "..", "~"):  # A link goes, and not its target.
                path = os.path.join(disk.resolve(folder, cwd, home), name)
            else:
                path = disk.resolve(match, cwd, home)
            named = path if match.startswith("~") else os.path.normpath(os.path.join(cwd, match))
            yield path, named, change.is_removed
