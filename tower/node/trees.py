"""Tracks every process tree of the engine's (runs, services, servers and jobs), so that all can be frozen."""

from collections.abc import Callable, Collection
from pathlib import Path

from tower.process.interface import Frozen, Host, Launch, Tree


class ProcessTrees:
    def __init__(self, host: Host) -> None:
        self.owner = host.owner
        self.close = host.close
        self.on_empty: Callable[[], None] = lambda: None
        self.check_stop: Callable[[], object] = lambda: None
        """Calls `freeze_all` if a client has engaged the Ground Stop without the engine.

        The engine can be suspended at any instruction, so this is called after each start and thaw too.
        """
        self._host = host
        self._all: set[Tree] = set()
        self._jobs: set[Tree] = set()
        self._kept_frozen: set[Tree] = set()
        self._all_frozen = False

    def __len__(self) -> int:
        return len(self._all)

    def start(self, launch: Launch) -> Tree:
        """Start a tree. Under a Ground Stop its program is not executed until the release."""
        self.check_stop()
        tree = self._track(self._host.start(launch, frozen=self._all_frozen))
        self.check_stop()
        return tree

    def start_job(self, launch: Launch, *, despite_stop: bool) -> Tree:
        """Start a job's tree. With `despite_stop` it runs until the next `freeze_all`, even under a stop."""
        if despite_stop:
            tree = self._track(self._host.start(launch, frozen=True))
            tree.exempt()
            self._host.thaw([tree])
        else:
            tree = self.start(launch)
        self._jobs.add(tree)
        return tree

    def has_only_jobs(self) -> bool:
        """Return whether the engine may exit. It ends its jobs as it does, and the next engine repeats them."""
        return len(self._all) == len(self._jobs)

    def adopt(self, folder: Path) -> Tree | None:
        """Take over an earlier engine's tree, frozen until `thaw_all`. `None` if it never started."""
        tree = self._host.adopt(folder)
        return None if isinstance(tree, str) else self._track(tree)

    def freeze_all(self) -> Frozen:
        self._all_frozen = True
        return self._host.freeze(self._all)

    def thaw_all(self) -> None:
        self._all_frozen = False
        self._thaw(self._all - self._kept_frozen)

    def keep_frozen(self, trees: Collection[Tree]) -> None:
        """Freeze some trees until `let_go`, whatever the Ground Stop does meanwhile."""
        self._kept_frozen.update(trees)
        self._host.freeze(trees)

    def let_go(self, trees: Collection[Tree]) -> None:
        self._kept_frozen.difference_update(trees)
        self._thaw(trees)

    def _thaw(self, trees: Collection[Tree]) -> None:
        self.check_stop()
        if not self._all_frozen:
            self._host.thaw(trees)
            self.check_stop()

    def _track(self, tree: Tree) -> Tree:
        self._all.add(tree)
        tree.on_exit(lambda _: self._forget(tree))
        return tree

    def _forget(self, tree: Tree) -> None:
        self._all.discard(tree)
        self._jobs.discard(tree)
        self._kept_frozen.discard(tree)
        if self.has_only_jobs():
            self.on_empty()
