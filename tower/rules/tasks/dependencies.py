"""Checks the order that `after` asks for."""

from collections.abc import Callable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from tower.factory.model import Pipeline
from tower.rules.refusal import Refusal
from tower.rules.tasks.records import Task

_MOST_NAMED = 12


def refuse_cycle(after: Mapping[str, Iterable[str]], name_of: Callable[[str], str]) -> Refusal | None:
    """Refuse tasks that wait for each other. `after` maps each task to those that it waits for."""
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        names = [name_of(each) for each in cycle[:_MOST_NAMED]]
        if len(cycle) > _MOST_NAMED:
            names += ["…", names[0]]
        return Refusal("bad_request", f"`after` makes a cycle: {' after '.join(names)}; remove one of these")
    return None


def upstream(first: Iterable[Task], find: Callable[[str], Task | None]) -> dict[str, Task]:
    """Return, by id, these tasks and all that they come after, however indirectly."""
    found = {task.id: task for task in first}
    unread = list(found.values())
    while unread:
        for key in unread.pop().after:
            if key not in found and (task := find(key)):
                found[key] = task
                unread.append(task)
    return found


def unseen_work(pipeline: Pipeline | None) -> str | None:
    """Return a warning if a task that waits for one of this pipeline would not see its work."""
    if pipeline is None or not pipeline.per_itinerary or pipeline.merge != "none":
        return None
    return (
        f"the pipeline {pipeline.name} does not merge, so a later task will not see the work of those in its "
        '`after`; set `merge = "review"` or `"auto"` there'
    )
