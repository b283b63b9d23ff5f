"""What a path means to a run: its label by place, and whether the run may touch it at all."""

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tower.factory.clis import all_skills_folders
from tower.factory.model import Label
from tower.node.checkouts import project_of
from tower.node.files import disk
from tower.node.files.interface import FileName, RunScope, Write
from tower.protocol.home import CLONES, Home
from tower.rules.files.path_labels import PathLabels, private_places
from tower.rules.files.paths import relative, within


@dataclass(frozen=True)
class Machine:
    """What is the same for every run on a node."""

    home: Home
    state_root: str
    """The folder that holds the state of all the user's factories."""
    environment: Mapping[str, str]


@dataclass(frozen=True)
class TreeLabels:
    """Labels by place, where a file in a worktree has the label of the same file in the checkout."""

    labels: PathLabels
    worktree: str | None
    origin: str | None

    def of(self, path: str) -> Label:
        return self.labels.of(self._in_checkout(path))

    def is_private_by_place(self, path: str) -> bool:
        return self.labels.is_private_by_place(self._in_checkout(path))

    def usual_in(self, folder: str) -> Label:
        """The label of a file in the folder that no pattern names."""
        return self.of(f"{folder.rstrip('/')}/_")

    def unusual_in(self, folder: str, names: Iterable[str]) -> Iterable[str]:
        return self.labels.unusual_in(self._in_checkout(folder), names)

    def _in_checkout(self, path: str) -> str:
        if self.worktree and within(path, self.worktree):
            return f"{self.origin}{path[len(self.worktree) :]}"
        return path


class RunPaths:
    def __init__(self, machine: Machine, scope: RunScope) -> None:
        home = machine.home
        user_home = os.path.realpath(machine.environment.get("HOME") or os.path.expanduser("~"))
        worktree = f"{home.worktrees}/{scope.itinerary}"
        self.scope = scope
        self.user_home = user_home
        self.environment = machine.environment
        self.origin = scope.repository if scope.in_worktree(home.worktrees) else None
        """The checkout that the run's worktree was made from."""
        self.workspace = worktree if self.origin else scope.work_dir
        """The run's worktree, or else its working folder."""
        self.launch = f"{home.live}/{scope.run}"
        self.given = (f"{self.launch}/flight.json", f"{self.launch}/instructions.md", f"{home.bin}/tower")
        """The files of Tower's that the run may read."""
        self.project = project_of(scope.work_dir)
        self._scratch = f"{self.launch}/cli/scratch"
        """Where its CLI saves long output and plans. The run already has the label of all that is there."""
        self._own = (worktree, self._scratch, *self.given)
        self._worktrees = home.worktrees

        declared = sorted(map(os.path.realpath, scope.declared_work_dirs))
        self.workspaces = tuple(dict.fromkeys((self.origin or scope.work_dir, *declared)))
        # A workspace inside the folder of all factories' state leaves only this factory's to protect.
        is_nested = any(within(folder, machine.state_root) for folder in self.workspaces)
        self.state = home.folder if is_nested else machine.state_root
        self.guarded = (self.state, *map(os.path.realpath, scope.keys), *_beside_clones(machine, declared))
        """What no run may read or change, apart from its own files in `state`."""
        private = (*map(os.path.realpath, private_places(user_home, machine.environment)), *self.guarded)
        # A link may lead to the user's dotfiles, but must not make just any folder public.
        linked = map(os.path.realpath, all_skills_folders(user_home, machine.environment))
        skills = tuple(folder for folder in linked if folder.endswith("/skills"))
        labels = PathLabels(scope.policy, self.workspaces, scope.factory_dir, user_home, private, skills)
        self.tree = TreeLabels(labels, worktree if self.origin else None, self.origin)

    def label(self, path: str) -> Label:
        return Label.PUBLIC if path in self.given or within(path, self._scratch) else self.tree.of(path)

    def in_workspace(self, path: str) -> bool:
        return within(path, self.workspace) or self.tree.labels.in_workspace(path)

    def roots(self) -> Collection[str]:
        """The folders that the run is expected to work in, which are worth indexing."""
        return {self.workspace, self.scope.factory_dir, *self.workspaces}

    def is_towers(self, path: str) -> bool:
        return self.is_guarded(path) and not any(within(path, own) for own in self._own)

    def is_guarded(self, path: str) -> bool:
        return any(within(path, place) for place in self.guarded)

    def is_read_only(self, path: str) -> bool:
        return path in self.scope.factory_files or path in self.given

    def is_writable(self, path: str) -> bool:
        """Whether the agent's `writable` opens a path, and not merely a folder that its checkout is in."""
        checkouts = [folder for folder in (self.workspace, self.origin) if folder and within(path, folder)]
        opened = (folder for folder in map(os.path.realpath, self.scope.writable) if within(path, folder))
        return any(all(within(folder, checkout) for checkout in checkouts) for folder in opened)

    def in_anothers_worktree(self, path: str) -> bool:
        return path.startswith(f"{self._worktrees}/") and self.is_towers(path)

    def protected_within(self, folder: str) -> str | None:
        """Something of Tower's or of the factory's that removing a folder would remove."""
        protected = (*self.guarded, *sorted(self.scope.factory_files))
        return next((path for path in protected if within(path, folder)), None)

    def is_hidden(self, path: str) -> bool:
        """Whether the run's sandbox hides all of a file or folder. The nearest mount decides."""
        if not self.scope.sandboxed:
            return False
        try:
            hidden = self._hidden
        except FileNotFoundError:  # the sandbox has yet to be made
            return False
        nearest = max((place for place in hidden if within(path, place)), key=len, default=None)
        shows_in_part = any(inode is None and within(place, path) for place, inode in hidden.items())
        return nearest is not None and not shows_in_part and disk.inode(nearest) == hidden[nearest]

    def name(self, path: str) -> str:
        """The path as the operator would write it."""
        if within(path, self.workspace):
            return relative(path, self.workspace)
        home = self.user_home
        return f"~/{relative(path, home)}" if home != "/" and within(path, home) else path

    def write(self, path: str, members: Sequence[str] = ()) -> Write:
        """A write of one file, or of a folder that stands for its `members`."""
        files = members or [path]
        lowest = min(map(self.label, files), key=list(Label).index)
        return Write(FileName.of(path, self._worktrees), self.name(path), lowest, files != [path])

    @cached_property
    def _hidden(self) -> Mapping[str, int | None]:
        """`MountPlan.hidden`, as it was saved when the sandbox was made."""
        hidden: Mapping[str, int | None] = json.loads(Path(self.launch, "exit/terms").read_bytes())["hidden"]
        return hidden


def _beside_clones(machine: Machine, workspaces: Iterable[str]) -> list[str]:
    """A cluster's node keeps its clones among the state folders, which must all stay protected."""
    if not any(within(folder, f"{machine.state_root}/{CLONES}") for folder in workspaces):
        return []
    return [entry.path for entry in disk.entries(machine.state_root) if entry.name != CLONES]
