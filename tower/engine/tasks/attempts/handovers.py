"""Finishes a task whose attempt changed nothing because it added tasks, spawned or deferred instead."""

from tower.engine.core.context import Context
from tower.engine.tasks.transitions import Transitions
from tower.rules.records import Itinerary
from tower.rules.refusal import listing
from tower.rules.tasks.dependencies import upstream
from tower.rules.tasks.records import Task
from tower.rules.tasks.states import TaskEvent


def hand_over(context: Context, transitions: Transitions, task: Task, attempt: Itinerary) -> bool:
    """Return whether the task is now done. Whatever came after it then comes after the new tasks too.

    Nothing can wait for deferred work, which has no task yet. So a task that is waited for cannot hand over to it.
    """
    store = context.store
    if attempt.outcome != "done":
        return False
    parts = store.tasks.select("added_in = ?", attempt.id)
    needed = upstream(parts, store.tasks.get)
    later = [each for each in store.tasks.live.values() if task.id in each.after and each.id not in needed]
    names = [each.key or each.id for each in parts]
    if any(flight.itinerary == attempt.id for flight in store.deferred()):
        if later:
            return False
        names.append("a deferred flight")
    if not names:
        return False
    with store.transaction():
        for each in later:
            after = dict.fromkeys((*each.after, *(part.id for part in parts)))
            transitions.update(each.id, after=tuple(after))
        detail = f"it changed no file, and left the work to {listing(names, most=5)}"
        transitions.move(task.id, TaskEvent.FINISH, detail=detail)
    return True
