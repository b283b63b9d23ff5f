"""Opens and closes git worktrees, in steps that can each be interrupted and repeated.

Beside a worktree's folder `ID` in `home.worktrees` there may be:

    ID.partial     a marker, while the checkout is incomplete and must not be taken for an agent's work
    ID.index       the index of a snapshot that is being taken
    ID.setup       the record of what `setup` changed
    ID.merge       the record of a merge that Tower left with conflicts
    ID.copied      the names of the files that `copy` or a runner put there
    ID.submodules  why some submodules were left empty
    ID.HEX.gone    the folder itself, once its work is committed and it is being deleted
"""

import asyncio
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from tower.node.checkouts import checkout_of, common_dir, git_dir
from tower.node.jobs import Job, in_thread
from tower.node.workspaces import captures, copies, local_state, merges, setup_changes, snapshots, unfinished
from tower.node.workspaces.captures import Capture
from tower.node.workspaces.git import Git, GitFailed, readable
from tower.node.workspaces.interface import (
    ClosedWorktree,
    OpenedWorktree,
    StartingPoint,
    WorkspaceError,
    Worktree,
)
from tower.node.workspaces.setup_changes import SetupChanges
from tower.rules.files.paths import relative, within
from tower.rules.tasks.records import branch_ref

# Files go eight at a time, because on some disks each unlink waits for the device.
# Some tools, such as Go's module cache, make their folders read-only.
_DELETE = """
find "$1" -type f -print0 | xargs -0 -P 8 -n 500 rm -f --
rm -rf -- "$1" || { find "$1" -type d ! -perm -700 -exec chmod u+rwx {} ';'; rm -rf -- "$1"; }
"""


