"""Gives a sandboxed worktree a stand-in for the git folder that it shares, so that it moves only `tower/` branches.

The real folder cannot be mounted read-only, since git locks `packed-refs` there even to end a rebase. Nor can
its files be protected one by one, since such a mount goes when the operator's git replaces the file. So the run
gets a folder of its own, and the real one's parts are mounted or linked into that.
"""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tower.process.sandbox import Access
from tower.rules.files.paths import within

STAND_IN = "repository"
"""The folder's name in the run's own."""
_VIEW = "/run/tower-repository"
"""Where, inside, the real folder can be read as it changes."""
_BRANCHES = "refs/heads/tower"
_WRITTEN = ("objects", "lfs", "annex", "reftable")
"""The format `reftable` keeps all refs in the same files, so no mount can tell its branches apart."""
_MOUNTED_FILES = ("HEAD", "index", "config")
_RUNS_OWN = ("refs", "logs", "worktrees", "packed-refs", "rr-cache")
_LINKS_THAT_A_LOCK_FOLLOWS = 5
_NO_UPKEEP = b"\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n[extensions]\n\tpreciousObjects = true\n"
"""Git must prune nothing there, since it does not see the operator's stash and would take that for garbage."""


def has_own_stash(launch: str) -> bool:
    return os.path.isdir(f"{launch}/{STAND_IN}/refs/heads")


class BranchGuard:
    """Adds to a sandbox's `access` and `sources`, and fills the folder `stand_in`."""

    def __init__(
        self, shared: str, stand_in: str, access: dict[str, Access], sources: dict[str, str]
    ) -> None:
        self._shared = shared
        self._stand_in = Path(stand_in)
        self._access = access
        self._sources = sources

    def build(self) -> Mapping[str, bytes]:
        """Return the files that the sandbox sees with other contents."""
        shared = self._shared
        shutil.rmtree(self._stand_in, ignore_errors=True)
        (self._stand_in / "worktrees").mkdir(parents=True)
        self._show_view()
        # The folders above a protected file are mounts already, and would show the real ones.
        for path, access in self._access.items():
            if access is Access.WRITE and path in (shared, f"{shared}/worktrees"):
                self._sources[path] = f"{self._stand_in}{path.removeprefix(shared)}"
        if shutil.which("git-lfs"):
            os.makedirs(f"{shared}/lfs", exist_ok=True)
        for name in os.listdir(shared):
            if name not in _RUNS_OWN and not name.endswith(".lock"):
                self._show(name)
        for name in os.listdir(f"{shared}/worktrees"):
            self._link(f"worktrees/{name}")
        if os.path.isdir(f"{shared}/reftable"):
            self._mount("refs", Access.READ)
        else:
            self._show_refs()
            self._show_packed_refs()
        config = f"{shared}/config"
        return {config: Path(config).read_bytes() + _NO_UPKEEP} if self._access.get(config) else {}

    def _show_view(self) -> None:
        for path, access in list(self._access.items()):
            if path == self._shared or (access is Access.NONE and within(path, self._shared)):
                place = _VIEW + path.removeprefix(self._shared)
                self._access[place], self._sources[place] = min(access, Access.READ), path

    def _show(self, name: str) -> None:
        path = f"{self._shared}/{name}"
        if name in _WRITTEN and os.path.isdir(path):
            self._mount(name, Access.WRITE)
        elif os.path.islink(path):
            (self._stand_in / name).symlink_to(os.readlink(path))
        elif name in _MOUNTED_FILES or os.path.isdir(path):
            self._mount(name, Access.READ)
        else:
            self._link(name)

    def _show_refs(self) -> None:
        """Tags and remote-tracking branches are copies, and the stash starts empty."""
        shared = self._shared

        def left_out(folder: str, names: list[str]) -> list[str]:
            apart = ("heads", "stash") if folder == f"{shared}/refs" else ()
            return [name for name in names if name in apart or name.endswith(".lock")]

        with suppress(shutil.Error):  # A ref that goes meanwhile has been packed or deleted.
            shutil.copytree(f"{shared}/refs", self._stand_in / "refs", symlinks=True, ignore=left_out)
        for branches in (_BRANCHES, f"logs/{_BRANCHES}"):
            # Git deletes a folder of refs once it is empty, and the mount would go with it.
            os.makedirs(f"{shared}/{branches}/.keep", exist_ok=True)
            self._mount(os.path.dirname(branches), Access.READ)
            self._mount(branches, Access.WRITE)

    def _show_packed_refs(self) -> None:
        """Git reads through any number of links, but takes its lock beside the last of the few that it follows."""
        name = "packed-refs"
        for number in range(_LINKS_THAT_A_LOCK_FOLLOWS):
            link, name = self._stand_in / name, f"packed-refs-{number}"
            link.symlink_to(name)
        (self._stand_in / name).symlink_to(f"{_VIEW}/packed-refs")
        # Without this, `pack-refs` would move the loose `tower/` branches into a file that ends with the run.
        draft = f"{self._shared}/{name}.new"
        self._access[draft], self._sources[draft] = Access.NONE, os.devnull

    def _mount(self, name: str, access: Access) -> None:
        path = f"{self._shared}/{name}"
        self._access[path] = min(access, self._access.get(path, access))

    def _link(self, name: str) -> None:
        """Unlike a mount, a link does not fail the start if its file has gone by then."""
        if not any(within(path, f"{self._shared}/{name}") for path in self._access):
            (self._stand_in / name).symlink_to(f"{_VIEW}/{name}")
