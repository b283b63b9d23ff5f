"""`tower summary`: what needs the operator, what merged and what it cost, as text or as Markdown."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

import click

from tower import amounts, text
from tower.cli import output, reach, wording
from tower.cli.options import examples, json_option, since_option, with_home
from tower.cli.tasks import changes
from tower.client.merged import merged_by_target
from tower.protocol import requests, task_requests
from tower.protocol.home import Home
from tower.protocol.task_views import TaskRow, WorkSummary

_MOST_OPEN = 10
_COMMAND_OR_MARKUP = re.compile(r"(`tower [\w -]+`)|([\\`*_\[\]<>&|~#@$])")


@dataclass(frozen=True)
class _TaskGroup:
    heading: str
    tasks: list[TaskRow]
    advice: str = ""
    more: int = 0


@click.command(epilog=examples("tower summary", "tower summary --since 7d --markdown > week.md"))
@since_option
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@with_home
@json_option
def summary(home: Home, since: float | None, markdown: bool, as_json: bool) -> None:
    """Show what needs you, what merged and what it cost.

    It covers the last day unless --since is given. What needs you is listed however old it is.
    """
    if markdown and as_json:
        raise click.UsageError("Give --json or --markdown, not both.")
    work = reach.query(home, task_requests.SummariseWork(since=since))
    if as_json:
        output.data(work)
    elif markdown:
        output.say("\n".join(_as_markdown(work)))
    else:
        show_summary(home, work)
        _tell_other_notices(home, work)
        changes.say_how_to_fly(home, _unfinished(work).values())


def _tell_other_notices(home: Home, work: WorkSummary) -> None:
    """Add what `tower status` warns of and no task shows, such as a factory that does not load."""
    said = {need["text"].partition("\n")[0] for need in work["needs_you"]}
    for notice in reach.query(home, requests.GetStatus(recent=0))["notices"]:
        if notice.partition("\n")[0] not in said:
            output.tell(notice, "yellow")


def show_summary(home: Home, work: WorkSummary) -> None:
    output.say(output.wrap(_headline(work)), "bold")
    output.say(_spending(work))
    unfinished = _unfinished(work)
    for group in _groups(work):
        output.say(f"\n{group.heading}", "yellow" if group.advice else "bold")
        if group.advice:
            output.say(output.wrap(group.advice))
        rows = [_cells(task, unfinished) for task in group.tasks]
        output.table(("id", "change", "cost", "title"), rows, last_below=True)
        if group.more:
            output.say(f"{group.more:,} more; `{reach.command_line(home, 'tasks')}` lists them.", "dim")
    needed = (task for need in work["needs_you"] for task in need["tasks"])
    if steps := next(filter(None, map(wording.next_steps, needed)), None):
        output.say()
        wording.suggest(home, steps)


def _as_markdown(work: WorkSummary) -> Iterator[str]:
    yield from ("# Summary", "", _headline(work), _spending(work))
    unfinished = _unfinished(work)
    for group in _groups(work):
        yield from ("", f"## {group.heading}")
        if group.advice:
            yield from ("", _escape(group.advice))
        if group.tasks:
            yield from ("", "| Task | Change | Cost | Title | Note |", "|---|---|---|---|---|")
        for task in group.tasks:
            yield f"| {' | '.join(map(_escape, _cells(task, unfinished)))} |"
        if group.more:
            yield from ("", f"And {group.more:,} more.")


def _escape(words: str) -> str:
    """One line of Markdown that reads as the given text. Only a Tower command in backticks stays markup."""
    return _COMMAND_OR_MARKUP.sub(lambda match: match[1] or f"\\{match[2]}", text.one_line(words))


def _groups(work: WorkSummary) -> Iterator[_TaskGroup]:
    for need in work["needs_you"]:
        yield _TaskGroup(f"Needs you: {need['cause'].replace('_', ' ')}", need["tasks"], need["text"])
    # A blocked task has been listed above, under its cause.
    dropped = [task for task in work["failed"] if task["state"] == "dropped"]
    for heading, tasks in (*merged_by_target(work), ("Done", work["done"]), ("Dropped", dropped)):
        if tasks:
            yield _TaskGroup(heading, tasks)
    needed = {task["id"] for need in work["needs_you"] for task in need["tasks"]}
    if rest := [task for task in work["open"] if task["id"] not in needed]:
        rest.sort(key=lambda task: (task["state"] == "waiting", not task["detail"]))
        heading = f"Open: {wording.tally(wording.by_state(rest))}"
        yield _TaskGroup(heading, rest[:_MOST_OPEN], more=len(rest[_MOST_OPEN:]))


def _unfinished(work: WorkSummary) -> dict[str, TaskRow]:
    needed = (task for need in work["needs_you"] for task in need["tasks"])
    return {task["id"]: task for task in (*needed, *work["failed"], *work["open"])}


def _cells(task: TaskRow, unfinished: dict[str, TaskRow]) -> tuple[str, ...]:
    note = wording.note(task, unfinished)
    return wording.name(task), wording.size(task), wording.cost(task), task["title"], note


def _headline(work: WorkSummary) -> str:
    merged = f"{len(work['merged']):,} merged" if work["merged"] else ""
    others = wording.tally(wording.by_state([*_unfinished(work).values(), *work["done"]]))
    since = time.strftime("%d %b %H:%M", time.localtime(work["since"]))
    return f"Since {since}: {', '.join(filter(None, (merged, others))) or 'no task has moved'}."


def _spending(work: WorkSummary) -> str:
    if work["spent_usd"] is None:
        return "No task reported a cost."
    each = work["usd_per_merged"]
    share = "" if each is None else f", or {amounts.dollars(each)} for each merged task"
    return f"Cost: {amounts.dollars(work['spent_usd'])}{share}."
