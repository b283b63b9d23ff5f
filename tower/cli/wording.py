"""How every command names a task or a label, and suggests what to do next.

`tower status` imports this, so it must be quick to import.
"""

from __future__ import annotations

import re
from collections import Counter

from tower import amounts
from tower.cli import output, reach

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

    from tower.protocol.home import Home
    from tower.protocol.task_views import TaskRow

STATES = {
    "review": "in review",
    "blocked": "blocked",
    "working": "working",
    "merging": "merging",
    "waiting": "waiting",
    "done": "done",
    "dropped": "dropped",
}
"""Each state as it reads after a count, with those that need the operator first."""
MOVING = ("waiting", "working", "merging")
"""The states that a task leaves with no help from the operator."""
_EASY_KEY = r"\w[\w./:-]{0,23}"
_WHEN_BLOCKED = {
    "agent": ["tell {} TEXT"],
    "no_change": ["tell {} TEXT"],
    "verify": ["tell {} TEXT", "tasks retry {}"],
    "takeover": ["takeover {}", "tell {} TEXT"],
    "dependency": ["tasks edit {} --no-after"],
}


def name(task: TaskRow) -> str:
    """The task's key if that is easy to type as an argument, and otherwise its id."""
    return task["key"] if task["key"] and re.fullmatch(_EASY_KEY, task["key"]) else task["id"]


def is_proposed(task: TaskRow) -> bool:
    """Whether it waits for people to merge its pull request."""
    return task["state"] == "merging" and task["pull_request"] is not None


def by_state(tasks: Iterable[TaskRow]) -> dict[str, int]:
    return Counter(task["state"] for task in tasks)


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[state]:,} {words}" for state, words in STATES.items() if counts.get(state))


def size(task: TaskRow) -> str:
    return f"+{task['added']:,} -{task['removed']:,}" if task["files"] else ""


def cost(task: TaskRow) -> str:
    return "" if task["spent_usd"] is None else amounts.dollars(task["spent_usd"])


def label(row: Mapping[str, Any]) -> str:
    """A row's label, with its untrusted mark."""
    return f"{row['taint']}{', untrusted' if row.get('untrusted') else ''}"


def note(task: TaskRow, unfinished: Mapping[str, TaskRow]) -> str:
    """What its state leaves unsaid. `unfinished` holds the tasks that are not done, by id."""
    if task["paused"]:
        return "paused: tower resume"
    if task["state"] == "waiting" and (
        earlier := [name(unfinished[id]) for id in task["after"] if id in unfinished]
    ):
        return f"after {', '.join(earlier)}"
    where = task["node"] and f"on {task['node']}"
    flaky = "Its check failed once, and passed when repeated." if task["flaky"] else None
    return " ".join(filter(None, (task["detail"] or task["reason"] or where, flaky)))


def next_steps(task: TaskRow, *, besides: str = "") -> list[str]:
    """The commands that move a task which needs the operator, the likeliest first. `besides` is a verb to omit."""
    if task["state"] == "review":
        steps = ["tasks diff {}", "tasks approve {}", "tell {} TEXT"]
    elif task["state"] == "blocked":
        steps = [
            "tasks show {}",
            *_WHEN_BLOCKED.get(task["reason"] or "", ["tasks retry {}"]),
            "tasks drop {}",
        ]
    else:
        steps = []
    return [step.format(name(task)) for step in steps if step != f"tasks {besides} {{}}"]


def suggest(home: Home, steps: Iterable[str]) -> None:
    """Print commands for the operator, each on a line of its own so that it can be copied."""
    for index, step in enumerate(steps):
        output.tell(f"{'' if index else 'Next:':<6}{reach.command_line(home, step)}", "dim")
