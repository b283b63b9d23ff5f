"""Says what to type when a command that takes a run, an itinerary or a prompt is given a task."""

from collections.abc import Iterator
from contextlib import contextmanager

from tower.cli import reach, wording
from tower.protocol import task_requests
from tower.protocol.errors import Refused
from tower.protocol.home import Home


@contextmanager
def if_a_task(home: Home, id: str, advice: str) -> Iterator[None]:
    """Replace a refusal that `id` was not found with the advice, if it names a task.

    Args:
        advice: May name `{tower}`, the `{task}`, and its newest `{itinerary}` and `{run}`.
    """
    try:
        yield
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
        try:
            found = reach.query(home, task_requests.GetTask(id=id))
        except Refused:
            raise refusal from None
        name, attempts = wording.name(found["task"]), found["attempts"]
        runs = [run for attempt in attempts for run in attempt["runs"]]
        newest = {"itinerary": attempts[-1]["itinerary"], "run": runs[-1]} if runs else {}
        try:
            fix = advice.format(tower=reach.command_line(home, ""), task=name, **newest)
        except KeyError:
            fix = "it has had no run yet"
        raise Refused(f"{name} is a task; {fix}", refusal.code) from None
