"""Finds what shows a worktree's work to be unfinished: a git operation in progress, or new conflict markers."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote, unquote_to_bytes

from tower.node.jobs import in_thread
from tower.node.workspaces.git import Change, Git, GitFailed, listed

_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "`git am`",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
}
_AUTOSTASHES = ("rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH")
_MARKER = "^(<<<<<<<|>>>>>>>) "


async def fault(git: Git, own_git_dir: str, base: str, tip: str) -> str | None:
    """Say why the work up to `tip` is unfinished, if it is. The worktree's folder need not exist any more."""
    git = git.without_fetching()
    causes = []
    if begun := await in_thread(operation, own_git_dir):
        paths = []
        with suppress(GitFailed):  # the index is damaged
            paths = await git.with_index(f"{own_git_dir}/index").unmerged()
        conflicts = f", with conflicts in {listed(paths)}" if paths else ""
        causes.append(f"its worktree was left in an unfinished {begun}{conflicts}")
    if tip != base and (paths := await with_new_markers(git, base, tip)):
        causes.append(f"its work adds conflict markers to {listed(paths)}")
    return "; ".join(causes) or None


def operation(own_git_dir: str) -> str | None:
    """Name the git operation that a checkout is in the middle of."""
    state = _first_present(own_git_dir, tuple(_OPERATIONS))
    return state and _OPERATIONS[state]


def has_autostash(own_git_dir: str) -> bool:
    """Whether an operation has set changes aside, which only the worktree's own git folder refers to."""
    return _first_present(own_git_dir, _AUTOSTASHES) is not None


async def with_new_markers(git: Git, base: str, tip: str) -> list[str]:
    async def count(entry: str) -> int:
        mode, name = entry.split()
        content = await git.raw("cat-file", "blob", name) if mode.startswith("100") else b""
        if b"\0" in content[:8000]:
            return 0
        return len(await in_thread(re.compile(_MARKER.encode(), re.MULTILINE).findall, content))

    try:
        changes = await _search(git, base, tip)
    except GitFailed:
        changes = await _search_present(git, base, tip)
    return [change.path for change in changes if await count(change.new) > await count(change.old)]


async def _search(git: Git, old: str, new: str) -> list[Change]:
    """Return the changes that add or remove a marker. Fails if a blob is missing."""
    # `--text`, because lock files often have the attribute `-diff`.
    search = ("-r", "--find-renames", "--diff-filter=d", "--text", "--no-textconv", f"-G{_MARKER}")
    return await git.changes("diff-tree", *search, old, new)


async def _search_present(git: Git, base: str, tip: str) -> list[Change]:
    """Search two flat trees that hold only the changed files whose blobs are present."""
    listing = ("--objects", "--no-object-names", "--no-walk", "--missing=print", base, tip, "--")
    objects = await git("rev-list", *listing)
    changes = await git.changes("diff-tree", "-r", "--no-renames", base, tip)
    missing = set(await in_thread(re.compile(r"^\?(\w+)", re.MULTILINE).findall, objects))

    def tree(entries: dict[str, str]) -> bytes:
        return "".join(
            f"{entry.replace(' ', ' blob ')}\t{quote(os.fsencode(path), safe='')}\n"
            for path, entry in entries.items()
            if entry.startswith("100") and entry.split()[1] not in missing
        ).encode()

    old = await git("mktree", stdin=await in_thread(tree, {each.path: each.old for each in changes}))
    new = await git("mktree", stdin=await in_thread(tree, {each.path: each.new for each in changes}))
    found = await _search(git, old, new)
    return [replace(change, path=os.fsdecode(unquote_to_bytes(change.path))) for change in found]


def _first_present(folder: str, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if os.path.lexists(f"{folder}/{name}")), None)
