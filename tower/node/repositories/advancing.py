"""Moves a target branch forward, along with the checkout that has it.

`git merge --ff-only` moves whichever branch is checked out when it runs, from wherever that branch is, and
locks it only after changing the files. So Tower does the same steps in a safer order: it locks the branch at
the commit that it expects, updates the files and the index, and then commits the move.
"""

import asyncio
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from tower.node.checkouts import git_dir
from tower.node.jobs import in_thread
from tower.node.repositories import history
from tower.node.repositories.branches import BranchUse
from tower.node.repositories.interface import Advance, AdvanceResult
from tower.node.workspaces import unfinished
from tower.node.workspaces.git import GITLINK, NO_ENTRY, Change, Git, GitFailed, listed, readable

_REASON = "tower: merge"
_MOST_PATHSPECS = 200
_LOCK_WAITS = (0.02, 0.05, 0.1, 0.3)
"""Editors and shell prompts lock the index for a moment, all the time."""
# `update-ref` gives the move up if its input ends before `commit`. Its lock covers HEAD too.
_FAST_FORWARD = """
mkfifo replies && exec 3>&1 || exit
{
    printf 'start\\nupdate %s %s %s\\nprepare\\n' "$ref" "$new" "$old"
    read -r reply && read -r reply && [ "$("$@" symbolic-ref HEAD)" = "$ref" ] || exit
    "$@" update-index -q --ignore-submodules --refresh >&2
    "$@" read-tree -m -u --no-recurse-submodules "$old" "$new" >&2 || exit
    echo commit && read -r reply && echo "$reply" >&3
} <replies | "$@" update-ref -m "$reason" --stdin >replies
[ -s stdout ]
"""


async def advance(git: Git, into: str, old: str, new: str, uses: Sequence[BranchUse]) -> Advance:
    ref = f"refs/heads/{into}"
    # The settings that would change the operator's index are put back.
    git = replace(git, as_user=True).with_settings("core.untrackedCache=keep")
    try:
        held = await _move(git, ref, old, new, [use for use in uses if use.ref == ref])
    except GitFailed as error:
        held = _held(f"{into} cannot be moved: {error}")
    if held is None:
        return Advance(AdvanceResult.ADVANCED)
    if await git.tip(ref) == old:
        return held
    return Advance(
        AdvanceResult.ADVANCED if await history.reachable(git, into, [new]) else AdvanceResult.MOVED
    )


async def _move(git: Git, ref: str, old: str, new: str, uses: Sequence[BranchUse]) -> Advance | None:
    """Move the ref, or say what is in the way."""
    into = ref.removeprefix("refs/heads/")
    if not uses:
        await replace(git, detached=True)("update-ref", "-m", _REASON, ref, new, old)
        return None
    for use in uses:
        if operation := use.operation or await in_thread(unfinished.operation, git_dir(use.checkout)):
            return _held(f"{use.checkout} is in the middle of a {operation} on {into}; finish it or abort it")
    if len(uses) > 1:
        checkouts = listed(use.checkout for use in uses)
        return _held(
            f"{into} is checked out more than once ({checkouts}); switch all but one to another branch"
        )
    git = git.at(uses[0].checkout)
    changes = await git.changes("diff-tree", "-r", old, new)
    if await _stays(lock := f"{await in_thread(git_dir, git.folder)}/index.lock"):
        return _held(
            f"another git command holds {lock}; let it finish, or delete that file if none is running"
        )
    if files := await _uncommitted(git, changes) | await in_thread(_untracked, git.folder, changes):
        detail = f"merging would overwrite {listed(files)} in {git.folder}; commit, stash or move what you have there"
        return _held(detail, readable(files))
    await replace(git, detached=True).script(_FAST_FORWARD, ref=ref, old=old, new=new, reason=_REASON)
    return None


def _held(detail: str, files: tuple[str, ...] = ()) -> Advance:
    return Advance(AdvanceResult.HELD, detail, files)


async def _stays(lock: str) -> bool:
    for wait in (0, *_LOCK_WAITS):
        await asyncio.sleep(wait)
        if not await in_thread(os.path.lexists, lock):
            return False
    return True


async def _uncommitted(git: Git, changes: Sequence[Change]) -> set[str]:
    """Return the changed paths that the checkout has changed too, in its index or its files."""
    wanted = {change.path: change.new for change in changes}
    paths = list(wanted) if len(wanted) <= _MOST_PATHSPECS else []
    options = ("--porcelain=v2", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=all")
    found = set()
    for line in (await git("status", *options, "--", *paths)).split("\0"):
        if line.startswith("u "):  # git moves nothing while any path is unmerged
            found.add(line.split(" ", 10)[10])
        elif line.startswith("1 "):
            _, state, _, _, mode, _, _, staged, path = line.split(" ", 8)
            is_as_wanted = state.endswith(".") and wanted.get(path) == f"{mode} {staged}"
            if path in wanted and not is_as_wanted:
                found.add(path)
    return found


def _untracked(checkout: str, changes: Sequence[Change]) -> set[str]:
    """Return what lies where a new file would go. Git would overwrite it if it is ignored."""
    tracked = {change.path for change in changes if not change.old.startswith(NO_ENTRY)}
    found: set[str] = set()
    for change in changes:
        was_file = not change.old.startswith((NO_ENTRY, GITLINK))
        if not was_file and not change.new.startswith(NO_ENTRY):
            found.update(_occupants(checkout, change.path, is_folder=change.new.startswith(GITLINK)))
    return found - tracked


def _occupants(checkout: str, path: str, *, is_folder: bool) -> Iterator[str]:
    for step in (*map(str, reversed(PurePosixPath(path).parents[:-1])), path):
        place = f"{checkout}/{step}"
        if os.path.islink(place) or not os.path.isdir(place):
            if os.path.lexists(place):
                yield step
            return
    if not is_folder:
        for name in os.listdir(f"{checkout}/{path}"):
            yield from _occupants(checkout, f"{path}/{name}", is_folder=False)
