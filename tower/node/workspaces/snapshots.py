"""Commits all that is in a worktree, without touching its index or running any of its programs.

The commit holds each file that is in `HEAD`, is not ignored, or is staged. It is built in a copy of the
worktree's index, whose cached file times spare git from hashing what has not changed. An agent can write
that index, so the copy is reset to `HEAD`, its flags are cleared, and it is dropped if it is damaged.
"""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tower.node.checkouts import git_dir
from tower.node.jobs import in_thread
from tower.node.workspaces.git import Git, GitFailed
from tower.node.workspaces.interface import WorkspaceError

_GITLINK = b"160000"
_UNUSUAL_ENTRY = re.compile(rb"\0(?!H 1[02])(.) ([^\t]*)\t([^\0]*)")
"""In `ls-files -z -v --stage`: the tag, details and name of all but files and links that have no flag."""
_ADDED_GITLINK = re.compile(rb"^:\d+ 160000 ", re.MULTILINE)


@dataclass(frozen=True)
class Snapshot:
    commit: str
    """On no branch. It is `head` if nothing is uncommitted."""
    head: str
    submodules: list[str]
    may_lack_staged_files: bool
    """Git could not read the index, and there are ignored files, any of which may have been staged."""


@dataclass(frozen=True)
class _Entries:
    """The entries of an index that need care. The lists of bytes are input for `update-index --index-info`."""

    submodules: list[str]
    """Those that are checked out."""
    flagged: list[bytes]
    """Git is told not to look at these: assume-unchanged, or skip-worktree with the file present."""
    skipped: list[bytes]
    """Skip-worktree with no file: left out by a sparse checkout, or else deleted."""


async def take(git: Git) -> Snapshot:
    """Commit the worktree as it is."""
    index = f"{git.folder}.index"
    written = None
    try:
        if await in_thread(_copy_index, git.folder, index):
            with suppress(GitFailed):
                written = await _write_tree(git, index, is_copy=True)
        if written is None:
            await in_thread(_delete_index, index)
            written = await _write_tree(git, index, is_copy=False)
    finally:
        await in_thread(_delete_index, index)
    tree, submodules, may_lack = written
    head, committed = (await git("rev-parse", "HEAD", "HEAD^{tree}")).split()
    if tree == committed:
        return Snapshot(head, head, submodules, may_lack)
    message = f"Keep what {os.path.basename(git.folder)} left uncommitted"
    commit = await git("commit-tree", "--no-gpg-sign", "-p", head, "-m", message, tree)
    return Snapshot(commit, head, submodules, may_lack)


async def keep(git: Git, branch: str, base: str) -> str:
    """Put the worktree's work on its branch, and return the tip. Raises if deleting the folder would lose any."""
    snapshot = await take(git)
    commit, ref = snapshot.commit, f"refs/heads/{branch}"
    tip = await git.tip(ref)
    if tip and tip != snapshot.head and await git("rev-list", "--max-count=1", tip, f"^{commit}"):
        # An agent left the branch after committing to it; both lines of work are kept.
        message = f"Keep both lines of {os.path.basename(git.folder)}'s work"
        parents = ("-p", commit, "-p", tip)
        commit = await git("commit-tree", "--no-gpg-sign", *parents, "-m", message, f"{commit}^{{tree}}")
    if commit != base:
        # It would read the worktree's index, which may be large or damaged. This one does not exist.
        added = await git.with_index(f"{git.folder}.index").raw(
            "diff-tree", "-r", "--diff-filter=AM", base, commit
        )
        if await in_thread(_ADDED_GITLINK.search, added):
            raise WorkspaceError("it holds another repository, whose files no commit here would keep")
    if commit != tip:
        await git("update-ref", ref, commit, tip or "")
    if snapshot.may_lack_staged_files:
        raise WorkspaceError("its index is damaged, so git cannot tell which ignored files were staged")
    for submodule in snapshot.submodules:
        if await git.at(submodule)("status", "--porcelain", "--untracked-files=normal"):
            raise WorkspaceError(f"the submodule {submodule} has changes, which no commit here would keep")
    return commit


async def _write_tree(git: Git, index: str, *, is_copy: bool) -> tuple[str, list[str], bool]:
    """Return the tree of the worktree's files, its submodules, and whether it may lack staged files."""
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
    has_flags = entries.flagged or entries.skipped
    is_sparse = has_flags and await git.lookup("config", "--type=bool", "core.sparseCheckout") == "true"
    if unflagged := entries.flagged + ([] if is_sparse else entries.skipped):
        # Entering them again clears their flags and their cached times.
        await private("update-index", "-z", "--index-info", stdin=b"".join(unflagged))
    add = ("add", "--sparse") if is_sparse else ("add",)
    await private(*add, "--all")
    if forced:
        await private(*add, "--force", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=forced)
    return await private("write-tree"), submodules, may_lack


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
            if details.startswith(_GITLINK) and os.path.lexists(f"{path}/.git"):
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
        inner = git.at(path)
        settings = await inner("config", "--list", "--show-scope", "--name-only")
        if any(f"\n{scope}\tfilter." in f"\n{settings}" for scope in ("local", "worktree")):
            raise WorkspaceError(f"the submodule {path} names a filter of its own, which git would run")
        found += (path, *await _checked_submodules(git, (await _entries(inner)).submodules))
    return found


def _copy_index(folder: str, copy: str) -> bool:
    """Copy a worktree's index, unless it is missing or fails its checksum, which git does not verify."""
    _delete_index(copy)
    original = Path(git_dir(folder), "index")
    try:
        if not original.is_file():
            return False
        with original.open("rb") as file:
            written_at, content = os.fstat(file.fileno()).st_mtime_ns, memoryview(file.read())
    except OSError:
        return False
    if not any(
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
