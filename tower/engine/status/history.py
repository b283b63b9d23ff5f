"""Status and run details built from the store, with or without an engine."""

from collections.abc import Callable

from tower.engine.status import causes, rows
from tower.node.secrets import blank_tokens
from tower.protocol import requests, views
from tower.protocol.home import Home
from tower.rules import prefixes
from tower.rules.flights.itinerary import no_such_run
from tower.rules.records import Flight, FlightState, Itinerary, Run
from tower.rules.refusal import Refusal
from tower.rules.tasks.summary import news_of_pause
from tower.store.store import Store
from tower.text import one_line

_LONGEST_BRIEFING = 200_000
BRIEFING_BYTES = _LONGEST_BRIEFING + 65_536
"""More is blanked than is shown, so that the cut does not split a secret."""
_CUT = "\n[Cut here: only the first 200 kB are shown.]"


class History:
    def __init__(self, home: Home, store: Store) -> None:
        self._home = home
        self._store = store

    def status(
        self,
        request: requests.GetStatus,
        *,
        stopped: bool,
        itinerary: Callable[[Itinerary], views.ItineraryRow],
        run: Callable[[Run], views.RunRow],
    ) -> tuple[views.Status, list[Flight]]:
        """Return a status without flights, and the flights to add to it, which may be thousands."""
        store, recent, of = self._store, request.recent, request.itineraries
        if of is None:
            itineraries = [*store.itineraries.recent(recent), *store.itineraries.live.values()]
            runs = [*store.runs.recent(recent), *store.runs.live.values()]
            runs += store.runs.having("id", list(store.parked.runs.live.keys() - {run.id for run in runs}))
            refusals = list(store.refusals.recent(recent))
            queued = list(store.flights.live.values())
        else:
            itineraries = store.family(of)
            runs = [each for it in itineraries for each in store.runs.select("itinerary = ?", it.id)]
            refusals = [each for it in itineraries for each in store.refusals.select("itinerary = ?", it.id)]
            keys = {it.id for it in itineraries}
            queued = [each for each in store.flights.live.values() if each.itinerary in keys]
        status: views.Status = {
            "pid": None,
            "state_dir": self._home.folder,
            "ground_stop": stopped,
            "queued": sum(flight.state is FlightState.QUEUED for flight in queued),
            "claims_rejected": store.setting("claims_rejected", 0),
            "itineraries": [
                dict(itinerary(each)) for each in sorted(itineraries, key=lambda it: it.started_at)
            ],
            "runs": [dict(run(each)) for each in sorted(runs, key=lambda each: each.started_at)],
            "flights": [],
            "refusals": [dict(rows.refusal(each)) for each in refusals],
            "prompts": [],
            "questions": [],
            "tasks": store.count_open_tasks(),
            "notices": [
                *map(news_of_pause, store.merge_queues.live.values()),
                *causes.news_of_sources(store),
                *causes.news_of_pulls(store),
            ],
            "more": {
                table.name: table.count_older(recent) if of is None else 0
                for table in (store.itineraries, store.runs, store.refusals)
            },
        }
        return status, queued

    def flight(self, record: Flight) -> views.FlightRow:
        is_deferred = record.state is FlightState.DEFERRED
        return rows.flight(record, one_line(self._store.body(record.id), 120) if is_deferred else "")

    def find_run(self, given: str) -> Run | Refusal:
        runs = self._store.runs
        if isinstance(key := prefixes.expand(given, runs.ids_like(given)), Refusal):
            return key
        return runs.get(key) or no_such_run(key, runs.select("itinerary = ?", key))

    def run(
        self,
        key: str,
        stdin: bytes,
        view: Callable[[Run], views.RunRow],
        blank: Callable[[str], str] = blank_tokens,
    ) -> views.RunDetails:
        """`stdin` is the first `BRIEFING_BYTES` of the run's standard input."""
        record = self._store.runs[key]
        text = blank(stdin.decode(errors="replace"))
        is_cut = len(text) > _LONGEST_BRIEFING or len(stdin) == BRIEFING_BYTES
        briefing = text[:_LONGEST_BRIEFING] + _CUT if is_cut else text
        return {
            "run": view(record),
            "briefing": briefing,
            "trail": list(record.taint.trail),
            "untrusted_trail": [blank(step) for step in record.taint.mark],
            "outcome": record.outcome,
            "work_dir": record.work_dir,
        }

    def notes(self) -> list[views.NotesRow]:
        return [rows.notes(each) for each in self._store.notes.select("text != ''", order="id")]

    def labels(self) -> list[views.LabelledFileRow]:
        return [rows.labelled_file(file) for file in self._store.files.live.values()]
