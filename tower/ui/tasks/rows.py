"""Orders the board's tasks, and formats them for a list."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from tower.amounts import count
from tower.client.board import Board, Standstill
from tower.protocol.task_views import MergeQueueRow, TaskRow
from tower.text import one_line
from tower.ui import words
from tower.ui.waits import NEEDS_OPERATOR, needing_operator
from widgets.spans import Line, Span, changes

ENDED = ("done", "dropped")
_STATES = (*NEEDS_OPERATOR, "merging", "working", "waiting", *ENDED)


def grouped(tasks: Iterable[TaskRow]) -> dict[str, list[TaskRow]]:
    """Group tasks by state, with those that need the operator first."""
    groups = defaultdict[str, list[TaskRow]](list, {state: [] for state in _STATES})
    for task in tasks:
        groups[task["state"]].append(task)
    return {state: sorted(group, key=_order(state)) for state, group in groups.items() if group}


def _order(state: str) -> Callable[[TaskRow], float]:
    """Waiting tasks are listed as they will start, ended ones newest first, and the rest oldest first."""
    if state == "waiting":
        return lambda task: -task["priority"]
    return (lambda task: -task["changed_at"]) if state in ENDED else (lambda task: task["changed_at"])


def _listed(tasks: Iterable[TaskRow]) -> list[TaskRow]:
    return [task for group in grouped(tasks).values() for task in group]


def next_after(board: Board, handled: TaskRow) -> TaskRow | None:
    """Return the task that needs the operator and is listed after `handled` was, or else the first such."""
    others = [task for task in needing_operator(board) if task["id"] != handled["id"]]
    listed = _listed([*others, handled])
    return listed[(listed.index(handled) + 1) % len(listed)] if others else None


def paused_queue(board: Board, task: TaskRow) -> MergeQueueRow | None:
    return next((q for q in board.merge_queues.values() if q["paused"] and task["id"] in q["tasks"]), None)


def quoted(task: TaskRow) -> str:
    """Name a task within a sentence."""
    return words.quoted(task["title"])


def standstill(standstills: Mapping[str, Standstill], task: TaskRow) -> Standstill | None:
    """Say why a task does not move, given the board's `standstills`."""
    if task["paused"]:
        return "paused"
    return standstills.get(task["itineraries"][-1]) if task["itineraries"] else None


def mark(state: str) -> Span:
    symbol, tone = words.symbol(state)
    return f"{symbol} ", tone


def warning(task: TaskRow) -> Line:
    """Return what the operator must see of a task, even at the cost of its title."""
    match task["state"]:
        case "review" if task["remote"] and task["taint"] == "private":
            # Approving it sends the work out, so this matters more than the mark.
            return words.label("private")
        case "review" if task["untrusted"]:
            return [("untrusted", "warn")]
        case "merging" if task["pull_fault"]:
            return [("stalled", "warn")]
    return ()


def note(board: Board, task: TaskRow) -> Line:
    """Return the one fact that says most about a task in its state."""
    match task["state"]:
        case "blocked":
            return [((task["reason"] or "").replace("_", " "), "bad")]
        case "working":
            where = f"on {one_line(task['node'], 12)}" if task["node"] else ""
            return [(f"attempt {task['attempts']}" if task["attempts"] > 1 else where, "info")]
        case "waiting":
            return words.cell(_wait(board, task), "faint")
        case "dropped":
            return ()
        case "merging" if task["pull_fault"]:
            return ()
        case "merging" if task["pull_request"]:
            return [words.span(f"#{task['pull_request'].rpartition('/')[2]}", "info"), *outcome(task)]
    return outcome(task)


def outcome(task: TaskRow) -> Line:
    return [(" flaky" * task["flaky"], "warn"), *changes(task["added"], task["removed"])]


def _wait(board: Board, task: TaskRow) -> str:
    ahead = [each for id in task["after"] if (each := board.tasks.get(id)) and each["state"] != "done"]
    if not ahead:
        return f"priority {task['priority']}" if task["priority"] else ""
    key = None if ahead[1:] else ahead[0]["key"]
    return f"after {one_line(key, 12) if key else count(len(ahead), 'task')}"
