"""Every process tree that the engine has, whether of a run, a service, a server or a worktree's set-up."""

from collections.abc import Callable, Collection
from pathlib import Path

from tower.process.interface import Host, Launch, Tree


class ProcessTrees:
    def __init__(self, host: Host) -> None:
        self.owner = host.owner
        self.close = host.close
        self.on_empty: Callable[[], None] = lambda: None
        self._host = host
        self._all: set[Tree] = set()
        self._kept_frozen: set[Tree] = set()
        self._all_frozen = False

    def __len__(self) -> int:
        return len(self._all)

    def start(self, launch: Launch) -> Tree:
        tree = self._track(self._host.start(launch))
        if self._all_frozen:
            self._host.freeze([tree])
        return tree

    def adopt(self, folder: Path) -> Tree | None:
        """`None` if nothing was ever started there. An adopted tree stays frozen until `thaw_all`."""
        tree = self._host.adopt(folder)
        return None if isinstance(tree, str) else self._track(tree)

    def freeze_all(self) -> int:
        self._all_frozen = True
        return self._host.freeze(self._all)

    def thaw_all(self) -> None:
        self._all_frozen = False
        self._host.thaw(self._all - self._kept_frozen)

    def keep_frozen(self, trees: Collection[Tree]) -> None:
        """Freeze some trees until `let_go`, whatever the Ground Stop does meanwhile."""
        self._kept_frozen.update(trees)
        self._host.freeze(trees)

    def let_go(self, trees: Collection[Tree]) -> None:
        self._kept_frozen.difference_update(trees)
        if not self._all_frozen:
            self._host.thaw(trees)

    def _track(self, tree: Tree) -> Tree:
        self._all.add(tree)
        tree.on_exit(lambda _: self._forget(tree))
        return tree

    def _forget(self, tree: Tree) -> None:
        self._all.discard(tree)
        self._kept_frozen.discard(tree)
        if not self._all:
            self.on_empty()
