"""Commands that read what has happened: a transcript, and the audit trail."""

import os
import sys
import time
from collections.abc import Callable, Iterator

import click

from tower import text
from tower.cli import output, reach
from tower.cli.options import examples, ids_from, json_option, since_option, with_home
from tower.cli.task_hints import if_a_task
from tower.client import control
from tower.client.start import is_running
from tower.client.thread import Thread
from tower.protocol import requests, transcript
from tower.protocol.errors import NoEngine, Refused, from_reply
from tower.protocol.home import Home
from tower.rules import prefixes
from tower.rules.refusal import Refusal

_PAGE = 1000
_GLANCE = 0.2
_MARKS = {
    "call": "› ",
    "result": "  ",
    "error": "✗ ",
    "note": "· ",
    "operator": "┃ ",
    "earlier_call": "› ",
    "subagent": "  ╭ ",
}
_STYLES = {
    "call": "cyan",
    "result": "dim",
    "error": "red",
    "note": "dim",
    "stderr": "yellow",
    "earlier_call": "dim",
}


@click.command(epilog=examples("tower logs RUN --follow"))
@click.argument("id", metavar="RUN", shell_complete=ids_from("runs", "services"))
@click.option("--follow", is_flag=True, help="Keep printing until it ends.")
@with_home
@json_option
def logs(home: Home, id: str, follow: bool, as_json: bool) -> None:
    """Print a run's transcript, or a service's output."""
    with if_a_task(
        home, id, "`{tower} logs {run}` prints its last run, and `{tower} tasks show {task}` lists all"
    ):
        id, _ = _find(home, id)

    def may_grow() -> bool:
        if not follow or not _find(home, id)[1]:
            return False
        if not is_running(home):
            raise NoEngine(home.factory)
        return True

    thread = Thread()
    for lines in _additions(home.transcript(id), may_grow):
        for entry in transcript.entries(lines):
            _print_json(entry) if as_json else _print(thread.add(entry))
        _print(thread.flush())


def _print_json(entry: transcript.Entry) -> None:
    """Print an object for each line, but only one for a call."""
    ids = {key: id for key, id in (("call", entry.call), ("parent", entry.parent)) if id}
    for words in [entry.text] if entry.kind == "call" else entry.text.split("\n"):
        output.data({"kind": entry.kind, "text": words, **ids})


def _print(entries: list[transcript.Entry]) -> None:
    for kind, lines, _, parent in entries:
        margin = "  │ " if parent and kind != "subagent" else ""
        mark = _MARKS.get(kind, "")
        for words in map(text.coloured, lines.split("\n")):
            if "\x1b" in words and output.in_colour(sys.stdout):
                print(f"{margin}{mark}{words}\x1b[0m")
            else:
                output.say(margin + mark + words, _STYLES.get(kind))
            mark = "  " if kind == "call" else mark


def _find(home: Home, id: str) -> tuple[str, bool]:
    """Return the whole id of a run or a service, and whether it has a process. Refuses an id that is neither."""
    if not id.startswith("svc-"):
        run = reach.query(home, requests.GetRun(id=id))["run"]
        return run["id"], run["ended_at"] is None
    running = {each["id"]: each["running"] for each in reach.query(home, requests.ListServices())["services"]}
    if isinstance(meant := prefixes.expand(id, running), Refusal):
        raise from_reply(meant.as_json())
    if meant in running:
        return meant, running[meant]
    raise Refused(f"there is no service {id}; `tower services` lists them", "no_such_service")


def _additions(path: str, may_grow: Callable[[], bool]) -> Iterator[Iterator[bytes]]:
    """Yield the new whole lines of a file that may not exist yet, again and again while more may come."""
    offset = 0

    def new_lines() -> Iterator[bytes]:
        nonlocal offset
        with open(path, "rb") as file:
            file.seek(offset)
            while (line := file.readline()).endswith(b"\n"):
                offset += len(line)
                yield line

    growing = True
    while True:
        if os.path.exists(path):
            yield new_lines()
        if not growing:
            return
        sys.stdout.flush()
        if growing := may_grow():
            time.sleep(_GLANCE)


@click.command(epilog=examples("tower events --since 1h --kind gate.", "tower events --follow | jq .kind"))
@since_option
@click.option("--kind", "kinds", metavar="PREFIX", multiple=True, help="Only such kinds; may be repeated.")
@click.option("--follow", is_flag=True, help="Keep printing until the engine ends.")
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
@with_home
def events(home: Home, since: float | None, kinds: tuple[str, ...], follow: bool) -> None:
    """Print the audit trail, as JSON Lines."""

    def print_after(last: int, since: float | None) -> int:
        while True:
            page = reach.query(
                home, requests.ReadEvents(after=last, since=since, kinds=list(kinds) or None, limit=_PAGE)
            )
            for event in page:
                output.data(event)
                last = event["id"]
            sys.stdout.flush()
            if len(page) < _PAGE:
                return last

    began = time.monotonic()
    last = print_after(0, since)
    if follow:
        for update in control.stream(home, requests.WatchBoard(topics=["summary"])):
            # The window keeps its start, or a short one would slide past events as they came.
            last = print_after(last, None if since is None else since + time.monotonic() - began)
            if update.get("ended"):
                return
        raise control.no_answer(home, "it hung up")
