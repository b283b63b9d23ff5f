"""The commands that change the backlog. Each works with no engine, and then says how to start one."""

import sys
from collections.abc import Collection
from typing import BinaryIO

import click

from tower import amounts
from tower.cli import output, quick, reach, wording
from tower.cli.options import (
    examples,
    fresh_option,
    ids_from,
    json_option,
    task_argument,
    text_or_input,
    with_home,
)
from tower.client.start import is_running
from tower.protocol import requests, task_requests
from tower.protocol.home import Home, StopFlag
from tower.protocol.task_views import AddedTasks, ChangedTasks, TaskRow

_ids_argument = click.argument(
    "ids", metavar="ID...", nargs=-1, required=True, shell_complete=ids_from("tasks")
)
_pipeline_option = click.option(
    "--to",
    "pipeline",
    metavar="PIPELINE",
    shell_complete=ids_from("targets"),
    help="The pipeline, if there are several.",
)
_body_option = click.option(
    "--body", metavar="TEXT|-", callback=text_or_input, help="What to do, in full; `-` reads standard input."
)
_after_option = click.option(
    "--after",
    metavar="ID",
    multiple=True,
    shell_complete=ids_from("tasks"),
    help="A task that must be done first; may be repeated.",
)
_priority_option = click.option("--priority", metavar="N", type=int, help="Higher goes first; 0 unless set.")


@click.command(
    epilog=examples(
        "tower tasks add 'Fix the rounding' --key round --body - < bug.md",
        "tower tasks add 'Document the rounding' --after round",
        "tower tasks add -- '--force is ignored'",
    )
)
@click.argument("title")
@_body_option
@_pipeline_option
@click.option("--key", metavar="KEY", help="A name of your own for it.")
@_after_option
@_priority_option
@with_home
@json_option
def add(
    home: Home,
    *,
    title: str,
    body: str | None,
    pipeline: str | None,
    key: str | None,
    after: tuple[str, ...],
    priority: int | None,
    as_json: bool,
) -> None:
    """Add a task, and print its id."""
    request = task_requests.AddTask(
        title=title, body=body or "", pipeline=pipeline, key=key, after=list(after), priority=priority or 0
    )
    added = reach.change(home, request)
    [id] = added["tasks"] or added["known"]
    if as_json:
        output.data({"task": id})
    else:
        output.say(id)
    _after_adding(home, added)


@click.command(
    "import",
    epilog=examples("tower tasks import TODO.md", "./my-tasks.sh | tower tasks import -"),
)
@click.argument("file", metavar="FILE|-", type=click.File("rb"))
@_pipeline_option
@with_home
@json_option
def import_file(home: Home, file: BinaryIO, pipeline: str | None, as_json: bool) -> None:
    """Add the tasks in a Markdown or JSON file.

    What you import counts as your own text. A pipeline's `source` marks a stranger's as untrusted.

    In Markdown, a task is an unticked `- [ ]` item with what is indented under it, or else a `##` section.
    Lines `key:`, `after:` and `priority:` set those. In a JSON array or JSON Lines, it is an object with a
    `title`.

    It adds all or nothing, and importing again adds nothing twice.
    """
    source = "standard input" if file is sys.stdin.buffer else file.name
    text = quick.read_text(file, source)
    added = reach.change(home, task_requests.ImportTasks(text=text, source=source, pipeline=pipeline))
    if as_json:
        output.data(added)
    elif added["tasks"] or added["known"]:
        known = f"; {len(added['known']):,} had been imported before" if added["known"] else ""
        output.say(f"Added {amounts.count(len(added['tasks']), 'task')}{_target(home, added)}{known}.")
    else:
        output.say("Added 0 tasks: the list is empty, or all ticked. A task is a line `- [ ] TITLE`.")
    _after_adding(home, added)


@click.command(epilog=examples("tower tasks edit round --priority 5", "tower tasks edit docs --no-after"))
@task_argument
@click.option("--title", metavar="TEXT", help="Its new title.")
@_body_option
@_after_option
@click.option("--no-after", is_flag=True, help="Wait for no other task.")
@_priority_option
@with_home
@json_option
def edit(
    home: Home,
    *,
    id: str,
    title: str | None,
    body: str | None,
    after: tuple[str, ...],
    no_after: bool,
    priority: int | None,
    as_json: bool,
) -> None:
    """Change a task's title, body, order or priority.

    What is not given stays as it is. --after replaces the whole list.
    """
    if after and no_after:
        raise click.UsageError("Give --after or --no-after, not both.")
    earlier = list(after) if after or no_after else None
    if all(value is None for value in (title, body, earlier, priority)):
        raise click.UsageError("Say what to change, with --title, --body, --after, --no-after or --priority.")
    request = task_requests.EditTask(id=id, title=title, body=body, after=earlier, priority=priority)
    edited = reach.change(home, request)
    _report(home, "Edited", {"tasks": edited["tasks"]}, as_json)
    _warn(edited["warnings"])
    for task in edited["tasks"]:
        if task["state"] == "blocked" and task["reason"] != "dependency":
            again = reach.command_line(home, f"tasks retry {wording.name(task)}")
            output.tell(f"It stays blocked until `{again}`.", "yellow")


