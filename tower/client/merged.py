"""How the commands and the screen list merged tasks."""

from collections import defaultdict

from tower.protocol.task_views import TaskRow, WorkSummary


def target_of(task: TaskRow) -> str | None:
    """Name the branch that a task goes to. A pull request moves the remote's branch, and not the local one."""
    return f"{task['remote']}/{task['into']}" if task["remote"] else task["into"]


def merged_by_target(work: WorkSummary) -> list[tuple[str, list[TaskRow]]]:
    """Return a heading and its tasks for each branch that work went to, since that is not always the main one."""
    groups = defaultdict[str, list[TaskRow]](list)
    for task in work["merged"]:
        groups[f"Merged into {target_of(task)}"].append(task)
    return list(groups.items())
