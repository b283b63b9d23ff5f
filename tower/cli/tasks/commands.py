"""`tower tasks`: the list, and the group that holds its verbs."""

import sys

import click

from tower import amounts
from tower.cli import output, reach, wording
from tower.cli.options import Listing, examples, json_option, with_home
from tower.cli.tasks import changes, diff, run, story
from tower.protocol import requests, task_requests
from tower.protocol.home import Home
from tower.protocol.task_views import TaskRow

_RECENT = 10
"""How many ended tasks are listed without `--all`."""


@click.group(
    cls=Listing,
    commands=[
        *(changes.add, changes.import_file, run.run, story.show, diff.diff),
        *(changes.approve, changes.edit, changes.retry, changes.drop, changes.revert),
    ],
    epilog=examples("tower tasks import TODO.md && tower tasks run", "tower tasks --all"),
)
@click.option(
    "--all", "everything", is_flag=True, help=f"List every ended task, not only the last {_RECENT}."
)
@with_home
@json_option
def tasks(home: Home, everything: bool, as_json: bool) -> None:
    """List, add, import, run and review tasks.

    An ID is a task's id, its key, or a unique prefix of either. Every verb works with no engine running.
    """
    listed = reach.query(home, task_requests.ListTasks(recent=None if everything or as_json else _RECENT))
    if as_json:
        output.data(listed["tasks"])
        return
    rank = {state: index for index, state in enumerate(wording.STATES)}
    rows = sorted(listed["tasks"], key=lambda task: (rank[task["state"]], -task["priority"]))
    if not rows:
        output.tell("There are no tasks.")
        wording.suggest(home, ["tasks add TITLE", "tasks import FILE"])
        return
    _tabulate(rows)
    if listed["more"]:
        left_out = amounts.count(listed["more"], "older task")
        output.tell(f"{left_out} not shown; `{reach.command_line(home, 'tasks --all')}` lists all.", "dim")
    if sys.stdout.isatty():
        output.say(f"\n{wording.tally(wording.by_state(rows))}.")
        if any(task["state"] in wording.MOVING for task in rows):
            for notice in reach.query(home, requests.GetStatus(recent=0))["notices"]:
                output.say(output.wrap(notice), "yellow")
        wording.suggest(home, wording.next_steps(rows[0]))
        changes.say_how_to_fly(home, rows)


def _tabulate(rows: list[TaskRow]) -> None:
    unfinished = {task["id"]: task for task in rows if task["state"] != "done"}

    def cells(task: TaskRow) -> tuple[str | None, ...]:
        names = (wording.name(task),) if on_terminal else (task["id"], task["key"])
        facts = (task["state"], wording.size(task), wording.cost(task), task["title"])
        return *names, *facts, wording.note(task, unfinished)

    on_terminal = sys.stdout.isatty()
    output.table(("id", "state", "change", "cost", "title"), map(cells, rows), last_below=True)