class WorktreeFolders:
    """Each method takes the git to use, which carries the request's limits."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._repaired: set[str] = set()

    async def starting_point(
        self, git: Git, work_dir: str, source: Worktree | None, revisions: Sequence[str]
    ) -> StartingPoint:
        repository = await in_thread(repository_of, work_dir)
        if source is not None:
            async with self._lock(folder := self.folder(source.id)):
                if await in_thread(is_complete, folder):
                    start = (await snapshots.take(git.at(folder), source.title)).commit
                    return StartingPoint(repository, await copies.purged(git.at(folder), start, source))
        for revision in revisions:
            if commit := await git.at(repository).tip(revision):
                return StartingPoint(repository, commit)
        if (branch := revisions[-1].removeprefix("refs/heads/")) != "HEAD":
            raise WorkspaceError(
                f"{repository} has no commit on {branch} to start from; make one, or set `into`"
            )
        raise WorkspaceError(f"{repository} has no commit to start from; make one")

    async def open(self, git: Git, worktree: Worktree, work_dir: str) -> OpenedWorktree:
        async with self._lock(folder := self.folder(worktree.id)):
            is_new = not (worktree.was_opened and await in_thread(is_complete, folder))
            if is_new:
                git = git.at(worktree.repository)
                await in_thread(_unlock_branch, worktree)
                if await git.tip(f"refs/heads/{worktree.branch}"):
                    await self.check_out(git, folder, worktree.branch)
                else:
                    await self.check_out(git, folder, worktree.base, "-b", worktree.branch)
        place = await in_thread(same_place, work_dir, worktree.repository, folder)
        return OpenedWorktree(folder, place, is_new)

    async def begin_setup(self, git: Git, worktree: Worktree, *, is_new: bool) -> None:
        async with self._lock(folder := self.folder(worktree.id)):
            record = await in_thread(setup_changes.read, folder)
            is_clean = is_new and not await in_thread(merges.in_progress, folder)
            changes, files = ([], {}) if is_clean else await snapshots.uncommitted(git.at(folder), record)
            work = [change.path for change in changes] + record.work_among(files)
            record = SetupChanges(is_running=True, earlier_work=work)
            await in_thread(setup_changes.write, folder, record)

    async def end_setup(self, git: Git, worktree: Worktree) -> None:
        async with self._lock(folder := self.folder(worktree.id)):
            if (record := await in_thread(setup_changes.read, folder)).is_running:
                changes, files = await snapshots.uncommitted(git.at(folder), SetupChanges())
                staged = []
                with suppress(GitFailed):  # the index is damaged
                    staged = await setup_changes.staged_changes(git.at(folder))
                await in_thread(setup_changes.write, folder, record.finished(changes, staged, files))

    async def merge(self, git: Git, worktree: Worktree, into: str, commit: str) -> tuple[str, ...]:
        async with self._lock(folder := self.folder(worktree.id)):
            if record := await in_thread(merges.in_progress, folder):
                return readable(record.conflicts)
            git = git.at(folder)
            if not await in_thread(is_complete, folder):
                await self.check_out(git.at(worktree.repository), folder, worktree.branch)
            elif await git("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=all"):
                return ()  # work has begun in it
            # A merge that is cut short must not be taken for an agent's work.
            # The lock comes first, since its first use acts on an earlier engine's markers.
            async with await self.repository_lock(worktree.repository):
                await in_thread(_marker(folder).touch)
            conflicts = await merges.begin(git, worktree.repository, into, commit, worktree.base)
            await in_thread(_marker(folder).unlink)
            if not conflicts:  # an earlier attempt may have left some
                conflicts = await unfinished.with_new_markers(git, commit, "HEAD")
            return readable(conflicts)

    async def tree(self, git: Git, worktree: Worktree) -> str | None:
        async with self._lock(folder := self.folder(worktree.id)):
            if not await in_thread(is_complete, folder):
                return None
            return (await snapshots.take(git.at(folder), worktree.title)).tree.name

    async def capture(self, git: Git, worktree: Worktree, earlier: Capture | None) -> Capture | None:
        """Commit an open worktree's work to no branch. If nothing has changed, the earlier capture will do."""
        async with self._lock(folder := self.folder(worktree.id)):
            if not await in_thread(is_complete, folder):
                return None
            return await captures.take(git.at(folder), worktree, earlier)

    async def set_aside(self, git: Git, worktree: Worktree, side_branch: str) -> bool:
        """Close a worktree onto another branch, which is kept only if something was uncommitted."""
        folder = self.folder(worktree.id)
        aside = Worktree(worktree.id, worktree.repository, side_branch, worktree.base, True, worktree.title)
        if await in_thread(is_complete, folder):
            aside = replace(aside, base=await git.at(folder)("rev-parse", "HEAD"))
        closed = await self.close(git, aside)
        if await in_thread(is_complete, folder):
            raise WorkspaceError(closed.fault)
        return closed.has_branch

    def ids(self) -> list[str]:
        """Blocks."""
        names = (name for name in os.listdir(self._root) if not name.startswith("scratch-"))
        return sorted(name for name in names if "." not in name)

    async def close(self, git: Git, worktree: Worktree) -> ClosedWorktree:
        git, tip, fault = git.at(worktree.repository), None, None
        async with self._lock(folder := self.folder(worktree.id)):
            try:
                await in_thread(_unlock_branch, worktree)
                if worktree.was_opened and await in_thread(is_complete, folder):
                    fault = await merges.conclude(git.at(folder))
                    worktree = await _rebased(git.at(folder), worktree)
                    tip = await snapshots.keep(git.at(folder), worktree)
                tip = tip or await git.tip(f"refs/heads/{worktree.branch}")
                if worktree.was_opened and tip:
                    own = await in_thread(_own_git_dir, worktree, folder)
                    private = git.with_index(f"{folder}.index")
                    fault = fault or await unfinished.fault(private, own, worktree.base, tip)
                    if await in_thread(unfinished.has_autostash, own) and fault:
                        return ClosedWorktree(True, f"{fault}; {folder} stays, since it has an autostash")
            except (WorkspaceError, OSError) as error:
                fault = f"its work could not be committed, so {folder} stays: {error}"
                return ClosedWorktree(worktree.was_opened, fault)
            await self.remove(git, folder)
            if is_unused := tip == worktree.base and not worktree.keeps_branch:
                async with await self.repository_lock(worktree.repository):
                    await git("branch", "--delete", "--force", worktree.branch, graceful=True)
        return ClosedWorktree(tip is not None and not is_unused, fault, is_unfinished=fault is not None)

    async def delete_leftovers(self, git: Git, worktree: str = "*") -> None:
        for folder in await in_thread(lambda: list(Path(self._root).glob(f"{worktree}.*.gone"))):
            await _delete(git, str(folder))

    async def check_out(self, git: Git, folder: str, revision: str, *options: str) -> None:
        """Make a worktree of the repository that `git` is at, in place of whatever is in the folder."""
        await in_thread(_refuse_redirection, git.folder)
        await self._discard(git, folder)
        await in_thread(_marker(folder).touch)
        start = (*options, folder, revision)
        # Only the registration is serialised. The checkout, which runs the repository's filters, is not.
        async with await self.repository_lock(git.folder):
            await git("worktree", "add", "--no-checkout", "--force", "--force", "--quiet", *start)
        await local_state.link_filter_state(git.at(folder), git.folder)
        await git.at(folder)("reset", "--hard", "--no-recurse-submodules", "--quiet")
        await local_state.copy_submodules(git.at(folder), git.folder)
        await in_thread(_marker(folder).unlink)

    async def remove(self, git: Git, folder: str) -> None:
        """Delete a worktree of the repository that `git` is at, with whatever it holds."""
        await self._discard(git, folder)
        async with await self.repository_lock(git.folder):
            with suppress(GitFailed):  # it is not registered
                await git("worktree", "remove", "--force", "--force", folder)

    async def _discard(self, git: Git, folder: str) -> None:
        """Delete a worktree's folder. It is renamed first, so that a half-deleted one is never committed."""
        await in_thread(_rename_for_deletion, folder)
        for forget in (setup_changes.delete, merges.forget, copies.forget, local_state.forget):
            await in_thread(forget, folder)
        if await in_thread(_marker(folder).exists):
            async with await self.repository_lock(git.folder):
                await in_thread(_unregister_partial, git.folder, folder)
        await self.delete_leftovers(git, os.path.basename(folder))

    async def repository_lock(self, repository: str) -> asyncio.Lock:
        """Git fails if it lists a repository's worktrees while one is being added or removed."""
        lock = self._lock(shared := await in_thread(lambda: os.path.realpath(common_dir(repository))))
        if shared not in self._repaired:
            async with lock:
                if shared not in self._repaired:
                    await in_thread(_unregister_interrupted, shared, self._root)
                    self._repaired.add(shared)
        return lock

    def _lock(self, path: str) -> asyncio.Lock:
        return self._locks.setdefault(path, asyncio.Lock())

    def folder(self, worktree: str) -> str:
        return f"{self._root}/{worktree}"


