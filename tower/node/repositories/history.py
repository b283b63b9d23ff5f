"""Answers questions about commits. Nothing here changes a repository."""

import re
from collections.abc import Sequence
from contextlib import suppress

from tower.node.jobs import in_thread
from tower.node.repositories.interface import Measurement
from tower.node.workspaces.git import Git, GitFailed, readable
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.tasks.records import branch_ref

TRAILER = "Tower-Task"
COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_NUMSTAT = re.compile(r"(\d+|-)\t(\d+|-)\t(?:\0([^\0]*)\0)?([^\0]*)\0")
"""Lines added and removed, the old name if the file was renamed, and its name."""


def revision_of(into: str) -> str:
    """Return a target's full name, which no tag can shadow and no command can take for an option."""
    return into if COMMIT.fullmatch(into) else branch_ref(into)


async def measure(git: Git, branch: str, into: str) -> Measurement | None:
    own, target = revision_of(branch), revision_of(into)
    try:
        answer = await git("rev-parse", f"{own}^{{tree}}", f"{target}...{own}", "--")
    except GitFailed:
        found = await git.resolve([own, target])
        if own not in found:
            return None
        if target not in found:
            raise no_target(git, into) from None
        raise
    tree, tip, _, *bases = answer.split()[:-1]
    if not bases:
        raise WorkspaceError(f"{branch} and {into} share no history")
    base = bases[0].removeprefix("^")
    compare = ("diff-tree", "-r", "-z", "--ignore-submodules=none")
    try:
        listing = await git.without_fetching()(*compare, "--numstat", "--find-renames", base, tip, "--")
    except GitFailed:  # a partial clone lacks a file's contents, so lines cannot be counted
        names = await git(*compare, "--name-only", "--no-renames", base, tip, "--")
        return Measurement(base, tip, tree, await in_thread(readable, names.split("\0")[:-1]), 0, 0)

    def total() -> Measurement:
        rows = _NUMSTAT.findall(listing)
        added, removed = (sum(int(row[column]) for row in rows if row[column] != "-") for column in (0, 1))
        return Measurement(
            base, tip, tree, readable(name for row in rows for name in row[2:] if name), added, removed
        )

    return await in_thread(total)


async def reachable(git: Git, into: str, commits: Sequence[str]) -> set[str]:
    target = revision_of(into)
    found = await git.resolve([target, *commits])
    if target not in found:
        return set()
    present = {commit: found[commit] for commit in commits if commit in found}
    outside: set[str] = set()
    if others := set(present.values()) - {found[target]}:
        walk = "".join(f"{name}\n" for name in (*others, f"^{found[target]}"))
        outside = set((await git("rev-list", "--stdin", stdin=walk.encode())).split())
    return {commit for commit, name in present.items() if name not in outside}


async def authorship(git: Git, base: str, tip: str) -> list[str]:
    options = ("--ignore-missing", "--first-parent", "--no-merges", "--no-commit-header")
    listing = await git("rev-list", *options, "--format=%ae %at %s", tip, f"^{base}", "--")
    return listing.split("\n") if listing else []


async def merged_tasks(git: Git, into: str, since: Sequence[str]) -> dict[str, str]:
    shared = list(set(since))
    if len(shared) > 1:
        commits, shared = shared, []
        with suppress(GitFailed):  # one is gone or they share nothing, so all is searched
            shared = (await git("merge-base", "--octopus", *commits)).split()
    listing = await git.with_settings("trailer.separators=:", "i18n.logOutputEncoding=UTF-8")(
        "rev-list",
        "--ignore-missing",
        "--no-commit-header",
        f"--grep=^{TRAILER}:",
        f"--format=%H %(trailers:key={TRAILER},valueonly,unfold,separator=%x20)",
        revision_of(into),
        *(f"^{commit}" for commit in shared),
        "--",
    )
    # The oldest commit comes last, and so is the one that is kept.
    return {task: line.split()[0] for line in listing.split("\n") for task in line.split()[1:]}


def no_target(git: Git, into: str) -> WorkspaceError:
    return WorkspaceError(f"{git.folder} has no branch {into}; make it, or change the pipeline's `into`")
