"""Fetches from and pushes to a repository's remote, with the operator's own credentials."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tower.node.github.api import LOG_IN_VARIABLES
from tower.node.repositories.interface import Squash
from tower.node.repositories.squashing import commit_as_user, message
from tower.node.workspaces.git import Git
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.refusal import listing
from tower.rules.tasks.records import fetched_ref
from tower.text import one_line

_CREDENTIALS = (
    *LOG_IN_VARIABLES,
    "SSH_AUTH_SOCK",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "GIT_SSH_VARIANT",
    "GIT_ASKPASS",
)
_NO_PROMPTS = {"SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "force", "GCM_INTERACTIVE": "never"}
_NETWORK_ONLY = {"GIT_ALLOW_PROTOCOL": "https:http:ssh"}
"""Any other kind of URL runs a program that it names, or the hooks of another repository on this machine."""
LIST_SETTINGS = ("config", "--list", "--show-scope", "-z")
_SEES_LOG_IN = re.compile(
    r"credential\.(.*\.)?helper|core\.(sshcommand|askpass|alternaterefscommand)"
    r"|http\.(.*\.)?ssl(verify|cainfo|capath)"
)
_INSTALLED_HELPER = re.compile(r"[\w-]*")


def credentials(engine: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that only a git which talks to a remote is given."""
    return _NO_PROMPTS | _NETWORK_ONLY | {name: engine[name] for name in _CREDENTIALS if name in engine}


def unsafe_settings(listed: str) -> str | None:
    """Say which of the repository's own settings could pass the log-in on, given what `LIST_SETTINGS` prints.

    An agent may have written them. The operator's global settings are trusted, with all that they include.
    """
    fields, names = listed.split("\0"), []
    for scope, setting in zip(fields[::2], fields[1::2], strict=False):
        name, _, value = setting.partition("\n")
        is_harmless = name.endswith(".helper") and _INSTALLED_HELPER.fullmatch(value)
        if scope in ("local", "worktree") and _SEES_LOG_IN.fullmatch(name) and not is_harmless:
            names.append(one_line(name, 80))
    if not names:
        return None
    return (
        f"the repository's own git settings have {listing(list(dict.fromkeys(names)), most=3)}, which could pass "
        "your log-in on; remove that with `git config --edit`, and if it is yours, put it in ~/.gitconfig"
    )


async def _require_safe_settings(git: Git) -> None:
    if fault := unsafe_settings(await git(*LIST_SETTINGS)):
        raise WorkspaceError(fault)


async def fetch(git: Git, remote: str, branches: Sequence[str]) -> dict[str, str]:
    await _require_safe_settings(git)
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
        has_base = await git.is_ancestor(change.base, of=head)
        trees = await git.resolve([tree, f"{head}^{{tree}}"])
        if has_base and trees.get(tree) == trees.get(f"{head}^{{tree}}"):
            return head
        parents = [head] if has_base else [head, change.base]
    return await commit_as_user(git, tree, parents, message(change))


async def push(git: Git, remote: str, commit: str, branch: str) -> None:
    await _require_safe_settings(git)
    options = ("--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
    await replace(git, as_user=True)(
        "push", *options, "--", remote, f"{commit}:refs/heads/{branch}", graceful=True
    )
