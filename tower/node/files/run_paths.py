"""What a path is to a run: how sensitive by its place, and whether the run may touch it at all."""

import os
from collections.abc import Collection
from dataclasses import dataclass

from tower.engine.core.context import Context
from tower.factory.model import Label
from tower.protocol.home import root
from tower.rules.records import Run
from tower.rules.taint import PathLabels, private_places, relative, within


@dataclass(frozen=True)
class RunPaths:
    labels: PathLabels
    workspace: str
    """The run's worktree, or else its working folder."""
    origin: str | None
    """The checkout that its worktree was made from."""
    state: tuple[str, ...]
    own: tuple[str, ...]
    """What of Tower's state is the run's to use."""
    factory_files: Collection[str]

    @classmethod
    def of(cls, context: Context, run: Run) -> "RunPaths":
        factory, home = context.factory, context.home
        user_home = os.path.realpath(context.environment.get("HOME") or os.path.expanduser("~"))
        worktree = f"{home.worktrees}/{run.itinerary}"
        origin = context.store.itineraries[run.itinerary].repository
        origin = origin if within(run.work_dir, worktree) else None
        declared = {agent.work_dir for agent in factory.agents.values()}
        workspaces = dict.fromkeys((origin or run.work_dir, *sorted(map(os.path.realpath, declared))))
        # A workspace inside the folder of all factories' state leaves only this factory's to protect.
        nested = any(within(folder, root()) for folder in workspaces)
        state = (home.folder if nested else root(),)
        private = (*map(os.path.realpath, private_places(user_home, context.environment)), *state)
        launch = f"{home.live}/{run.id}"
        return cls(
            PathLabels(factory.taint, tuple(workspaces), str(factory.folder), user_home, private),
            worktree if origin else run.work_dir,
            origin,
            state,
            (worktree, f"{launch}/flight.json", f"{launch}/instructions.md", f"{home.bin}/tower"),
            context.factory_files,
        )

    def label(self, path: str) -> Label:
        """A file in a worktree has the label of the same file in the checkout."""
        if self.origin and within(path, self.workspace):
            return self.labels.of(os.path.normpath(f"{self.origin}/{relative(path, self.workspace)}"))
        return Label.PUBLIC if path in self.own else self.labels.of(path)

    def in_workspace(self, path: str) -> bool:
        return within(path, self.workspace) or self.labels.in_workspace(path)

    def is_towers(self, path: str) -> bool:
        return any(within(path, folder) for folder in self.state) and not any(
            within(path, own) for own in self.own
        )

    def is_read_only(self, path: str) -> bool:
        return path in self.factory_files or path in self.own[1:]

    def protected_within(self, folder: str) -> str | None:
        """Something of Tower's or of the factory that would go with a folder."""
        return next(
            (path for path in (*self.state, *sorted(self.factory_files)) if within(path, folder)), None
        )

    def name(self, path: str) -> str:
        """The path as the operator would write it."""
        if within(path, self.workspace):
            return relative(path, self.workspace)
        home = self.labels.user_home
        return f"~/{relative(path, home)}" if home != "/" and within(path, home) else path
