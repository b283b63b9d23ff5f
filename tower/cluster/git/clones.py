"""A node's clone of one of the engine's repositories. Each function takes a git that is at the clone.

Its own checkout has the files of the commit that the operator has checked out, with a detached HEAD.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tower.cluster.git import filters
from tower.node.jobs import in_thread
from tower.node.repositories import branches, bundles
from tower.node.repositories.bundles import Holdings
from tower.node.workspaces.git import Git
from tower.node.workspaces.local_state import declared_submodules
from tower.text import one_line

_RECEIVED = "refs/tower/received"
_MOST_TIPS = 500
_NO_LFS = {f"filter.lfs.{key}": "" for key in ("process", "smudge", "clean")} | {
    "filter.lfs.required": "false"
}
"""LFS would keep a new file's contents on the node, and commit only a pointer to them."""


@dataclass(frozen=True)
class Likeness:
    """What a clone takes over from the engine's repository, besides commits."""

    head: str | None
    refs: Mapping[str, str]
    """The target, and the branch that the operator has checked out."""
    name: str
    email: str


async def create(git: Git, commit: str) -> None:
    """Make the clone, or clear what a killed git left in it. No other request may be changing its refs."""
    await git.jobs.recover()
    await in_thread(os.makedirs, git.folder, 0o700, True)
    await in_thread(_delete, git.folder, ("config.lock", "HEAD.lock", "refs/tower/**/*.lock"))
    await _drop_partial_packs(git)
    options = (f"--object-format={bundles.object_format(commit)}", "--initial-branch=tower-unborn")
    await git("init", "--quiet", "--template=", *options)
    await configure(git, _NO_LFS)


async def configure(git: Git, settings: Mapping[str, str]) -> None:
    for key, value in settings.items():
        if await git.lookup("config", "--local", "--", key) != value:
            await git("config", "--local", "--replace-all", "--", key, value)


async def holdings(git: Git) -> Holdings:
    newest = ("--format=%(objectname)", "--sort=-committerdate", f"--count={_MOST_TIPS}")
    tips = (await git("for-each-ref", *newest)).split()
    return Holdings(sorted(set(tips)), await in_thread(bundles.shallow_commits, git.folder))


async def receive(git: Git, file: Path, commits: Sequence[str], shallow: Sequence[str]) -> None:
    """Add a bundle's commits. A ref keeps the last, so that the next bundle leaves it out."""
    if shallow:
        await in_thread(_cut_history, git.folder, shallow)
    try:
        await bundles.read(git, file)
    except BaseException:
        await _drop_partial_packs(git)
        raise
    await set_refs(git, {_RECEIVED: commits[-1]})


async def check_out(git: Git, commit: str) -> None:
    if await git.tip("HEAD") != commit:
        await in_thread(_delete, git.folder, ("index.lock",))
        await git("checkout", "--quiet", "--force", "--no-recurse-submodules", "--detach", commit, "--")


async def set_refs(git: Git, refs: Mapping[str, str]) -> None:
    """Nobody else may be changing these refs, since any lock file on them is deleted."""
    now = await git.resolve(list(refs))
    if moved := {ref: commit for ref, commit in refs.items() if now.get(ref) != commit}:
        if new := moved.keys() - now.keys():
            await _make_way(git, new)
        for ref in moved:
            await in_thread(Path(git.folder, ".git", f"{ref}.lock").unlink, True)
        orders = "".join(f"update {ref} {commit}\n" for ref, commit in moved.items())
        await git("update-ref", "--no-deref", "--stdin", stdin=os.fsencode(orders), graceful=True)


async def delete_branches(git: Git, *, but: Collection[str]) -> None:
    """Delete the branches that agents have made. The caller holds the repository's lock."""
    await branches.delete(git, {ref: None for ref in await _branches(git) if ref not in but}, {})


async def collect_garbage(git: Git) -> None:
    """Git does nothing until there is enough. Refs stay loose, since packing them would lock out other work."""
    settings = ("gc.auto=6700", "gc.autoDetach=false", "gc.packRefs=false")
    await git.with_settings(*settings)("gc", "--auto", "--quiet", graceful=True)


async def shortcomings(git: Git) -> list[str]:
    """Describe what a worktree of a clone lacks, which one at home would have. `git` is at the worktree."""
    empty = [
        f"The submodule {one_line(path)} is empty, since submodules are not sent to nodes; "
        "run `git submodule update --init` in `setup`."
        for path in await declared_submodules(git)
        if not await in_thread(os.path.lexists, f"{git.folder}/{path}/.git")
    ]
    if filters.LFS not in await filters.named(git, ["HEAD"]):
        return empty
    return [
        *empty,
        "The git filter lfs does not run on this node, so its files are pointers, "
        "and new ones are committed whole; remove the pipeline's `nodes` if the work needs it.",
    ]


async def _drop_partial_packs(git: Git) -> None:
    await in_thread(_delete, git.folder, ("objects/pack/tmp_pack_*",))


async def _make_way(git: Git, refs: Collection[str]) -> None:
    """Git cannot have both `fix` and `fix/cart`. The engine has one of them, so the other is out of date."""
    for old in await _branches(git):
        if any(old.startswith(f"{ref}/") or ref.startswith(f"{old}/") for ref in refs):
            await git("update-ref", "--no-deref", "-d", old, graceful=True)


async def _branches(git: Git) -> list[str]:
    return (await git("for-each-ref", "--format=%(refname)", "refs/heads")).splitlines()


def _cut_history(clone: str, shallow: Sequence[str]) -> None:
    commits = sorted({*bundles.shallow_commits(clone), *shallow})
    draft = Path(clone, ".git", "shallow.lock")
    draft.write_text("".join(f"{commit}\n" for commit in commits))
    draft.replace(draft.with_suffix(""))


def _delete(clone: str, patterns: Sequence[str]) -> None:
    for pattern in patterns:
        for file in Path(clone, ".git").glob(pattern):
            file.unlink(missing_ok=True)
