"""The rules for git state that all worktrees of a repository share: the stash, tags, settings and reflogs."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from tower.rules.shell.analysis import GitCall
from tower.rules.shell.options import Options
from tower.rules.shell.words import computed

_NUMBERED = re.compile(r"(?:(?:refs/)?stash@\{(\d{1,9})\}|(\d{1,9}))")
_SHARES = "which every worktree of this repository shares"


@dataclass(frozen=True)
class StashEntry:
    commit: str
    at: int
    branch: str


@dataclass(frozen=True)
class StashStep:
    action: Literal["push", "apply", "take", "clear"]
    """`take` removes an entry, as `pop`, `drop` and `branch` do."""
    entry: str | None = None
    """As the command names it."""
    is_sure: bool = False
    """A push that is known to make an entry. With no changes to save, git makes none and succeeds."""


@dataclass(frozen=True)
class StashUse:
    """What a command would do with the stash, and how the stash stood when it asked."""

    repository: str
    branch: str
    steps: tuple[StashStep, ...]
    entries: tuple[StashEntry, ...]
    """The newest first."""
    seen_at: float
    is_brief: bool
    """The command runs nothing that takes long."""
    switches_branch: bool


def stash_step(call: GitCall) -> StashStep | None:
    operands = Options.parse(call.args, ["-m", "--message"]).operands
    if call.name != "stash":
        names_it = any(re.fullmatch(r"(refs/)?stash(@\{.*)?", word) for word in operands)
        expires_all = call.name == "reflog" and "--all" in call.args
        is_rewritten = call.name in ("reflog", "update-ref") and names_it
        return StashStep("clear") if is_rewritten or expires_all else None
    match operands if call.args[:1] != ("--",) else []:
        case ["pop" | "drop", *rest] | ["branch", _, *rest]:
            return StashStep("take", next(iter(rest), None))
        case ["apply", *rest]:
            return StashStep("apply", next(iter(rest), None))
        case ["clear", *_]:
            return StashStep("clear")
    return StashStep("push")


def stash_objection(use: StashUse, own: Collection[str]) -> str | None:
    """Return why the command may not run. `own` are the commits of the itinerary's entries."""
    stack: list[StashEntry | None] = list(use.entries)
    is_doubtful = False
    for step in use.steps:
        if step.action == "push":
            stack[:0] = [None] * step.is_sure
            is_doubtful |= not step.is_sure
            continue
        if step.action == "apply" and step.entry:  # It changes no entry, and is no accident.
            continue
        numbered = _NUMBERED.fullmatch(step.entry or "0")
        place = int(numbered[1] or numbered[2]) if numbered and step.action != "clear" else None
        reached = stack if place is None else stack[place : place + 1]
        if is_doubtful and place:  # The entries may have moved down.
            reached = stack[: place + 1]
        if foreign := next((entry for entry in reached if entry and entry.commit not in own), None):
            return (
                f"this would reach stash@{{{use.entries.index(foreign)}}}, made on {foreign.branch}, which is "
                f"not this itinerary's. {' '.join(_advice(use.entries, own, is_doubtful))}"
            )
        if step.action != "apply":
            del stack[slice(None) if place is None else slice(place, place + 1)]
    return None


def _advice(entries: Sequence[StashEntry], own: Collection[str], is_doubtful: bool) -> Iterator[str]:
    if is_doubtful:
        yield "`git stash` makes no entry when it has nothing to save, so run it as a command of its own."
    if places := [place for place, entry in enumerate(entries) if entry.commit in own]:
        yield f"Name your own entry, as in `git stash pop 'stash@{{{places[0]}}}'`"
    else:
        yield "You have no entry; `git stash apply ENTRY` copies one and leaves it there"


def worktree_objection(call: GitCall, settings: Callable[[str], Sequence[str]]) -> str | None:
    """Return why a run in a worktree may not make this call. `settings` gives the repository's values for a key."""
    options = Options.parse(call.args)
    prunes_early = any(when != "never" for when in options.values("--prune") if when)
    if call.name == "prune" or (call.name == "gc" and prunes_early):
        return f"this prunes objects that others may be writing, in a store {_SHARES}; use a plain `git gc`"
    if call.name == "reflog":
        named = options.operands[1:]
        if options.has("--all") or not all(word.partition("@")[0] in ("HEAD", "") for word in named):
            return f"this removes reflogs, {_SHARES}; name only HEAD, which is your own"
    if call.name == "config" and _replaces_a_setting(call, settings):
        return (
            f"this replaces one of git's settings, {_SHARES}; give it to one command, with `git -c KEY=VALUE`"
        )
    if call.name == "remote" and options.operands[0] in ("remove", "rm"):
        return f"this removes a remote, {_SHARES}; leave that to the operator"
    return None


def _replaces_a_setting(call: GitCall, settings: Callable[[str], Sequence[str]]) -> bool:
    options = Options.parse(call.args, ["--type", "--comment", "--value"])
    words = options.operands
    if options.has("--worktree", "--add", "--append"):
        return False
    key, *values = (words[1:] if words[:1] in (["set"], ["unset"]) else words) or [""]
    if "." not in key or computed(key) or options.has("--remove-section", "--rename-section"):
        return True
    return any([old] != values[:1] for old in settings(key))


def replaced_tags(call: GitCall) -> list[str]:
    """The tags that a call deletes or moves, if they exist."""
    options = Options.parse(call.args, ["-m", "-F", "-u", "--message", "--file"])
    if call.name == "update-ref":
        return [
            ref.removeprefix("refs/tags/") for ref in options.operands[:1] if ref.startswith("refs/tags/")
        ]
    if call.name != "tag":
        return []
    if options.has("-d", "--delete"):
        return options.operands
    return options.operands[:1] if options.has("-f", "--force") else []


def deleted_branches(call: GitCall) -> list[str]:
    """The local branches that `git branch` deletes, if they exist."""
    options = Options.parse(call.args)
    deletes = call.name == "branch" and options.has("-d", "-D", "--delete")
    return options.operands if deletes and not options.has("-r", "--remotes") else []
