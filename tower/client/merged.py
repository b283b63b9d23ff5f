"""How the commands and the screen list merged tasks."""

from collections import defaultdict

from tower.protocol.task_views import TaskRow, WorkSummary


def merged_by_target(work: WorkSummary) -> list[tuple[str, list[TaskRow]]]:
    """Return a heading and its tasks for each branch that work went to, since that is not always the main one."""
    groups = defaultdict[str, list[TaskRow]](list)
    for task in work["merged"]:
        groups[f"Merged into {task['into']}"].append(task)
    return list(groups.items())
