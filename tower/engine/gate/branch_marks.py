"""The mark that a git command brings from unmerged work. All worktrees of a repository share its branches."""

import re
from collections.abc import Iterator

from tower.rules.records import Run
from tower.rules.taint import BLANK, Taint
from tower.store.store import Store

_GIT = re.compile(r"\bgit\b")
_BRANCH = re.compile(r"\btower/([a-z]+-\w+)")
_SIDE_BRANCH = re.compile(r"\btower/unsaved/([a-z]+-\w+)(?:-\d+)?")
_COMMIT = re.compile(r"\b[0-9a-f]{7,64}\b")
_BETWEEN_COMMANDS = re.compile(r"[;&|\n]")
_MOST_BRANCHES = 100
"""Each name may cost a query on the event loop."""


def mark_of_branches(store: Store, run: Run, command: str) -> Taint:
    """Return the mark of any unmerged work that a command may show, or bring into the run's own."""
    if run.taint.untrusted or not _GIT.search(command):
        return BLANK
    for branch, taint in _reached(store, run, command):
        if taint.untrusted:
            return taint.mark_alone().then(f"{run.agent} ran git on the branch {branch}")
    return BLANK


def _reached(store: Store, run: Run, command: str) -> Iterator[tuple[str, Taint]]:
    for key in list(dict.fromkeys(_BRANCH.findall(command)))[:_MOST_BRANCHES]:
        yield f"tower/{key}", _label_of_work(store, key)
    # Work that a node had not saved was never reviewed, so its task's merge does not clear it.
    for branch, key in list({it[0]: it[1] for it in _SIDE_BRANCH.finditer(command)}.items())[:_MOST_BRANCHES]:
        yield branch, _label_of_runs(store, key)
    commits = tuple(set(_COMMIT.findall(command)))
    if (logs_all := _logs_all(command)) or commits:
        repository = store.itineraries[run.itinerary].repository or run.project
        for task in store.tasks.live.values():
            is_committed = task.tip and task.tip != task.base and task.repository == repository
            if is_committed and (logs_all or str(task.tip).startswith(commits)):
                yield str(task.branch), task.taint


def _label_of_work(store: Store, key: str) -> Taint:
    """A branch is named after its task, or after its first itinerary."""
    itinerary = store.itineraries.get(key)
    task = store.tasks.get((itinerary and itinerary.task) or key)
    if task and task.commit:
        return BLANK
    return task.taint.join(_label_of_runs(store, task.last_attempt)) if task else _label_of_runs(store, key)


def _label_of_runs(store: Store, itinerary: str) -> Taint:
    return BLANK.join(*(run.taint for run in store.runs.select("itinerary = ?", itinerary)))


def _logs_all(command: str) -> bool:
    each = (part.split() for part in _BETWEEN_COMMANDS.split(command))
    return any("log" in words and not {"--all", "--branches"}.isdisjoint(words) for words in each)
