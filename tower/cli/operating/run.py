"""`tower run`: start an itinerary, and stay until it, its task and all that it spawned have ended."""

import click

from tower.cli import output, reach, wording
from tower.cli.operating.commentary import Commentary
from tower.cli.operating.flights import message_argument, target_argument
from tower.cli.operating.watch import Watch
from tower.cli.options import ask_option, examples, flag_option, json_option, with_home
from tower.cli.progress import Progress
from tower.client import control
from tower.client.board import Board
from tower.protocol import requests, task_requests, views
from tower.protocol.home import Home
from tower.protocol.task_views import TaskRow

_MOST_ATTEMPTS = 99
"""A status can be asked of 100 itineraries."""


@click.command(
    epilog=examples("tower run build 'Fix the rounding bug'", "tower run review - --json < diff.txt")
)
@target_argument
@message_argument
@flag_option
@ask_option
@with_home
@json_option
def run(home: Home, target: str, message: str, flags: dict[str, bool], ask: bool, as_json: bool) -> int:
    """Start one piece of work, and follow it to its end.

    TARGET is a pipeline or an entry agent. A MESSAGE of `-` is read from standard input.

    It exits 0 only if the work, and all that it spawned, succeeded. Work that has a task must be done, in
    review or in an open pull request.

    Without --ask, a call that the gate holds is denied at once. With no engine running, it starts one that
    fires no triggers and ends with it. Ctrl-C cancels the work.
    """
    with Watch(home) as watch, Progress() as progress:
        request = requests.SendFlight(target=target, message=message, flags=flags, attended=ask)
        root = control.ask(home, request)["itinerary"]
        if not as_json:
            print(root, flush=True)
        commentary = Commentary(home, progress, attended=ask, root=root)
        watch.follow(commentary, lambda board: _is_over(home, root, commentary, board))
        status, tasks = _stored(home, root, commentary)
    if as_json:
        output.data(status)
    for task in tasks:
        is_unopened = task["state"] == "merging" and task["detail"] and not task["pull_request"]
        if task["state"] == "waiting" or is_unopened:
            output.complain(
                f"{wording.name(task)} cannot go on: {task['detail'] or 'it waits for an engine'}"
            )
        wording.suggest(home, wording.next_steps(task))
    has_passed = all(task["state"] in ("done", "review") or wording.is_proposed(task) for task in tasks)
    others = (row for row in status["itineraries"] if not row["task"])
    return 0 if has_passed and all(row["state"] == "succeeded" for row in others) else 1


def _is_over(home: Home, root: str, commentary: Commentary, board: Board) -> bool:
    held = {task for queue in board.merge_queues.values() if queue["paused"] for task in queue["tasks"]}
    is_at_rest = board.summary is not None and board.summary["at_rest"]

    def is_moving(task: TaskRow) -> bool:
        is_held = task["id"] in held or (task["state"] in ("waiting", "merging") and is_at_rest)
        return task["state"] in wording.MOVING and not is_held

    seen = commentary.itineraries
    if not board.ended and (
        root not in seen
        or any(row["state"] == "flying" for row in seen.values())
        or any(map(is_moving, commentary.tasks.values()))
    ):
        return False
    # The board may trail the store, which has the last word on whether more was spawned.
    status, tasks = _stored(home, root, commentary)
    return not any(row["state"] == "flying" for row in status["itineraries"]) and not any(
        map(is_moving, tasks)
    )


def _stored(home: Home, root: str, commentary: Commentary) -> tuple[views.Status, list[TaskRow]]:
    """The status of the itinerary, of later attempts and of all that they spawned; and their tasks."""
    attempts = [id for id, row in commentary.itineraries.items() if not row["parent"] and id != root]
    status = reach.query(home, requests.GetStatus(itineraries=[root, *attempts[-_MOST_ATTEMPTS:]]))
    tasks = dict.fromkeys(row["task"] for row in status["itineraries"] if row["task"])
    return status, [reach.query(home, task_requests.GetTask(id=id))["task"] for id in tasks]
