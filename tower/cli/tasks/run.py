"""`tower tasks run`: fly the backlog until nothing can move."""

import time

import click

from tower.cli import output, reach, wording
from tower.cli.operating.commentary import Commentary
from tower.cli.operating.watch import Watch
from tower.cli.options import ask_option, examples, json_option, with_home
from tower.cli.progress import Progress
from tower.cli.tasks.summary import show_summary
from tower.protocol import task_requests
from tower.protocol.errors import Refused
from tower.protocol.home import Home, StopFlag


@click.command(epilog=examples("tower tasks run", "tower tasks run --json | jq '.merged[].title'"))
@ask_option
@with_home
@json_option
def run(home: Home, ask: bool, as_json: bool) -> int:
    """Work through the backlog, then print the summary.

    It ends when no task can go on without you. It exits 0 only if every task is done, in review or in an open
    pull request, and no source fails.

    Without --ask, a call that the gate holds is denied at once. With no engine running, it starts one that
    fires no triggers and ends with it. Ctrl-C cancels the attempts that it began, and leaves the other tasks waiting.
    """
    if StopFlag(home).is_set():
        release = reach.command_line(home, "ground-stop --release")
        raise Refused(f"the Ground Stop is engaged; lift it with `{release}`", "ground_stop")
    with Watch(home, backlog="attended" if ask else "unattended") as watch, Progress() as progress:
        commentary = Commentary(home, progress, attended=ask)
        watch.follow(commentary, lambda board: bool(board.summary and board.summary["at_rest"]))
        work = reach.query(home, task_requests.SummariseWork(since=time.time() - watch.began))
    if as_json:
        output.data(work)
    else:
        output.tell("")
        show_summary(home, work)
    is_held = any(task["state"] != "review" for need in work["needs_you"] for task in need["tasks"])
    is_unread = any(need["cause"] == "source" for need in work["needs_you"])
    is_open = not all(map(wording.is_proposed, work["open"]))
    return 1 if is_held or is_unread or is_open else 0
