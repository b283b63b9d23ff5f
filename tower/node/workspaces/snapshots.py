"""Commits all that is in a worktree, without touching its index or running any of its programs.

The commit holds each file that is in `HEAD`, is not ignored, or is staged, less what only `setup` changed
and what `copy` put there. It is built in a copy of the worktree's index, whose cached file times spare git
from hashing what has not changed. An agent can write that index, so the copy is reset to `HEAD`, its flags
are cleared, and it is dropped if it is damaged.
"""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tower.node.checkouts import git_dir
from tower.node.jobs import in_thread
from tower.node.workspaces import copies, setup_changes, submodule_files
from tower.node.workspaces.git import GITLINK, Change, Git, GitFailed
from tower.node.workspaces.interface import WorkspaceError, Worktree
from tower.node.workspaces.setup_changes import SetupChanges
from tower.process.readable import IfReadable

_UNUSUAL_ENTRY = re.compile(rb"\0(?!H 1[02])(.) ([^\t]*)\t([^\0]*)")
"""In `ls-files -z -v --stage`: the tag, details and name of all but files and links that have no flag."""


@dataclass(frozen=True)
class _WrittenTree:
    name: str
    submodules: list[str]
    """Their folders, at any depth, whether or not they are checked out."""
    may_lack_staged_files: bool
    """Git could not read the index, and there are ignored files, any of which may have been staged."""


@dataclass(frozen=True)
class Snapshot:
    commit: str
    """On no branch. It is `head` if nothing is uncommitted."""
    head: str
    tree: _WrittenTree


@dataclass(frozen=True)
class _Entries:
    """The entries of an index that need care. The lists of bytes are input for `update-index --index-info`."""

    submodules: list[str]
    """Those that have a folder."""
    flagged: list[bytes]
    """Git is told not to look at these: assume-unchanged, or skip-worktree with the file present."""
    skipped: list[bytes]
    """Skip-worktree with no file: left out by a sparse checkout, or else deleted."""


async def take(git: Git, title: str) -> Snapshot:
    """Commit the worktree as it is."""
    tree = await _tree(git, await in_thread(setup_changes.read, git.folder))
    head, committed = (await git("rev-parse", "HEAD", "HEAD^{tree}")).split()
    if tree.name == committed:
        return Snapshot(head, head, tree)
    origin = f"Keep what {os.path.basename(git.folder)} left uncommitted"
    message = "\n\n".join(filter(None, (title.replace("\0", "").strip(), origin))) + "\n"
    commit = await git(
        "commit-tree", "--no-gpg-sign", "-p", head, tree.name, stdin=message.encode(errors="replace")
    )
    return Snapshot(commit, head, tree)


async def uncommitted(git: Git, setup: SetupChanges) -> tuple[list[Change], dict[str, str]]:
    """Return how the worktree differs from `HEAD`, less `setup`'s changes, and all `submodule_files.digests`."""
    tree = await _tree(git, setup)
    files = await in_thread(submodule_files.digests, git.folder, tree.submodules)
    return await _differences(git, "HEAD", tree.name), files


async def with_branch(git: Git, snapshot: Snapshot, tip: str | None) -> str:
    """Return a snapshot's commit, joined with the branch's tip if an agent left the branch after committing."""
    commit = snapshot.commit
    if not (tip and tip != snapshot.head and await git("rev-list", "--max-count=1", tip, f"^{commit}")):
        return commit
    message = f"Keep both lines of {os.path.basename(git.folder)}'s work"
    parents = ("-p", commit, "-p", tip)
    return await git("commit-tree", "--no-gpg-sign", *parents, "-m", message, f"{commit}^{{tree}}")


async def keep(git: Git, worktree: Worktree) -> str:
    """Put the worktree's work on its branch, and return the tip. Raises if deleting the folder would lose any."""
    snapshot, branch, base = await take(git, worktree.title), worktree.branch, worktree.base
    tip = await git.tip(ref := f"refs/heads/{branch}")
    commit = await with_branch(git, snapshot, tip)
    # Against `HEAD` too: a submodule that was not updated after a merge would be moved back.
    starts = {base, snapshot.head} - {commit}
    for change in [change for start in starts for change in await _differences(git, start, commit)]:
        if change.new.startswith(GITLINK):
            raise WorkspaceError(
                f"it holds another repository, {change.path!r}, whose files no commit here would keep"
            )
    commit = await copies.purged(git, commit, worktree)
    if commit != tip:
        # An agent can make its branch a symbolic ref to one that it could not move itself.
        await git("update-ref", "--no-deref", ref, commit, tip or "")
    if snapshot.tree.may_lack_staged_files:
        raise WorkspaceError("its index is damaged, so git cannot tell which ignored files were staged")
    setup = await in_thread(setup_changes.read, git.folder)
    for submodule in snapshot.tree.submodules:
        if unsaved := await _unsaved_in(git.at(submodule), git.folder, setup):
            raise WorkspaceError(f"the submodule {submodule} {unsaved}, which no commit here would keep")
    return commit


async def accept_files_of(git: Git, base: str) -> None:
    """Stop leaving out the files from `setup` and `copy` that a new base tracks, since that would delete them."""
    setup, copied = (
        await in_thread(setup_changes.read, git.folder),
        await in_thread(copies.recorded, git.folder),
    )
    if setup.made or copied:
        tracked = set((await git("ls-tree", "-r", "-z", "--name-only", base)).split("\0"))
        await in_thread(setup_changes.write, git.folder, setup.without(setup.made & tracked))
        await in_thread(copies.record, git.folder, [name for name in copied if name not in tracked])


