"""What of the disk a sandboxed run may see and change. All of it blocks, and so is done off the loop."""

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import tower
from tower.engine.core.live_runs import LiveRun
from tower.engine.gate.run_labels import DEPENDENCIES
from tower.factory.model import Factory, Label
from tower.node.files import disk as files
from tower.node.checkouts import common_dir, git_dir
from tower.process.interface import Launch
from tower.process.sandbox import REPLACED, Access, bound_sockets
from tower.rules.taint import relative, within
from tower.runners.interface import Needs

_OF_A_REPOSITORY = ("config", "config.worktree", "hooks", "commondir", "gitdir")
"""What can make git run a program, the next time that the operator or the engine uses it."""


class Mounts:
    def __init__(self, factory: Factory, run: LiveRun, launch: Launch, needs: Needs) -> None:
        self.access: dict[str, Access] = {}
        self._run = run
        self._places = places = run.paths
        project = run.record.project
        repository = [git_dir(project), common_dir(project)]

        workspace = [places.workspace, *repository]
        self._set(Access.READ if run.agent.read_only else Access.WRITE, workspace)
        for folder in run.agent.writable:
            folder.mkdir(parents=True, exist_ok=True)
        writable = (*run.agent.writable, *needs.writable)
        self._set(Access.WRITE, (path for path in writable if not places.is_towers(os.path.realpath(path))))
        self._set(Access.WRITE, [run.folder / "cli"])
        for path in sorted(self._needed(factory, launch)):
            if self._inherited(path) is Access.NONE and path not in REPLACED:
                self._set(Access.READ, [path])

        own = (path for path in (run.folder / "cli").rglob("*") if path.is_file() and not path.is_symlink())
        self._set(Access.READ, (*own, *places.own[1:]))
        of_git = [f"{folder}/{name}" for folder in repository for name in _OF_A_REPOSITORY]
        pointer = filter(os.path.isfile, [f"{project}/.git"])
        self._protect((*places.factory_files, factory.prompt_dir, *needs.settings, *of_git, *pointer))

        self._set(Access.NONE, places.state)
        self.hidden = [] if run.agent.taint is Label.PRIVATE else self._private(factory, needs)
        for path in (*self.hidden, *bound_sockets()):
            if self._inherited(path) is not Access.NONE:
                self._set(Access.NONE, [path])
        # A private name goes wherever its folder is moved, but a private place does not.
        for path in self.hidden:
            if places.labels.of(f"/{os.path.basename(path)}") is not Label.PRIVATE:
                self._pin(path)

    def exclusions(self, written_to: Path) -> dict[str, str]:
        """A stand-in for git's list of files to ignore, since it cannot add one that is hidden."""
        project = self._run.record.project
        exclude = os.path.realpath(f"{common_dir(project)}/info/exclude")
        names = [
            relative(path, project) for path in self.hidden if within(path, project) and "\n" not in path
        ]
        if not names or not os.path.isfile(exclude) or self._inherited(exclude) is Access.NONE:
            return {}
        patterns = "".join("\n/" + re.sub(r"([][*?\\ ])", r"\\\1", name) for name in names)
        written_to.write_bytes(Path(exclude).read_bytes() + os.fsencode(patterns) + b"\n")
        return {exclude: str(written_to)}

    def _set(self, access: Access, paths: Iterable[str | Path]) -> None:
        for path in filter(os.path.exists, map(os.path.realpath, paths)):
            self.access[path] = min(access, self.access.get(path, access))

    def _needed(self, factory: Factory, launch: Launch) -> Iterator[str]:
        """What the run cannot do without, should it lie in one of the folders that are replaced."""
        places, env = self._places, launch.env
        named = (*env.get("PATH", "").split(os.pathsep), *launch.argv, *env.values())
        given = (sys.prefix, sys.base_prefix, Path(tower.__file__).parents[1], factory.folder, *named)
        for path in map(str, (*given, self._run.record.project, *places.labels.workspaces)):
            if os.path.isabs(path) and path != env.get("XDG_RUNTIME_DIR") and os.path.exists(path):
                real = os.path.realpath(path)
                if not any(within(real, folder) for folder in places.state):
                    yield real

    def _private(self, factory: Factory, needs: Needs) -> list[str]:
        labels, home = self._places.labels, self._places.labels.user_home
        found = [*labels.private_places]
        for pattern in factory.taint.private:
            if pattern.startswith(("/", "~/")):
                found += glob.glob(home + pattern[1:] if pattern[0] == "~" else pattern, recursive=True)
        with suppress(OSError):
            found += filter(self._is_private, (f"{home}/{name}" for name in os.listdir(home)))
        roots = {
            self._run.record.project,
            labels.factory_dir,
            *labels.workspaces,
            self._places.origin or "",
        } - {""}
        for root in roots:
            if root == self._run.record.project or not any(within(root, other) for other in roots - {root}):
                found += self._private_under(root)
        log_in = set(map(os.path.realpath, needs.log_in))
        return sorted(
            {os.path.realpath(path) for path in found if os.path.exists(path)}
            - log_in
            - {*self._places.state}
        )

    def _private_under(self, root: str) -> list[str]:
        """A folder that is private as a whole is one mount, however much is in it."""
        folders: list[str] = []

        def skip(folder: os.DirEntry[str]) -> bool:
            if self._places.is_towers(folder.path):
                return True
            if is_private := self._places.label(f"{folder.path}/_") is Label.PRIVATE:
                folders.append(folder.path)
            return is_private or folder.name in DEPENDENCIES

        return [*filter(self._is_private, (entry.path for entry in files.walk(root, skip))), *folders]

    def _is_private(self, path: str) -> bool:
        return self._places.label(path) is Label.PRIVATE and os.path.isfile(path)

    def _protect(self, paths: Iterable[str | Path]) -> None:
        for path in filter(os.path.exists, map(os.path.realpath, paths)):
            # A prompt folder that is the workspace itself leaves only its prompts to protect.
            if self._inherited(path) is Access.WRITE and not within(self._places.workspace, path):
                self._set(Access.READ, [path])
                self._pin(path)

    def _pin(self, path: str) -> None:
        """Make a mount of each folder above, since one that can be renamed can be replaced."""
        for folder in map(str, Path(path).parents):
            if self._inherited(folder) is Access.WRITE:
                self.access[folder] = Access.WRITE

    def _inherited(self, path: str) -> Access:
        for place in (path, *map(str, Path(path).parents)):
            if place in self.access:
                return self.access[place]
            if place in REPLACED:
                return Access.NONE
        return Access.READ
