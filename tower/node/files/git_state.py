"""Asks git about tracked files, the stash and tags, for a command whose text calls for it."""

import os
import re
import time
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from tower.node.checkouts import checkout_of, common_dir, git_dir
from tower.node.files import disk
from tower.node.files.branch_guard import has_own_stash
from tower.node.files.damage.checkout import Checkout, GitError
from tower.node.files.run_paths import RunPaths
from tower.process.sandbox import REPLACED
from tower.rules.files.paths import relative, within
from tower.rules.shell import Analysis, Reach, shared_git
from tower.rules.shell.analysis import GitCall
from tower.rules.shell.options import Options
from tower.rules.shell.shared_git import StashEntry, StashUse

_MADE_ON = re.compile(r"(?:WIP on|On) ([^:]+):")
_KEEP_CHANGES = ("add", "branch", "config", "tag")
"""After any other call that changes the checkout, it may have nothing left to stash."""


def tracked(checkout: str, path: str) -> list[str]:
    """The files that git tracks at or under a path."""
    if not (index := disk.status(f"{git_dir(checkout)}/index")):
        return []
    names = _tracked_names(checkout, (index.st_ino, index.st_mtime_ns, index.st_size))
    if (name := relative(path, checkout)) == ".":
        return [f"{checkout}/{each}" for each in names]
    at = bisect_left(names, name)
    if names[at : at + 1] == [name]:
        return [path]
    # `0` is the character after `/`.
    return [
        f"{checkout}/{each}"
        for each in names[bisect_left(names, f"{name}/") : bisect_left(names, f"{name}0")]
    ]


@lru_cache(maxsize=8)
def _tracked_names(checkout: str, _version: tuple[int, int, int]) -> list[str]:
    return sorted(set(Checkout(checkout, os.environ).ask("ls-files", "-z").split("\0")[:-1]))


class SharedGit:
    """A command's calls of git in the repository that the run works in."""

    def __init__(self, paths: RunPaths, cwd: str, analysis: Analysis) -> None:
        self._paths = paths
        self._analysis = analysis
        self._git = Checkout(paths.project, paths.environment).ask
        self._repository = _repository_of(paths.project)
        located = (
            replace(call, folder=disk.resolve(call.folder, cwd, paths.user_home))
            for call in analysis.git_calls
        )
        if any(part.program in ("git init", "git clone") for part in analysis.parts):
            # A folder inside the checkout may be a repository of its own by then.
            located = (call for call in located if checkout_of(call.folder) == call.folder)
        self._calls = [
            call for call in located if self._repository and _repository_of(call.folder) == self._repository
        ]

    def objection(self) -> str | None:
        paths = self._paths
        has_copies = has_own_stash(paths.launch)
        for call in self._calls:
            if call.name == "worktree" and not has_copies and self._hides_a_worktree():
                return "the sandbox hides other worktrees, so this would prune them; use `git worktree remove PATH`"
            if not paths.origin:
                continue
            if why := shared_git.worktree_objection(call, self._settings):
                return why
            branches = shared_git.deleted_branches(call) if has_copies else ()
            if branch := next(filter(self._is_read_only_branch, branches), None):
                return (
                    f"the sandbox keeps the branch {branch} read-only, as it does all outside `tower/`, so git "
                    "could not delete it; leave that to the operator"
                )
            tags = () if has_copies else shared_git.replaced_tags(call)
            if tag := next(filter(self._is_anothers_tag, tags), None):
                return f"every worktree shares the tag {tag}, which is not on your own work; use a new name"
        return None

    def _hides_a_worktree(self) -> bool:
        if not self._paths.scope.sandboxed:
            return False
        fields = self._git("worktree", "list", "--porcelain").splitlines()
        # The first is the main checkout.
        linked = [line.removeprefix("worktree ") for line in fields if line.startswith("worktree ")][1:]
        return any(
            self._paths.is_towers(path) or any(within(path, top) for top in REPLACED)
            for path in filter(os.path.isdir, linked)
            if not within(path, self._paths.workspace)
        )

    def _settings(self, key: str) -> list[str]:
        return self._git("config", "--local", "-z", "--get-all", "--", key).split("\0")[:-1]

    def stash(self) -> StashUse | None:
        steps = {at: step for at, call in enumerate(self._calls) if (step := shared_git.stash_step(call))}
        if not steps or not self._repository or has_own_stash(self._paths.launch):
            return None
        seen_at, folder = time.time(), self._calls[min(steps)].folder
        entries = self._entries()
        for at, step in steps.items():
            if entries and step.action == "push" and at < max(steps):
                earlier = [call for call in self._calls[:at] if call.name not in _KEEP_CHANGES]
                is_kept = not earlier or (earlier[-1].name, earlier[-1].args[:1]) == ("stash", ("pop",))
                steps[at] = replace(
                    step, is_sure=is_kept and _has_work_to_stash(self._calls[at], self._paths.environment)
                )
        return StashUse(
            self._repository,
            _branch(folder),
            tuple(steps.values()),
            entries,
            seen_at,
            is_brief=all(
                part.reach is Reach.LOCAL and part.program != "sleep" for part in self._analysis.parts
            ),
            switches_branch=any(call.name in ("checkout", "switch") for call in self._calls),
        )

    def _entries(self) -> tuple[StashEntry, ...]:
        log = self._git("log", "-g", "--no-show-signature", "--format=%H %ct %s", "refs/stash", "--")
        return tuple(
            StashEntry(commit, int(at), made_on[1] if (made_on := _MADE_ON.match(subject)) else "a branch")
            for commit, at, subject in (line.split(" ", 2) for line in log.split("\n")[:-1])
        )

    def _is_read_only_branch(self, name: str) -> bool:
        if "\0" in name or name.startswith("tower/"):
            return False
        return bool(self._git("rev-parse", "--quiet", "--verify", f"refs/heads/{name}"))

    def _is_anothers_tag(self, tag: str) -> bool:
        """A tag is the run's own if no branch but its own has the commit."""
        folder = self._paths.project
        if "\0" in tag:
            return False
        holders = self._git(
            "for-each-ref", "--format=%(refname)", f"--contains=refs/tags/{tag}", "refs/heads"
        )
        is_known = bool(holders or self._git("rev-parse", "--quiet", "--verify", f"refs/tags/{tag}"))
        return is_known and holders.split() != [f"refs/heads/{_branch(folder)}"]


def _has_work_to_stash(call: GitCall, environment: Mapping[str, str]) -> bool:
    options = Options.parse(call.args, ["-m", "--message"])
    action, *rest = options.operands or ["push"]
    pathspecs: Sequence[str] = {"push": rest, "save": []}.get(action, options.operands)
    if any("\0" in word for word in pathspecs) or options.has("-p", "--patch", "--pathspec-from-file"):
        return False
    untracked = options.has("-u", "-a", "--include-untracked", "--all")
    try:
        entries = Checkout(call.folder, environment).status(call.folder, pathspecs, untracked=untracked)
    except GitError:
        return False
    unsaved = " ?!" if options.has("-S", "--staged") else "!"
    return any(code[0] not in unsaved for code, _ in entries)


def _repository_of(folder: str) -> str | None:
    return (checkout := checkout_of(folder)) and os.path.realpath(common_dir(checkout))


def _branch(folder: str) -> str:
    """Return a checkout's branch, as a stash entry names it."""
    head = os.fsdecode(Path(git_dir(checkout_of(folder) or folder), "HEAD").read_bytes()).strip()
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else "(no branch)"
