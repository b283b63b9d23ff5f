"""Works out what of the disk a sandboxed run may see and change."""

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import tower
from tower.factory.model import Label
from tower.node.checkouts import common_dir, git_dir
from tower.node.files import disk
from tower.node.files.branch_guard import STAND_IN, BranchGuard
from tower.node.files.indexer import IndexClient
from tower.node.files.interface import MountPlan, MountRequest
from tower.node.files.programs import installation_of, is_program, linked_programs, links_on_the_way
from tower.node.files.reading import label_as_read
from tower.node.files.run_paths import RunPaths
from tower.node.files.tree_index import scan
from tower.process.sandbox import REPLACED, Access, bound_sockets
from tower.rules.files.paths import ancestors, relative, within

_OF_A_REPOSITORY = ("config", "config.worktree", "hooks", "commondir", "gitdir")
"""What can make git run a program, the next time that the operator or the engine uses it."""


class Mounts:
    def __init__(self, request: MountRequest, paths: RunPaths, index: IndexClient | None) -> None:
        self._request = request
        self._paths = paths
        self._index = index
        self._access: dict[str, Access] = {}
        self._sources: dict[str, str] = {}

    def plan(self) -> MountPlan:
        named = self._named()
        self._show(named)
        self._set(Access.NONE, self._paths.guarded)
        for path in self._paths.guarded:
            self._pin(path)
        private = self._private() if self._request.hides_private_files else []
        for path in (*private, *bound_sockets()):
            if self._inherited(path) is not Access.NONE:
                self._set(Access.NONE, [path])
        # A private name goes wherever its folder is moved, but a private place does not.
        for path in private:
            if self._paths.tree.labels.of(f"/{os.path.basename(path)}") is not Label.PRIVATE:
                self._pin(path)
        self._show_credentials()
        places = set(private)
        hidden = {
            path: disk.inode(path) if access is Access.NONE else None
            for path, access in self._access.items()
            if not places.isdisjoint(ancestors(path))
        }
        replaced = {**self._excludes(private), **self._guard_branches()}
        links = {
            link: text
            for path in (sys.executable, *named)
            for link, text in links_on_the_way(path).items()
            if self._is_replaced(link)
        }
        return MountPlan(self._access, tuple(private), hidden, replaced, self._sources, links)

    def _named(self) -> list[str]:
        """What the launch names, with the programs that it reaches through a folder that the sandbox replaces."""
        named = [path for path in self._request.named if os.path.isabs(path) and os.path.exists(path)]
        folders = [
            path for path in named if os.path.isdir(path) and self._is_replaced(os.path.realpath(path))
        ]
        reached = (*named, *(program for folder in folders for program in linked_programs(folder)))
        return self._without_links_of_runs(reached)

    def _without_links_of_runs(self, named: Iterable[str]) -> list[str]:
        """Leave out paths behind a link that a run could have made, or it would choose what the next one sees."""
        request, paths = self._request, self._paths
        opened = (request.project, paths.workspace, *paths.workspaces, *request.created, *request.writable)
        places = set(map(os.path.realpath, opened))
        return [
            path
            for path in named
            if all(places.isdisjoint(ancestors(link)) for link in links_on_the_way(path))
        ]

    def _show_credentials(self) -> None:
        for path in filter(os.path.exists, filter(os.path.isabs, self._request.shown)):
            real = os.path.realpath(path)
            # A link in a hidden folder is hidden too, so its target is mounted in its place.
            for place in (
                real,
                os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path)),
            ):
                if self._inherited(place) is Access.NONE and not self._paths.is_guarded(real):
                    self._access[place], self._sources[place] = Access.READ, real

    def _guard_branches(self) -> Mapping[str, bytes]:
        """An agent that names the git folder in `writable` gets it as it is."""
        shared = os.path.realpath(common_dir(self._request.project))
        is_given = shared in map(os.path.realpath, self._request.created)
        if not self._paths.origin or self._access.get(shared) is not Access.WRITE or is_given:
            return {}
        return BranchGuard(shared, f"{self._paths.launch}/{STAND_IN}", self._access, self._sources).build()

    def _show(self, named: list[str]) -> None:
        request, paths = self._request, self._paths
        repository = [git_dir(request.project), common_dir(request.project)]
        cli_folder = Path(paths.launch, "cli")

        self._set(Access.READ if request.read_only else Access.WRITE, [paths.workspace, *repository])
        if not request.moves_branches:
            self._set(Access.READ, [common_dir(request.project)])
        for folder in request.created:
            os.makedirs(folder, exist_ok=True)
        writable = (*request.created, *request.writable)
        self._set(Access.WRITE, (path for path in writable if not paths.is_towers(os.path.realpath(path))))
        self._set(Access.WRITE, [cli_folder, *request.lasting])
        for path in sorted(self._needed(named)):
            if self._inherited(path) is Access.NONE and path not in REPLACED:
                self._set(Access.READ, [path])

        configuration = (path for path in cli_folder.rglob("*") if path.is_file() and not path.is_symlink())
        self._set(Access.READ, (*configuration, *paths.given))
        self._make_missing_git_settings(*repository)
        of_git = [f"{folder}/{name}" for folder in repository for name in _OF_A_REPOSITORY]
        pointer = filter(os.path.isfile, [f"{request.project}/.git"])
        self._protect(
            (*request.scope.factory_files, request.prompt_dir, *request.settings, *of_git, *pointer)
        )

    def _make_missing_git_settings(self, own: str | Path, shared: str | Path) -> None:
        """Only what exists can be protected, and git would obey these if the run made them."""
        for path, make in ((Path(own, "config.worktree"), Path.touch), (Path(shared, "hooks"), Path.mkdir)):
            is_writable = self._inherited(os.path.realpath(path.parent)) is Access.WRITE
            if is_writable and path.with_name("HEAD").exists() and not os.path.lexists(path):
                with suppress(FileExistsError, PermissionError):
                    make(path)

    def _excludes(self, private: list[str]) -> dict[str, bytes]:
        project = self._request.project
        exclude = os.path.realpath(f"{common_dir(project)}/info/exclude")
        names = [relative(path, project) for path in private if within(path, project) and "\n" not in path]
        if not names or not os.path.isfile(exclude) or self._inherited(exclude) is Access.NONE:
            return {}
        patterns = "".join("\n/" + re.sub(r"([][*?\\ ])", r"\\\1", name) for name in names)
        return {exclude: Path(exclude).read_bytes() + os.fsencode(patterns) + b"\n"}

    def _set(self, access: Access, paths: Iterable[str | Path]) -> None:
        for path in filter(os.path.exists, map(os.path.realpath, paths)):
            self._access[path] = min(access, self._access.get(path, access))

    def _needed(self, named: list[str]) -> Iterator[str]:
        """What the run cannot do without, in case it lies in one of the folders that the sandbox replaces."""
        request, paths = self._request, self._paths
        of_tower = (
            # Not `sys.prefix`, which names no virtual environment in a worker, since that starts with `-S`.
            str(Path(sys.executable).parents[1]),
            sys.base_prefix,
            str(Path(tower.__file__).parents[1]),
            request.scope.factory_dir,
        )
        installed = map(installation_of, filter(is_program, named))
        for path in (*of_tower, *named, *installed, request.project, *paths.workspaces):
            if (
                os.path.isabs(path)
                and os.path.exists(path)
                and not paths.is_guarded(real := os.path.realpath(path))
            ):
                yield real

    def _private(self) -> list[str]:
        request, paths, home = self._request, self._paths, self._paths.user_home
        found = [*paths.tree.labels.private_places]
        for pattern in request.scope.policy.private:
            if pattern.startswith(("/", "~/")):
                found += glob.glob(home + pattern[1:] if pattern[0] == "~" else pattern, recursive=True)
        found += filter(self._is_private, (entry.path for entry in disk.entries(home)))
        roots = {request.project, request.scope.factory_dir, *paths.workspaces}
        for root in roots:
            if root == request.project or not any(within(root, other) for other in roots - {root}):
                found += self._private_under(root)
        present = {os.path.realpath(path) for path in found if os.path.exists(path)}
        return sorted(present - {*paths.guarded, *map(os.path.realpath, request.log_in), *request.copied})

    def _private_under(self, root: str) -> Iterator[str]:
        """A folder that is private as a whole is one mount, however much is in it."""
        paths = self._paths
        index = self._index
        waiting = [index.notable(paths, root, is_root=True) if index else scan(root, paths.tree, None)]
        while waiting:
            notable = waiting.pop()
            yield from filter(self._is_private, (*notable.files, *notable.links))
            for folder in notable.folders:
                if paths.tree.usual_in(folder) is not Label.PRIVATE:
                    waiting.append(scan(folder, paths.tree, None))
                elif not paths.is_towers(folder):
                    yield folder

    def _is_private(self, path: str) -> bool:
        return label_as_read(path, self._paths) is Label.PRIVATE and os.path.isfile(path)

    def _protect(self, paths: Iterable[str | Path]) -> None:
        for path in filter(os.path.exists, map(os.path.realpath, paths)):
            # A prompt folder that is the workspace itself leaves only its prompts to protect.
            if self._inherited(path) is Access.WRITE and not within(self._paths.workspace, path):
                self._set(Access.READ, [path])
                self._pin(path)

    def _pin(self, path: str) -> None:
        """Make a mount of each folder above, since one that can be renamed can be replaced."""
        for folder in ancestors(os.path.dirname(path)):
            if self._inherited(folder) is Access.WRITE:
                self._access[folder] = Access.WRITE

    def _is_replaced(self, path: str) -> bool:
        mount = next((place for place in ancestors(path) if place in self._access or place in REPLACED), None)
        return mount is not None and mount not in self._access

    def _inherited(self, path: str) -> Access:
        for place in ancestors(path):
            if place in self._access:
                return self._access[place]
            if place in REPLACED:
                return Access.NONE
        return Access.READ
