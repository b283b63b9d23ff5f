"""Detail dialogs for a run, an itinerary, a refusal or an event."""

from collections.abc import Mapping, Sequence
from typing import Any

from textual.app import App

from tower.amounts import count
from tower.client.denials import denied_lines
from tower.protocol import requests, results, views
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.dialogs.base import Choice, Choices
from widgets.spans import Paragraph


def open_run(app: App[Any], desk: Desk, id: str) -> None:
    desk.do(requests.GetRun(id=id), lambda found: app.push_screen(run(desk, found)))


def run(desk: Desk, details: views.RunDetails) -> Choices:
    row, now, factory = details["run"], desk.now(), desk.board.factory
    agent = next(
        (each for each in (factory["agents"] if factory else ()) if each["name"] == row["agent"]), None
    )
    flown = desk.board.itineraries.get(row["itinerary"])
    took = words.stopwatch((row["ended_at"] or now) - row["started_at"])
    is_said = (details["outcome"] or "").startswith("exit code")
    exit = "" if row["exit_code"] is None or is_said else f", exit code {row['exit_code']}"
    used = "" if row["tokens"] is None else f", {row['tokens']:,} tokens"
    text = [
        *words.field(
            "State", [*words.state(row["state"]), (exit, "muted")], *words.maybe(details["outcome"])
        ),
        *words.field("Task", *words.maybe(desk.task_title(flown["task"] if flown else None))),
        *words.field("Started", [(f"{words.clock(row['started_at'], now)}, and ran for {took}", "")]),
        *words.field("From", *words.maybe(", ".join(row["senders"]))),
        *words.field("Cost", [*words.cost(row["cost_usd"], row["estimated"]), (used, "muted")]),
        *words.field(
            "Rails", [(f"{count(row['hops_remaining'], 'hop')} left, attempt {row['attempt']}", "")]
        ),
        *words.field(
            "Label", words.label(row["taint"]), *(words.cell(step, "muted") for step in details["trail"])
        ),
        *words.untrusted(details["untrusted_trail"]),
        *words.field("Denied", *(words.cell(call, "warn") for call in denied_lines(row))),
        *words.field("Guards", *words.maybe(agent and words.guards({**agent, "sandbox": row["sandboxed"]}))),
        *words.field("Node", *words.maybe(row["node"])),
        *words.field("Folder", words.cell(details["work_dir"], "muted")),
        *words.field(
            "Session",
            *words.maybe(row["conversation"], "muted"),
            *words.maybe(row["resumes"] and f"resumed from {row['resumes']}", "muted"),
        ),
        *words.field("Ids", words.cell(f"{row['id']} in {row['itinerary']}, pid {row['pid']}", "muted")),
    ]
    if row["report"]:
        text += [*words.heading("Report"), *words.prose(row["report"])]
    text += [*words.heading("Briefing"), *words.prose(details["briefing"], "muted")]
    return Choices(desk, f"A run of {row['agent']}", text, classes="wide")


def itinerary(desk: Desk, row: views.ItineraryRow) -> Choices:
    now, files = desk.now(), row["private_files"]
    fuel = "no cap" if row["fuel_usd"] is None else words.cap(row["fuel_usd"])
    unmetered = f"; {count(row['unmetered'], 'run')} unmetered" if row["unmetered"] else ""
    most = "" if row["max_tokens"] is None else f" of {row['max_tokens']:,}"
    text = [
        *words.field("State", words.state(row["state"]), *words.maybe(row["fault"], "bad")),
        *words.field("Message", *words.maybe(row["title"])),
        *words.field("Started", words.cell(f"{words.clock(row['started_at'], now)} at {row['entry']}")),
        *words.field("Ended", *words.maybe(row["ended_at"] and words.clock(row["ended_at"], now))),
        *words.field(
            "Fuel", [*words.cost(row["spent_usd"], row["estimated"]), (f" of {fuel}{unmetered}", "muted")]
        ),
        *words.field("Tokens", *words.maybe((row["tokens"] or most) and f"{row['tokens']:,}{most}")),
        *words.field("Node", *words.maybe(row["node"])),
        *words.field("Branch", *words.maybe(row["branch"])),
        *words.field("Labelled", *(words.cell(file, "info") for file in files)),
        *words.field("Spawned by", *words.maybe(row["parent"], "muted")),
        *words.field("Id", words.cell(row["id"], "muted")),
    ]
    choices = [Choice("Clear the labels", lambda: clear_labels(desk, files))] if files else []
    return Choices(desk, f"An itinerary of {row['pipeline'] or row['entry']}", text, *choices, classes="wide")


def refusal(desk: Desk, row: views.RefusalRow) -> Choices:
    route = f"{row['from']} → {row['to']}"
    text = [
        *words.field("Refused", words.cell(f"{words.clock(row['at'], desk.now())}, as {row['code']}")),
        *words.field("Because", words.cell(row["message"])),
    ]
    add = Choice(
        "Add this route to the factory",
        lambda: desk.do(
            requests.AddRoute(sender=row["from"], to=row["to"]), f"The factory file now has {route}."
        ),
    )
    return Choices(desk, f"✗ {route}", text, *[add] * (row["code"] == "no_route"))


def event(desk: Desk, row: Mapping[str, Any]) -> Choices:
    text: list[Paragraph] = words.field("at", words.cell(words.clock(row["at"], desk.now())))
    for name in facts(row):
        values = row[name] if isinstance(row[name], list) else [row[name]]
        text += words.field(name[:11], *([words.verbatim(str(value))] for value in values))
    return Choices(desk, row["kind"], text, classes="wide")


def facts(event: Mapping[str, Any]) -> dict[str, str]:
    """Return an event's non-empty fields as text, except its id, kind and time."""
    return {
        name: "; ".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in event.items()
        if name not in ("id", "at", "kind") and value not in (None, [], "")
    }


def clear_labels(desk: Desk, paths: Sequence[str]) -> None:
    def tell(result: results.ClearedLabels) -> None:
        desk.say(f"Cleared the label of {count(len(result['cleared']), 'file')}. Live runs keep theirs.")

    desk.do(requests.ClearLabels(paths=list(paths)), tell)
