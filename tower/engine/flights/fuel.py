"""Meters spending, and holds an itinerary that is over its own budget or the factory's."""

import asyncio
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from math import inf

from tower.amounts import count, dollars
from tower.engine.core.clock import Cancel
from tower.engine.core.context import Context, Signal
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.core.parked_runs import ParkedRuns
from tower.engine.flights.itineraries import Itineraries
from tower.engine.flights.time_slices import TimeSlicer
from tower.factory.clis import capabilities
from tower.factory.model import HOUR
from tower.protocol import events
from tower.rules.flights.fuel import Shortage, charge, refuelled, shortage
from tower.rules.records import Itinerary, RunState
from tower.rules.refusal import Refusal, quoted
from tower.runners.interface import Spent
from tower.timers import Countdown

PATIENCE = HOUR
"""How long an itinerary that is out of fuel waits for the operator."""


@dataclass
class _Dry:
    needs: Shortage
    deadline: Countdown
    has_parked: bool = False


class Fuel:
    def __init__(
        self, context: Context, live_runs: LiveRuns, itineraries: Itineraries, parked: ParkedRuns
    ) -> None:
        self.needs_changed: Signal[str] = Signal()
        """Signals that an itinerary has run out of fuel, has been parked for that, or has fuel again."""
        self._context = context
        self._store = context.store
        self._live_runs = live_runs
        self._itineraries = itineraries
        self._parked = parked
        self._dry: dict[str, _Dry] = {}
        self._reviews = TimeSlicer(context)
        self._window_spent = 0.0
        self._window_moves_at = -inf
        self._cancel_alarm: Cancel = lambda: None
        context.signals.factory_changed.connect(self._window_moved)
        context.signals.run_ended.connect(lambda run: self.review(run.itinerary))
        self._unmetered: dict[LiveRun, ExitStack] = {}
        context.signals.trouble.connect(self.freeze_spenders)
        context.store.itineraries.listeners.append(self._forget_if_ended)

    def needs(self, itinerary: str) -> Shortage | None:
        return dry.needs if (dry := self._dry.get(itinerary)) else None

    def has_parked(self, itinerary: str) -> bool:
        return itinerary in self._dry and self._dry[itinerary].has_parked

    def window_spent(self) -> float:
        now, window = self._context.clock.now(), self._context.factory.reserve.window
        if now >= self._window_moves_at:
            if self._window_moves_at != -inf:
                # The alarm that is cancelled below has yet to fire, and flights may be waiting for it.
                asyncio.get_running_loop().call_soon(self._window_moved)
            self._window_spent, lessens_from = self._store.spending.since(now - window)
            self._window_moves_at = inf if lessens_from is None else lessens_from + window
            self._cancel_alarm()
            if lessens_from is not None:
                self._cancel_alarm = self._context.clock.at(self._window_moves_at, self._window_moved)
        return self._window_spent

    def charge(self, live: LiveRun, spent: Spent) -> None:
        store, before = self._store, self._store.runs[live.id]
        run, itinerary = charge(
            before,
            store.itineraries[before.itinerary],
            usd=spent.usd,
            tokens=spent.tokens,
            estimated=spent.estimated,
        )
        if run == before:
            return
        step = (run.cost_usd or 0.0) - (before.cost_usd or 0.0)
        window_spent = self.window_spent() + step
        with store.transaction(durable=False):
            store.runs.put(run)
            store.itineraries.put(itinerary)
            store.spending.add(self._context.clock.now(), step)
        self._window_spent = window_spent
        if self._window_moves_at == inf:
            self._window_moves_at = -inf

    def freeze_spenders(self, also: LiveRun | None = None) -> None:
        """Freeze every run that is known to spend, since no cap can be enforced while spending cannot be stored."""
        for run in self._live_runs:
            spends = (
                run is also or capabilities(run.record.cli).calls_a_model or run.record.cost_usd is not None
            )
            if spends and run.may_spend:
                self._live_runs.freeze([run], "store")
                if run not in self._unmetered:
                    self._unmetered[run] = frozen = ExitStack()
                    frozen.enter_context(self._live_runs.waiting(run, "frozen until its cost can be stored"))

    def thaw_spenders(self) -> None:
        self.review_all()
        while self._unmetered:
            run, frozen = self._unmetered.popitem()
            frozen.close()
            self._live_runs.thaw([run], "store")

    def review_after_charge(self, itinerary: str) -> None:
        """Recheck budgets after a charge, which may have used up the reserve that all itineraries share."""
        reserve = self._context.factory.reserve.fuel_usd
        if reserve is not None and self.window_spent() >= reserve - 0.01:
            self._review_running()
        else:
            self.review(itinerary)

    def review_all(self) -> None:
        self._review_running()
        self._reviews.add([partial(self.review, key) for key in self._dry])

    def _review_running(self) -> None:
        for key in {run.record.itinerary for run in self._live_runs}:
            self.review(key)

    def review(self, key: str) -> None:
        """Freeze an itinerary's runs if it is out of fuel, or thaw them if it has fuel again."""
        itinerary = self._store.itineraries.live.get(key)
        if itinerary is None:
            return
        needs = shortage(itinerary, self._context.factory.reserve, self.window_spent())
        if needs is None:
            self._thaw(key)
            return
        spending = [run for run in self._live_runs.of(key) if run.may_spend]
        fresh = [run for run in spending if not run.holds["fuel"]]
        self._live_runs.freeze(fresh, "fuel")
        for run in fresh:
            self._live_runs.hold(run, "fuel")
        if key in self._dry:
            self._dry[key].needs = needs
            for run in fresh if self._dry[key].has_parked else ():
                self._context.insist(partial(self._parked.park, run.id))
        elif spending or self._store.pending(key) or self._store.parked.runs_of(key):
            self._ask(itinerary, needs)

    def refuel(self, key: str, usd: float, tokens: int) -> Refusal | None:
        itinerary = self._store.itineraries.get(key)
        if itinerary is None:
            return Refusal("not_found", f"there is no itinerary {quoted(key)}; see `tower status`")
        if self.needs(key) == "tokens" and not tokens:
            return Refusal(
                "bad_request", f"{key} has spent its tokens, not its dollars; refuel it with --tokens"
            )
        if tokens and itinerary.rails.max_tokens is None:
            return Refusal("bad_request", f"{key} has no `max_tokens` to add to; refuel it with dollars")
        filled = refuelled(itinerary, usd=usd, tokens=tokens)
        if shortage(filled) == ("tokens" if tokens else "fuel"):
            rails = itinerary.rails
            over = (
                count(itinerary.tokens - (rails.max_tokens or 0), "token")
                if tokens
                else dollars(itinerary.spent_usd - (rails.fuel_usd or 0.0))
            )
            return Refusal("bad_request", f"{key} is {over} past its cap; add more than that")
        with self._store.transaction():
            self._store.itineraries.put(filled)
            self._store.events.add(events.ItineraryRefuelled(itinerary=key, usd=usd, tokens=tokens))
        self.review(key)
        return None

    def _ask(self, itinerary: Itinerary, needs: Shortage) -> None:
        context, key = self._context, itinerary.id
        give_up = partial(context.insist, partial(self._give_up, key))
        is_news = needs != "reserve" or not any(each.needs == needs for each in self._dry.values())
        # Work that an earlier engine parked does not wait a second time.
        waits = itinerary.attended and (self._live_runs.of(key) or not self._store.parked.runs_of(key))
        patience = self._parked.patience(PATIENCE) if waits else 0.0
        self._dry[key] = _Dry(
            needs, context.timers.after_unless(patience, give_up, partial(self._is_paused, key))
        )
        self.needs_changed(key)
        context.attempt(lambda: self._store.events.add(events.ItineraryDry(itinerary=key, needs=needs)))
        context.signals.changed("itineraries", key)
        if itinerary.attended and is_news:
            context.signals.operator_needed_for(key, f"{key} has spent its {needs}: refuel or cancel it")

    def _is_paused(self, key: str) -> bool:
        itinerary, runs = self._store.itineraries[key], self._live_runs.of(key)
        return itinerary.paused or itinerary.takeover is not None or any(run.is_paused for run in runs)

    def _give_up(self, key: str) -> None:
        if (dry := self._dry.get(key)) is None:
            return
        parks = self._context.factory.parks and self._store.itineraries[key].attended
        if parks or self._store.parked.runs_of(key):
            for run in self._live_runs.of(key):
                self._parked.park(run.id)
            dry.has_parked = True
            self.needs_changed(key)
        else:
            whose = "the factory" if dry.needs == "reserve" else "the itinerary"
            self._itineraries.cut_short(key, RunState.OUT_OF_FUEL, f"{whose} spent its {dry.needs}")

    def _thaw(self, key: str) -> None:
        if dry := self._dry.pop(key, None):
            dry.deadline.cancel()
            self.needs_changed(key)
            held = [run for run in self._live_runs.of(key) if run.holds["fuel"]]
            for run in held:
                self._live_runs.unhold(run, "fuel")
            self._live_runs.thaw(held, "fuel")
            self._context.signals.changed("itineraries", key)
            self._context.signals.wake()

    def _forget_if_ended(self, key: str) -> None:
        if key in self._dry and key not in self._store.itineraries.live:
            self._thaw(key)

    def _window_moved(self) -> None:
        self._window_moves_at = -inf
        self.review_all()
        self._context.signals.wake()
        self._context.signals.changed("summary", "")
