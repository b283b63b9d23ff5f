"""Builds the rows of the Flights pane: each itinerary, followed by its runs, flights and refusals."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tower.amounts import count, dollars
from tower.client.board import Board
from tower.protocol import views
from tower.text import one_line
from tower.ui import words
from widgets.spans import Line, Span, both_ends, meter
from widgets.table_view import Across, Column, Row

COLUMNS = (
    Column("AGENT", 16, grow=1, shorten=both_ends),
    Column("TIME", 5, right=True),
    Column("COST", 7, right=True),
    Column("DOING", 10, grow=12),
)
_HELD = {"gate": "held at the gate", "help": "waits for your answer", "fuel": "held for fuel"}
_PENDING = {"waiting": "departs when {} ends", "queued": "queued, from {}", "parked": "{} waits at the join"}


class FlightEntry(NamedTuple):
    """One row. If only `itinerary` is set, it is that itinerary's heading."""

    key: str
    itinerary: views.ItineraryRow | None
    run: views.RunRow | None = None
    flight: views.FlightRow | None = None
    refusal: views.RefusalRow | None = None
    note: Line = ()

    def involves(self, agent: str) -> bool:
        return bool(
            (self.run and self.run["agent"] == agent)
            or (self.flight and agent in (self.flight["sender"], self.flight["to"]))
            or (self.refusal and agent in (self.refusal["from"], self.refusal["to"]))
        )