@click.command(epilog=examples("tower tasks approve round docs"))
@_ids_argument
@with_home
@json_option
def approve(home: Home, ids: tuple[str, ...], as_json: bool) -> None:
    """Accept tasks that are in review.

    They join the merge queue, or are pushed if their pipeline merges by pull request.
    """
    _report(home, "Approved", reach.change(home, task_requests.ApproveTasks(ids=list(ids))), as_json)


@click.command(epilog=examples("tower tasks retry round"))
@_ids_argument
@fresh_option
@with_home
@json_option
def retry(home: Home, ids: tuple[str, ...], fresh: bool, as_json: bool) -> None:
    """Try blocked tasks again, or resume their merge queue.

    For a task that merges by pull request, this asks GitHub at once.
    """
    _report(
        home, "Retrying", reach.change(home, task_requests.RetryTasks(ids=list(ids), fresh=fresh)), as_json
    )


@click.command(epilog=examples("tower tasks drop round"))
@_ids_argument
@with_home
@json_option
def drop(home: Home, ids: tuple[str, ...], as_json: bool) -> None:
    """Give up tasks, and cancel their attempts.

    Their commits stay on a ref until history is pruned.
    """
    _report(home, "Dropped", reach.change(home, task_requests.DropTasks(ids=list(ids))), as_json)


@click.command(epilog=examples("tower tasks revert round"))
@task_argument
@with_home
@json_option
def revert(home: Home, id: str, as_json: bool) -> None:
    """Undo a merged task, through the same checks.

    This adds a task to the merge queue, whose change is the inverse of the given one's.
    """
    _report(home, "Queued", reach.change(home, task_requests.RevertTask(id=id)), as_json)


@click.command(
    epilog=examples("tower tell run-3fa 'Leave the API as it is.'", "tower tell round - < review.md")
)
@click.argument("id", shell_complete=ids_from("tasks", "itineraries", "runs"))
@click.argument("text", metavar="TEXT | -", callback=text_or_input)
@fresh_option
@with_home
@json_option
def tell(home: Home, id: str, text: str, fresh: bool, as_json: bool) -> None:
    """Send a message to a task, an itinerary or a run.

    Live work reads it at its next tool call, or before it may finish. Work that has ended runs again with
    it, on the same branch. A task that is not being worked is sent back for another attempt.
    """
    told = reach.change(home, task_requests.TellTask(id=id, text=text, fresh=fresh))
    _report(home, "Sent back", told, as_json)
    for message in () if as_json else told["messages"]:
        number, agent = message["number"], message["agent"]
        if told["follow_up"]:
            output.tell(f"Queued a follow-up for {agent} in {message['itinerary']}.")
        elif message["run"]:
            when = _when_read(home, message["run"])
            output.tell(f"Message {number} reaches {agent} ({message['run']}) {when}.")
        else:
            output.tell(f"Message {number} waits for the next run of {agent or message['itinerary']}.")
    if told["messages"]:
        _say_what_holds_work(home)


def _when_read(home: Home, id: str) -> str:
    run = reach.query(home, requests.GetRun(id=id))["run"]
    if run["paused"]:
        return f"once you let it go on, with `{reach.command_line(home, f'resume {id}')}`"
    if run["held_for"]:
        return f"once it is no longer held; `{reach.command_line(home, 'status')}` says what it waits for"
    return "at its next tool call"


def say_how_to_fly(home: Home, tasks: Collection[TaskRow]) -> None:
    """Say what the tasks wait for, if any of them could move without the operator."""
    unfinished = {task["id"] for task in tasks if task["state"] != "done"}
    if any(task["state"] in wording.MOVING and unfinished.isdisjoint(task["after"]) for task in tasks):
        _say_what_holds_work(home)


def _say_what_holds_work(home: Home) -> None:
    if StopFlag(home).is_set():
        release = reach.command_line(home, "ground-stop --release")
        output.tell(f"The Ground Stop is engaged, so nothing flies until `{release}`.", "yellow")
    if not is_running(home):
        screen, plain = reach.command_line(home, ""), reach.command_line(home, "tasks run")
        output.tell(
            f"No engine is running. Start the work with `{screen}`, or with `{plain}` for no screen.", "dim"
        )


def _target(home: Home, added: AddedTasks) -> str:
    """Name the branch that new tasks are for. It may just be the one that was checked out."""
    into = added["tasks"] and reach.query(home, task_requests.GetTask(id=added["tasks"][0]))["task"]["into"]
    return f" for the branch {into}" if into else ""


def _after_adding(home: Home, added: AddedTasks) -> None:
    _warn(added["warnings"])
    if added["tasks"]:
        _say_what_holds_work(home)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        output.tell(output.wrap(f"Warning: {warning}", stream=sys.stderr), "yellow")


def _report(home: Home, verb: str, changed: ChangedTasks, as_json: bool) -> None:
    if as_json:
        output.data(changed)
    else:
        for task in changed["tasks"]:
            output.tell(
                output.wrap(f"{verb} {wording.name(task)}: {task['title']}", later="  ", stream=sys.stderr)
            )
    say_how_to_fly(home, changed["tasks"])
