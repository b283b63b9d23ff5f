"""What follows from a run's end, in one transaction: its flights, a second attempt, its itinerary."""

from dataclasses import replace

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.core.transcripts import put_away
from tower.engine.flights.dispatcher import Dispatcher
from tower.engine.flights.itineraries import Itineraries
from tower.engine.flights.joins import Joins
from tower.engine.gate.file_labels import FileLabels
from tower.engine.runs.runner_health import RunnerHealth
from tower.protocol import events
from tower.rules.dispatch import runs_remaining
from tower.rules.friction import FrictionSignal
from tower.rules.itinerary import Evidence, ended, flies_again
from tower.rules.records import FlightState, Run, RunState
from tower.runners.interface import Outage


class Completion:
    def __init__(
        self,
        context: Context,
        live_runs: LiveRuns,
        *,
        itineraries: Itineraries,
        dispatcher: Dispatcher,
        joins: Joins,
        runner_health: RunnerHealth,
        file_labels: FileLabels,
    ) -> None:
        self._context = context
        self._store = context.store
        self._live_runs = live_runs
        self._itineraries = itineraries
        self._dispatcher = dispatcher
        self._joins = joins
        self._runner_health = runner_health
        self._file_labels = file_labels

    def land(self, live: LiveRun, seen: Evidence, outage: Outage | None) -> None:
        for helper in live.helpers:
            helper.end()
        if self._file_labels.needs_survey(live):
            self._context.spawn(self._survey_then_land(live, seen, outage))
        else:
            self._land(live, seen, outage)

    async def _survey_then_land(self, live: LiveRun, seen: Evidence, outage: Outage | None) -> None:
        """What the run left in files is labelled before any flight of its can depart to read them."""
        await self._file_labels.survey(live)
        self._context.insist(lambda: self._land(live, seen, outage))

    def _land(self, live: LiveRun, seen: Evidence, outage: Outage | None) -> None:
        context, store = self._context, self._store
        run = ended(replace(live.record, pid=live.tree.pid if live.tree else None), seen, context.clock.now())
        with store.transaction():
            store.runs.put(run)
            store.events.add(
                events.RunEnded(
                    run=run.id,
                    agent=run.agent,
                    itinerary=run.itinerary,
                    state=run.state,
                    exit_code=run.exit_code,
                    cost_usd=run.cost_usd,
                    why=run.outcome,
                )
            )
            if run.cost_usd is None:
                itinerary = store.itineraries[run.itinerary]
                store.itineraries.put(replace(itinerary, unmetered=itinerary.unmetered + 1))
            if run.outage and outage is not None:
                self._runner_health.pause(run, outage)
            self._consequences(run)
            for key in dict.fromkeys((*self._let_flights_go(run), run.itinerary)):
                self._itineraries.settle(key)
        del self._live_runs.runs[run.id]
        live.transcript.close()
        context.signals.run_ended(run)
        context.spawn(put_away(context, live.folder), finish=True)

    def _consequences(self, run: Run) -> None:
        if run.state is RunState.ABORTED:
            self._itineraries.mark_aborted(run.itinerary)
        elif run.state is not RunState.SUCCEEDED:
            self._context.friction(FrictionSignal.RUN_FAILED, run)
            # A second attempt must not take the last of `max_runs` from a flight that has been accepted.
            has_room = runs_remaining(
                self._store.itineraries[run.itinerary], self._store.pending(run.itinerary)
            )
            if has_room and flies_again(self._context.factory, run):
                self._dispatcher.repeat(self._dispatcher.second_attempt(run), by="recovery")
            else:
                self._itineraries.fault(run.itinerary, run.id, f"{run.agent} {run.state}: {run.outcome}")

    def _let_flights_go(self, run: Run) -> list[str]:
        """Returns the itineraries that they are in, which differ from the run's for a spawn."""
        sent = self._store.flights.select("sender_run = ? AND +state IN ('waiting', 'deferred')", run.id)
        for flight in sent:
            if run.state is RunState.ABORTED:
                self._store.drop_flight(flight, "its sender was cancelled")
                self._itineraries.mark_aborted(flight.itinerary)
            elif flight.state is FlightState.WAITING:
                self._joins.arrive(flight)
        return [flight.itinerary for flight in sent]