def groups(board: Board) -> list[list[FlightEntry]]:
    """Group rows by itinerary: those waiting for the operator, then live, then ended; newest first in each."""
    under: defaultdict[str | None, list[tuple[float, FlightEntry]]] = defaultdict(list)
    find = board.itineraries.get
    held = set()
    for id, run in board.runs.items():
        under[run["itinerary"]].append((run["started_at"], FlightEntry(id, find(run["itinerary"]), run=run)))
        if run["held_for"]:
            held.add(run["itinerary"])
    for id, refusal in board.refusals.items():
        entry = FlightEntry(id, find(refusal["itinerary"] or ""), refusal=refusal)
        under[refusal["itinerary"]].append((refusal["at"], entry))
    for id, flight in board.flights.items():
        entry = FlightEntry(id, find(flight["itinerary"]), flight=flight)
        # A deferred flight's itinerary may no longer be on the board.
        under[entry.itinerary and flight["itinerary"]].append((float("inf"), entry))

    ranked = [((0, at), [entry]) for at, entry in under[None]]
    for id, itinerary in board.itineraries.items():
        rank = 2 if itinerary["needs"] or id in held else int(itinerary["ended_at"] is None)
        rows = [entry for _, entry in sorted(under[id], key=lambda row: row[0])]
        rank = rank or any(entry.flight for entry in rows)
        group = [FlightEntry(id, itinerary), *rows, *_notes(itinerary, board, rows)]
        ranked.append(((rank, itinerary["ended_at"] or itinerary["started_at"]), group))
    return [group for _, group in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def _is_told_by_a_run(fault: str, rows: list[FlightEntry]) -> bool:
    """Return whether a run's row has the fault's cause and more. If it has no more, the row leaves it out instead."""
    cause = fault.partition(": ")[2]
    return any(row.run and row.run["doing"].startswith(f"{cause}: ") for row in rows)


def _notes(itinerary: views.ItineraryRow, board: Board, rows: list[FlightEntry]) -> Iterator[FlightEntry]:
    id = itinerary["id"]
    if itinerary["fault"] and not _is_told_by_a_run(itinerary["fault"], rows):
        yield FlightEntry(
            f"{id} fault", itinerary, note=[("  ↳ ", "bad"), words.span(itinerary["fault"], "bad")]
        )
    if itinerary["ended_at"] is None:
        return
    task = board.tasks.get(itinerary["task"] or "")
    if itinerary["branch"] and (task is None or (task["branch"] and not task["commit"])):
        yield FlightEntry(
            f"{id} branch", itinerary, note=[(f"  ↳ on the branch {itinerary['branch']}", "muted")]
        )
    if files := itinerary["private_files"]:
        names = words.span(", ".join(file.rpartition("/")[2] for file in files[:20]), "muted")
        left: Span = (f"  ↳ left {count(len(files), 'labelled file')}: ", "info")
        yield FlightEntry(f"{id} files", itinerary, note=[left, names])


def render(entry: FlightEntry, board: Board, now: float, *, folded: bool) -> Row:
    if entry.run:
        return _run(entry.run, now, entry.itinerary and entry.itinerary["fault"])
    if flight := entry.flight:
        if flight["due_at"] and flight["state"] == "deferred":
            until: Span = (f"  deferred until {words.clock(flight['due_at'], now)}  ", "info")
            to, title = words.span(flight["to"], "muted"), words.span(flight["title"], "faint")
            return Across([("  ○ ", "faint"), to, until, title])
        waits = _PENDING.get(flight["state"], "from {}").format(flight["sender"])
        if flight["state"] == "queued" and (runner := _paused_runner(flight["to"], board)):
            waits = f"{runner} is paused"
        return [
            [("  ○ ", "faint"), words.span(flight["to"], "muted")],
            (),
            (),
            words.cell(waits, "faint"),
        ]
    if refusal := entry.refusal:
        route = words.span(f"{refusal['from']} → {refusal['to']}", "bad")
        why: Line = (
            (f"  {refusal['code'].replace('_', ' ')}: ", "bad-fading"),
            words.span(refusal["message"], "muted"),
        )
        return Across([("  ✗ " if entry.itinerary else "✗ ", "bad"), route, *why])
    assert entry.itinerary is not None
    return Across(entry.note) if entry.note else _heading(entry.itinerary, board, folded)


def _paused_runner(agent: str, board: Board) -> str | None:
    if not (board.factory and board.summary and (paused := board.summary["paused_runners"])):
        return None
    runner = next((each["runner"] for each in board.factory["agents"] if each["name"] == agent), None)
    return runner if runner in paused and not paused[runner]["fallback"] else None


def _heading(itinerary: views.ItineraryRow, board: Board, folded: bool) -> Across:
    is_running = itinerary["ended_at"] is None
    left: Line = [
        ("▸ " if folded else "▾ ", "faint"),
        words.span(itinerary["pipeline"] or itinerary["entry"], "strong" if is_running else ""),
        ("  spawned  " if itinerary["parent"] else "  ", "faint"),
        words.span(itinerary["title"], "" if is_running else "muted"),
    ]
    if itinerary["taken_over"] or itinerary["paused"]:
        return Across(
            left,
            [("‖ paused  " if itinerary["paused"] else "◆ taken over  ", "warn-strong"), *_fuel(itinerary)],
        )
    if needs := itinerary["needs"]:
        return Across(left, [(f"◆ out of {needs}  ", "warn-strong"), *_fuel(itinerary)])
    if is_running:
        return Across(left, _fuel(itinerary))
    return Across(left, [(_spent(itinerary) + "  ", "muted"), *_outcome(itinerary, board)])


def _outcome(itinerary: views.ItineraryRow, board: Board) -> Line:
    """An attempt whose agents succeeded shows its task's state, since its checks or its review may yet fail."""
    task = board.tasks.get(itinerary["task"] or "")
    if task is None or itinerary["state"] != "succeeded":
        return words.state(itinerary["state"])
    is_latest = task["itineraries"][-1:] == [itinerary["id"]]
    return words.state(task["state"]) if is_latest else [("○ tried again", "muted")]


def _spent(itinerary: views.ItineraryRow) -> str:
    if itinerary["spent_usd"] is None:
        return "cost unknown"
    unmetered = f" +{itinerary['unmetered']} unmetered" if itinerary["unmetered"] else ""
    return dollars(itinerary["spent_usd"], itinerary["estimated"]) + unmetered


def _fuel(itinerary: views.ItineraryRow) -> list[Span]:
    """Draw the gauge for the cap, dollars or tokens, that is closer to being reached."""
    gauges = []
    if (usd := itinerary["fuel_usd"]) and itinerary["spent_usd"] is not None:
        gauges.append((itinerary["spent_usd"] / usd, f"{_spent(itinerary)} of {words.cap(usd)}"))
    if most := itinerary["max_tokens"]:
        used = itinerary["tokens"]
        gauges.append((used / most, f"{words.tokens(used)} of {words.tokens(most)} tokens"))
    if not gauges:
        return [(_spent(itinerary), "muted")]
    share, text = max(gauges)
    return [(text + " ", "muted"), *meter(share, 8, "warn" if share >= 0.8 else "accent")]


def _run(run: views.RunRow, now: float, fault: str | None) -> Row:
    mark, tone = words.symbol(run["state"])
    if run["denied"] and run["state"] == "succeeded":
        mark, tone = "!", "warn"
    elif _was_parked(run):
        tone = "muted"
    live = run["ended_at"] is None
    is_said_below = fault and not live and run["state"] != "succeeded" and run["doing"].rstrip("…") in fault
    doing = words.span("" if is_said_below else run["doing"], "" if live or run["report"] else "muted")
    name: Line = [(f"  {mark} ", tone), words.span(run["agent"], "" if live else "muted")]
    return [
        [*name, (" ▣" * run["sandboxed"], "faint")],
        [(words.stopwatch((run["ended_at"] or now) - run["started_at"]), "muted")],
        words.cost(run["cost_usd"], run["estimated"]),
        [*_flags(run), doing],
    ]


def _was_parked(run: views.RunRow) -> bool:
    """Return whether it has had its answer, so that it must not look as if it still waits."""
    return run["state"] == "parked" and not run["held_for"]


def _flags(run: views.RunRow) -> Iterator[Span]:
    if run["node"]:
        yield f"on {one_line(run['node'], 20)}  ", "info" if run["ended_at"] is None else "faint"
    if run["taint"] == "private":
        yield "private  ", "info-strong"
    if run["untrusted"]:
        yield "untrusted  ", "warn"
    if run["paused"]:
        yield "paused  ", "warn-strong"
    elif run["held_for"] and run["state"] != "parked":
        yield f"{_HELD.get(run['held_for'], 'held')}  ", "warn-strong"
    elif _was_parked(run):
        yield "was parked  ", "muted"
    elif run["state"] not in ("running", "succeeded"):
        yield f"{run['state'].replace('_', ' ')}  ", words.symbol(run["state"])[1]
    elif run["silent"]:
        yield "silent  ", "warn"
    if run["denied"]:
        yield f"{run['denied_count']} denied  ", "warn"
    if run["hops_remaining"] == 0 and run["ended_at"] is None:
        yield "no hops left  ", "warn"
    if run["attempt"] > 1:
        yield f"attempt {run['attempt']}  ", "info"