async def _rebased(git: Git, worktree: Worktree) -> Worktree:
    """Move a worktree's base past what it has merged from its target, which is no part of its work."""
    if worktree.into:
        with suppress(GitFailed):  # the target is gone
            # Given three commits, this finds the newest that the first shares with either of the others.
            base = await git("merge-base", "HEAD", branch_ref(worktree.into), worktree.base)
            if base != worktree.base:
                await snapshots.accept_files_of(git, base)
                return replace(worktree, base=base, keeps_branch=True)
    return worktree


async def _delete(git: Git, folder: str) -> None:
    """Delete a tree in another process. What is left after a failure is tried again by the next engine."""
    path = os.pathsep.join(filter(None, (os.defpath, git.environment.get("PATH"))))
    with suppress(OSError):
        await git.jobs.run(Job(("sh", "-c", _DELETE, "sh", folder), {"PATH": path}, git.limits))


def _marker(folder: str) -> Path:
    return Path(f"{folder}.partial")


def is_complete(folder: str) -> bool:
    return os.path.isdir(folder) and not _marker(folder).exists()


def _own_git_dir(worktree: Worktree, folder: str) -> str:
    """Return a worktree's git folder, which is still there if an engine died while deleting the files."""
    if os.path.isdir(folder):
        return git_dir(folder)
    return f"{common_dir(worktree.repository)}/worktrees/{worktree.id}"


def _rename_for_deletion(folder: str) -> None:
    with suppress(FileNotFoundError):
        os.replace(folder, f"{folder}.{os.urandom(3).hex()}.gone")


def repository_of(work_dir: str) -> str:
    if (repository := checkout_of(os.path.realpath(work_dir))) is None:
        raise WorkspaceError(
            f'{work_dir} is in no git repository; run `git init`, or use `workspace = "shared"`'
        )
    _refuse_redirection(repository)
    return repository


def _refuse_redirection(repository: str) -> None:
    if os.path.lexists(planted := f"{repository}/.git/commondir"):
        raise WorkspaceError(f"{planted} would have git take its settings from elsewhere; delete it")


def same_place(work_dir: str, repository: str, folder: str) -> str:
    real = os.path.realpath(work_dir)
    if not within(real, repository):
        return real
    name = relative(real, repository)
    if not within(place := os.path.realpath(f"{folder}/{name}"), os.path.realpath(folder)):
        raise WorkspaceError(f"the working folder {name} has become a link that leads out of the worktree")
    return place


def _unlock_branch(worktree: Worktree) -> None:
    """Delete the lock that a killed git left on the worktree's branch. No run is alive to hold it."""
    with suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(f"{common_dir(worktree.repository)}/refs/heads/{worktree.branch}.lock")


def _unregister_partial(repository: str, folder: str) -> None:
    """Delete git's record of an interrupted checkout. Git cannot, if the record is half written."""
    shutil.rmtree(f"{common_dir(repository)}/worktrees/{os.path.basename(folder)}", ignore_errors=True)
    _marker(folder).unlink()


def _unregister_interrupted(shared: str, root: str) -> None:
    """Delete git's records of an earlier engine's interrupted checkouts. A half-written one fails every other."""
    for marker in Path(root).glob("*.partial"):
        shutil.rmtree(f"{shared}/worktrees/{marker.stem}", ignore_errors=True)