async def _unsaved_in(submodule: Git, worktree: str, setup: SetupChanges) -> str | None:
    """Say what work a submodule's folder holds, if any."""
    if not await in_thread(os.path.lexists, f"{submodule.folder}/.git"):
        files = await in_thread(submodule_files.digests, worktree, [submodule.folder])
        return "is not initialised and has files" if setup.work_among(files) else None
    if await submodule("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"):
        return "has changes"
    own = ("--branches", "--glob=refs/stas[h]", "--not", "--remotes", "--tags", "HEAD", "--")
    return "has a branch or stash of its own" if await submodule("rev-list", "--max-count=1", *own) else None


async def _differences(git: Git, old: str, new: str) -> list[Change]:
    # Git would read the worktree's index, which may be large or damaged. This one does not exist.
    return await git.with_index(f"{git.folder}.index").changes("diff-tree", "-r", old, new)


async def _tree(git: Git, setup: SetupChanges) -> _WrittenTree:
    index = f"{git.folder}.index"
    try:
        if await in_thread(_copy_index, git.folder, index):
            with suppress(GitFailed):
                return await _write_tree(git, index, setup, is_copy=True)
        await in_thread(_delete_index, index)
        return await _write_tree(git, index, setup, is_copy=False)
    finally:
        await in_thread(_delete_index, index)


async def _write_tree(git: Git, index: str, setup: SetupChanges, *, is_copy: bool) -> _WrittenTree:
    private = git.with_index(index)
    forced, may_lack = b"", False
    staged = ("diff-index", "--cached", "--quiet", "--ignore-submodules=none", "HEAD", "--")
    if not is_copy:
        await private("read-tree", "HEAD")
        try:
            forced = await _staged_though_ignored(git)
        except GitFailed:
            may_lack = bool(
                await private.raw("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
            )
    elif await private.lookup(*staged) is None:
        forced = await _staged_though_ignored(private)
        await private("read-tree", "--reset", "HEAD")
    entries = await _entries(private)
    submodules = await _checked_submodules(git, entries.submodules)
    is_sparse = await git.lookup("config", "--type=bool", "core.sparseCheckout") == "true"
    if unflagged := entries.flagged + ([] if is_sparse else entries.skipped):
        # Entering them again clears their flags and their cached times.
        await private("update-index", "-z", "--index-info", stdin=b"".join(unflagged))
    add = ("add", "--sparse") if is_sparse else ("add",)
    await private(*add, "--all")
    if forced:
        await private(*add, "--force", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=forced)
    await copies.leave_out(git, index)
    submodules += await _checked_submodules(git, await setup_changes.leave_out(git, index, setup))
    return _WrittenTree(await private("write-tree"), submodules, may_lack)


async def _staged_though_ignored(git: Git) -> bytes:
    """Return the names of the new, ignored files that are staged, each ending in a NUL."""
    new = await git.raw("diff-index", "-z", "--cached", "--name-only", "--diff-filter=A", "HEAD", "--")
    if not new:
        return b""
    ignored = await git.raw("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")

    def existing() -> bytes:
        both = sorted(set(ignored.split(b"\0")) & set(new.split(b"\0")))
        folder = os.fsencode(git.folder)
        return b"".join(name + b"\0" for name in both if os.path.isfile(folder + b"/" + name))

    return await in_thread(existing)


async def _entries(git: Git) -> _Entries:
    listing = await git.raw("ls-files", "-z", "-v", "--stage")

    def sort() -> _Entries:
        entries = _Entries([], [], [])
        for match in _UNUSUAL_ENTRY.finditer(b"\0" + listing):
            tag, details, name = match.groups()
            path, entry = f"{git.folder}/{os.fsdecode(name)}", b"%s\t%s\0" % (details, name)
            if details.startswith(GITLINK.encode()) and os.path.isdir(path) and not os.path.islink(path):
                entries.submodules.append(path)
            if tag in b"Ss" and not os.path.lexists(path):
                entries.skipped.append(entry)
            elif tag in b"Ssh":
                entries.flagged.append(entry)
        return entries

    return await in_thread(sort)


async def _checked_submodules(git: Git, paths: list[str]) -> list[str]:
    """Return these submodules and theirs. Git looks into each, under settings that an agent can write."""
    found: list[str] = []
    for path in paths:
        found.append(path)
        if not await in_thread(os.path.lexists, f"{path}/.git"):
            continue
        inner = git.at(path)
        settings = await inner("config", "--list", "--show-scope", "--name-only")
        if any(f"\n{scope}\tfilter." in f"\n{settings}" for scope in ("local", "worktree")):
            raise WorkspaceError(f"the submodule {path} names a filter of its own, which git would run")
        found += await _checked_submodules(git, (await _entries(inner)).submodules)
    return found


def _copy_index(folder: str, copy: str) -> bool:
    """Copy a worktree's index, unless it is missing or fails its checksum, which git does not verify."""
    _delete_index(copy)
    original = Path(git_dir(folder), "index")
    content = None
    with IfReadable():
        if original.is_file():
            with original.open("rb") as file:
                written_at, content = os.fstat(file.fileno()).st_mtime_ns, memoryview(file.read())
    if content is None or not any(
        # With `index.skipHash` the checksum is all zeros.
        content[-size:] in (bytes(size), hashlib.new(name, content[:-size], usedforsecurity=False).digest())
        for name, size in (("sha1", 20), ("sha256", 32))
    ):
        return False
    Path(copy).write_bytes(content)
    # Git distrusts the cached times of files that are as new as the index, so the copy must be no newer.
    os.utime(copy, ns=(written_at, written_at))
    return True


def _delete_index(index: str) -> None:
    for path in (index, f"{index}.lock"):
        Path(path).unlink(missing_ok=True)
