"""Lends clean checkouts, and keeps them for the next borrower, since a large repository is slow to check out.

Each is a worktree `scratch-HASH-N` in `home.worktrees`, with a detached HEAD. Beside it are:

    NAME.repository    a link to its repository
    NAME.clean         its index as Tower last wrote it, since a check may hide a change in the real one
"""

import hashlib
import itertools
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tower.node.checkouts import common_dir, git_dir
from tower.node.jobs import in_thread
from tower.node.workspaces import local_state
from tower.node.workspaces.git import Git, GitFailed
from tower.node.workspaces.worktrees import WorktreeFolders, is_complete


class ScratchCheckouts:
    def __init__(self, root: str, worktrees: WorktreeFolders) -> None:
        self._root = root
        self._worktrees = worktrees
        self._lent: set[str] = set()

    async def borrow(self, git: Git, commit: str) -> str:
        """Return a folder that holds a commit of the repository that `git` is at."""
        # Factories can share a repository, in which git knows a worktree by its folder's name.
        digest = hashlib.sha256(os.fsencode(f"{self._root}\0{git.folder}")).hexdigest()[:8]
        folders = (f"{self._root}/scratch-{digest}-{number}" for number in itertools.count(1))
        self._lent.add(folder := next(each for each in folders if each not in self._lent))
        git = git.with_settings("core.splitIndex=false")
        try:
            if not await _reuse(git, folder, commit):
                await in_thread(_note_repository, folder, git.folder)
                await self._worktrees.check_out(git, folder, commit, "--detach")
            await in_thread(_save_index, folder)
        except BaseException:
            self.give_back(folder)
            raise
        return folder

    def note_lent(self, folders: Iterable[str]) -> None:
        """Take over the loans that an earlier process made to the same engine."""
        self._lent.update(folders)

    def give_back(self, folder: str) -> None:
        self._lent.discard(folder)

    async def delete_idle(self, git: Git) -> None:
        for link in await in_thread(lambda: list(Path(self._root).glob("scratch-*.repository"))):
            if (folder := str(link.with_suffix(""))) not in self._lent:
                self._lent.add(folder)
                try:
                    with suppress(FileNotFoundError):  # another request has deleted it
                        await self._worktrees.remove(git.at(await in_thread(os.readlink, link)), folder)
                        await in_thread(_forget, folder)
                finally:
                    self.give_back(folder)


async def _reuse(git: Git, folder: str, commit: str) -> bool:
    """Clean an earlier checkout and move it to a commit. Returns false if there is none, or it is past repair."""
    checkout = git.at(folder)
    try:
        if not await in_thread(_restore_index, folder, git.folder):
            return False
        await checkout("checkout", "--quiet", "--force", "--no-recurse-submodules", "--detach", commit, "--")
        await checkout("clean", "--quiet", "-ffdx")
        await local_state.renew_submodules(checkout, git.folder)
    except (GitFailed, OSError):
        return False
    return True


def _restore_index(folder: str, repository: str) -> bool:
    shared = os.path.realpath(common_dir(repository))
    own = f"{shared}/worktrees/{os.path.basename(folder)}"
    found = (os.path.realpath(git_dir(folder)), os.path.realpath(common_dir(folder)))
    if not is_complete(folder) or found != (own, shared):
        return False
    Path(own, "index").unlink(missing_ok=True)
    shutil.copy2(f"{folder}.clean", f"{own}/index")  # with its time, by which git knows what to distrust
    return True


def _save_index(folder: str) -> None:
    os.replace(shutil.copy2(f"{git_dir(folder)}/index", f"{folder}.index"), f"{folder}.clean")


def _note_repository(folder: str, repository: str) -> None:
    Path(f"{folder}.clean").unlink(missing_ok=True)
    with suppress(FileExistsError):
        os.symlink(repository, f"{folder}.repository")


def _forget(folder: str) -> None:
    for suffix in ("index", "clean", "repository"):
        Path(f"{folder}.{suffix}").unlink(missing_ok=True)
