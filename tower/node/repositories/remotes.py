"""Fetches from and pushes to a repository's remote, with the operator's own credentials."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tower.node.github.api import LOG_IN_VARIABLES
from tower.node.repositories.interface import Squash
from tower.node.repositories.squashing import commit_as_user, message
from tower.node.workspaces.git import Git
from tower.rules.tasks.records import fetched_ref

_CREDENTIALS = (
    *LOG_IN_VARIABLES,
    "SSH_AUTH_SOCK",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "GIT_SSH_VARIANT",
    "GIT_ASKPASS",
)
_NO_PROMPTS = {"SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "force", "GCM_INTERACTIVE": "never"}


def credentials(engine: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that only a git which talks to a remote is given."""
    return _NO_PROMPTS | {name: engine[name] for name in _CREDENTIALS if name in engine}


async def fetch(git: Git, remote: str, branches: Sequence[str]) -> dict[str, str]:
    refs = {branch: fetched_ref(remote, branch) for branch in branches}
    # With a pattern, a branch that the remote lacks is no error, and its copy is pruned.
    patterns = (f"+refs/heads/{branch}*:{ref}*" for branch, ref in refs.items())
    await git(
        *("fetch", "--quiet", "--prune", "--no-prune-tags", "--no-tags", "--no-recurse-submodules"),
        *("--no-write-fetch-head", "--refmap=", "--", remote, *patterns),
        graceful=True,
    )
    tips = await git.resolve(list(refs.values()))
    return {branch: tips[ref] for branch, ref in refs.items() if ref in tips}


async def commit_for_push(git: Git, change: Squash, head: str | None) -> str:
    tree, parents = f"{change.tip}^{{tree}}", [change.base]
    if head is not None:
        has_base = await git.lookup("merge-base", "--is-ancestor", change.base, head) is not None
        trees = await git.resolve([tree, f"{head}^{{tree}}"])
        if has_base and trees.get(tree) == trees.get(f"{head}^{{tree}}"):
            return head
        parents = [head] if has_base else [head, change.base]
    return await commit_as_user(git, tree, parents, message(change))


async def push(git: Git, remote: str, commit: str, branch: str) -> None:
    options = ("--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
    await replace(git, as_user=True)(
        "push", *options, "--", remote, f"{commit}:refs/heads/{branch}", graceful=True
    )
