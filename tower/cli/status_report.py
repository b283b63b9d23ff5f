"""`tower status` for a person: what needs them first, then the work in progress."""

from __future__ import annotations

import sys
import time

from tower import amounts
from tower.cli import output, wording
from tower.client.denials import denied_lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from tower.protocol.views import Status

RECENT = 10
"""How many ended rows of each list are shown."""


def show(status: Status) -> None:
    flying = sum(run["state"] in ("running", "held", "frozen") for run in status["runs"])
    engine = f"Engine running (pid {status['pid']})" if status["pid"] else "No engine is running"
    prevented = amounts.count(status["claims_rejected"], "collision")
    parked = sum(run["state"] == "parked" and bool(run["held_for"]) for run in status["runs"])
    runs = f"{flying} flying, {parked} parked" if parked else f"{flying} flying"
    output.say(f"{engine}: {runs}, {status['queued']} queued, {prevented} prevented.", "bold")
    output.say(f"State: {status['state_dir']}", "dim")
    if status["ground_stop"]:
        output.say("GROUND STOP is engaged. Lift it with `tower ground-stop --release`.", "red")
    for notice in status["notices"]:
        output.say(notice, "yellow")
    _mention_tasks(status["tasks"])
    more = status.get("more", {})
    _section(
        "Waiting at the gate: tower gate ID once|session|deny",
        ("id", "agent", "tool", "destination", "label", "clearance"),
        [
            (
                *(row[key] for key in ("id", "agent", "tool", "destination")),
                wording.label(row),
                row["clearance"],
                _task_of(row),
            )
            for row in status["prompts"]
        ],
        last_below=True,
    )
    _section(
        "Waiting for an answer: tower answer ID TEXT",
        ("id", "agent", "question"),
        [(row["id"], row["agent"], row["question"], _task_of(row)) for row in status["questions"]],
        last_below=True,
    )
    _section(
        "Itineraries",
        ("id", "pipeline", "state", "spent", "title"),
        [
            (
                row["id"],
                row["pipeline"] or row.get("entry"),
                row["state"],
                amounts.dollars(row["spent_usd"], row.get("estimated", False)),
                *_title_and_note(row),
            )
            for row in status["itineraries"]
        ],
        more=more.get("itineraries", 0),
        last_below=True,
    )
    _section(
        "Runs",
        ("id", "agent", "itinerary", "state", "cost", "label", "note"),
        [
            (
                row["id"],
                row["agent"],
                row["itinerary"],
                row["state"],
                amounts.dollars(row["cost_usd"], row.get("estimated", False)),
                wording.label(row),
                _run_note(row),
            )
            for row in status["runs"]
        ],
        more=more.get("runs", 0),
    )
    _section(
        "Denied calls",
        ("run", "call"),
        [(row["id"], line) for row in status["runs"] for line in denied_lines(row)],
    )
    _section(
        "Flights that have yet to fly",
        ("id", "to", "itinerary", "state", "note"),
        [(row["id"], row["to"], row["itinerary"], row["state"], _due(row)) for row in status["flights"]],
    )
    _section(
        "Refusals",
        ("code", "from", "to", "message"),
        [(row["code"], row["from"], row["to"], row["message"]) for row in status["refusals"]],
        more=more.get("refusals", 0),
    )


def _mention_tasks(counts: dict[str, int]) -> None:
    if counts.get("review") or counts.get("blocked"):
        output.say(f"Tasks: {wording.tally(counts)}. `tower summary` says what needs you.", "yellow")
    elif any(counts.values()):
        output.say(f"Tasks: {wording.tally(counts)}. `tower tasks` lists them.")


def _task_of(row: dict[str, Any]) -> str | None:
    if len(row.get("runs", ())) > 1:
        return f"for {len(row['runs'])} runs"
    return f"for {row['task']}: {row['task_title']}" if row.get("task") else None


def _title_and_note(row: dict[str, Any]) -> tuple[str | None, str | None]:
    """In a pipe the note comes first and is never empty, since scripts read that column."""
    title, branch = row.get("title"), row.get("branch")
    trouble = f"needs {row['needs']}: tower refuel, or tower cancel" if row.get("needs") else row.get("fault")
    if row.get("taken_over") or row.get("paused"):
        trouble = "paused: tower resume" if row["paused"] else "taken over in a terminal"
    if not sys.stdout.isatty():
        return trouble or branch or title, title
    return title, "; ".join(filter(None, (trouble, branch and f"branch {branch}")))


def _run_note(row: dict[str, Any]) -> str:
    denied = row.get("denied_count") or len(row.get("denied", ()))
    notes = (
        f"on {row['node']}" if row.get("node") else "",
        "paused: tower resume" if row.get("paused") else "",
        f"{denied} denied" if denied else "",
        row.get("doing") or row["report"],
    )
    return "; ".join(filter(None, notes))


def _due(flight: dict[str, Any]) -> str:
    if flight["state"] != "deferred":
        return ""
    return f"due {time.strftime('%d %b %H:%M', time.localtime(flight['due_at']))}: {flight['title']}"


def _section(
    title: str,
    headings: Sequence[str],
    rows: Sequence[Sequence[object]],
    *,
    more: int = 0,
    last_below: bool = False,
) -> None:
    if rows:
        output.say()
        output.say(title, "bold")
        output.table(headings, rows, last_below=last_below)
        if more:
            output.say(f"{more:,} more; `tower status --json` lists the newest 1,000.", "dim")
