"""The questions that the store can answer alone, whether or not an engine runs."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tower.engine.core.secrets import blank_tokens
from tower.engine.status import rows
from tower.protocol import views as shapes
from tower.protocol.home import Home
from tower.rules.itinerary import no_such_run
from tower.rules.records import Flight, FlightState, Itinerary, Run
from tower.rules.refusal import Refusal
from tower.store.store import Store
from tower.store.table import RECENT
from tower.text import one_line

_LONGEST_BRIEFING = 200_000
_EVER = 100 * 365 * 86400.0


class History:
    """Every `since` is a number of seconds ago."""

    def __init__(self, home: Home, store: Store, now: Callable[[], float]) -> None:
        self._home = home
        self._store = store
        self._now = now

    def status(
        self,
        *,
        stopped: bool,
        itinerary: Callable[[Itinerary], shapes.Itinerary],
        run: Callable[[Run], shapes.Run],
        recent: int = RECENT,
        of: list[str] | None = None,
    ) -> shapes.Status:
        """`of` narrows it to some itineraries and what they spawned."""
        store = self._store
        if of is None:
            itineraries = [*store.itineraries.recent(recent), *store.itineraries.live.values()]
            runs = [*store.runs.recent(recent), *store.runs.live.values()]
            refusals = list(store.refusals.recent(recent))
            queued = list(store.flights.live.values())
        else:
            itineraries = store.family(of)
            runs = [each for it in itineraries for each in store.runs.select("itinerary = ?", it.id)]
            refusals = [each for it in itineraries for each in store.refusals.select("itinerary = ?", it.id)]
            keys = {it.id for it in itineraries}
            queued = [each for each in store.flights.live.values() if each.itinerary in keys]
        return {
            "pid": None,
            "state_dir": self._home.folder,
            "ground_stop": stopped,
            "queued": sum(flight.state is FlightState.QUEUED for flight in queued),
            "claims_rejected": store.setting("claims_rejected", 0),
            "itineraries": [
                dict(itinerary(each)) for each in sorted(itineraries, key=lambda it: it.started_at)
            ],
            "runs": [dict(run(each)) for each in sorted(runs, key=lambda each: each.started_at)],
            "flights": [dict(self.flight(each)) for each in queued],
            "refusals": [dict(rows.refusal(each)) for each in refusals],
            "prompts": [],
            "questions": [],
            "notices": [],
        }

    def flight(self, record: Flight) -> shapes.Flight:
        is_deferred = record.state is FlightState.DEFERRED
        return rows.flight(record, one_line(self._store.body(record.id), 120) if is_deferred else "")

    def run(
        self, key: str, view: Callable[[Run], shapes.Run], blank: Callable[[str], str] = blank_tokens
    ) -> shapes.RunDetails | Refusal:
        record = self._store.runs.get(key)
        if record is None:
            return no_such_run(key, self._store.runs.select("itinerary = ?", key))
        briefing = ""
        for folder in (self._home.live, self._home.ended):
            with suppress(OSError), Path(folder, record.id, "stdin").open("rb") as file:
                briefing = blank(file.read(_LONGEST_BRIEFING).decode(errors="replace"))
        return {
            "run": view(record),
            "briefing": briefing,
            "trail": list(record.taint.trail),
            "outcome": record.outcome,
            "work_dir": record.work_dir,
        }

    def events(
        self,
        after: int = 0,
        since: float | None = None,
        kinds: list[str] | None = None,
        limit: int = RECENT,
        newest: bool = False,
    ) -> list[dict[str, Any]]:
        start = 0.0 if since is None else self._now() - since
        return self._store.events.read(
            after=after, since=start, kinds=kinds or (), limit=limit, newest=newest
        )

    def friction_events(self, since: float | None = None) -> list[dict[str, Any]]:
        return self._store.friction.read(*self._window(since))

    def friction_summary(self, since: float | None = None, buckets: int = 1) -> shapes.FrictionSummary:
        counts = [0] * min(max(buckets, 1), 10_000)
        by_signal: Counter[str] = Counter()
        by_agent: Counter[str] = Counter()
        for bucket, signal, agent, count in self._store.friction.counts(*self._window(since), len(counts)):
            counts[bucket] += count
            by_signal[signal] += count
            if agent is not None:
                by_agent[agent] += count
        return {
            "buckets": counts,
            "by_signal": dict(by_signal.most_common()),
            "by_agent": dict(by_agent.most_common()),
        }

    def spend(self, since: float | None = None) -> list[shapes.Spend]:
        return [
            {
                "pipeline": pipeline,
                "agent": agent,
                "runs": runs,
                "unmetered": unmetered,
                "usd": usd,
                "estimated": bool(estimated),
                "tokens": tokens,
            }
            for pipeline, agent, runs, unmetered, usd, estimated, tokens in self._store.spend(
                self._window(since)[0]
            )
        ]

    def labels(self) -> list[shapes.LabelledFile]:
        return [rows.labelled_file(file) for file in self._store.files.live.values()]

    def _window(self, since: float | None) -> tuple[float, float]:
        now = self._now()
        return (now - _EVER, now + _EVER) if since is None else (now - since, now)
