"""Completes a run whose processes have gone: its outcome, its flights, another attempt and its itinerary."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tower.engine.coordination.messages import Messages
from tower.engine.core.context import Context
from tower.engine.core.executions import cause_of
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.flights.itineraries import Itineraries
from tower.engine.flights.joins import Joins
from tower.engine.flights.retries import Retries
from tower.engine.flights.worktrees import Worktrees
from tower.engine.gate.file_labels import FileLabels
from tower.engine.health.node_health import NodeHealth
from tower.engine.runs.observer import RunObserver
from tower.engine.runs.runner_health import RunnerHealth
from tower.node.cluster import NodeLost
from tower.process.interface import Exit
from tower.protocol import events
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.flights.dispatch import runs_remaining
from tower.rules.flights.itinerary import (
    concluded,
    ended,
    flies_again,
    reported_failure,
    restarts_after,
    was_displaced,
)
from tower.rules.records import Flight, FlightState, Resumption, Run, RunState
from tower.rules.run_phases import Step
from tower.rules.steering.conversations import was_rejected
from tower.rules.steering.messages import Message
from tower.rules.taint import Taint
from tower.store.opening import StoreError

_UNSENT = "sender_run = ? AND +state IN ('waiting', 'deferred')"


class Completion:
    def __init__(
        self,
        context: Context,
        live_runs: LiveRuns,
        *,
        itineraries: Itineraries,
        retries: Retries,
        joins: Joins,
        runner_health: RunnerHealth,
        file_labels: FileLabels,
        messages: Messages,
        node_health: NodeHealth,
        worktrees: Worktrees,
    ) -> None:
        self._context = context
        self._store = context.store
        self._live_runs = live_runs
        self._itineraries = itineraries
        self._retries = retries
        self._joins = joins
        self._runner_health = runner_health
        self._file_labels = file_labels
        self._messages = messages
        self._node_health = node_health
        self._worktrees = worktrees

    async def complete(self, live: LiveRun, exit: Exit, observer: RunObserver) -> None:
        """If any step raises, the run fails and its flights are dropped, since its files may lack labels."""
        try:
            with suppress(NodeLost):
                await self._secure_work(live)
            await self._context.persist(observer.charge)
            missed = await self._messages.missed_by(live.record)
            await self._context.persist(partial(self._conclude, live, exit, observer, missed))
        except Exception as error:
            why = f"Tower could not complete it: {cause_of(error, live.id)}"
            record = replace(_as_known(live), exit_code=exit.code)
            await self._context.persist(partial(self._fail, record, why, partial(self._forget, live)))

    async def _secure_work(self, live: LiveRun) -> None:
        """A run that ends on a full disk is repeated whatever it says, since its writes may have failed."""
        key = live.record.itinerary
        await self._node_health.displace_if_full(key)
        if not self._node_health.is_moving(key) and self._file_labels.needs_survey(live):
            # What it left in files is labelled before any flight of its can start and read them.
            await self._file_labels.survey(live)
        if not self._node_health.is_moving(key):
            await self._worktrees.save(key)

    async def abandon(self, run: Run, why: str) -> None:
        """Fail a stored run that cannot be supervised, and kill whatever is left of it."""
        with suppress(NodeLost):
            await self._context.nodes.of(run.id).launches.end(run.id)
        await self._context.persist(partial(self._fail, run, why, partial(self._announce, run.id)))

    def _conclude(self, live: LiveRun, exit: Exit, observer: RunObserver, missed: list[Message]) -> None:
        evidence = observer.evidence(exit)
        run = ended(_as_known(live), evidence, self._context.clock.now())
        has_acted = observer.has_acted or was_displaced(run)  # The end of its output may not have arrived.
        if run.outage and run.cost_usd is None and not (run.tokens or has_acted):
            run = replace(run, cost_usd=0.0)  # No model answered it, so it is not unmetered.
        if run.id in self._store.runs.live:
            with self._store.transaction():
                self._put(run)
                self._consequences(run, has_acted=has_acted)
                if self._messages.close(live, run.state, missed) and run.state is RunState.SUCCEEDED:
                    self._retries.continue_run(run, "", Resumption.FOLLOW_UP)
                if run.outage and evidence.diagnosis is not None and not was_displaced(run):
                    self._runner_health.failed(run, evidence.diagnosis)
                for key in dict.fromkeys((*self._release_flights(run), run.itinerary)):
                    self._itineraries.settle(key)
        self._forget(live)

    def _fail(self, run: Run, why: str, forget: Callable[[], None]) -> None:
        """The shortest way to end a run. One that the operator cancelled stays aborted."""
        store, why = self._store, self._context.secrets.blank(why)
        affected = [run.itinerary]
        if run.id in store.runs.live:
            state = RunState.ABORTED if run.ending is RunState.ABORTED else RunState.FAILED
            with store.transaction():
                self._put(replace(run, state=state, outcome=why, ended_at=self._context.clock.now()))
                self._itineraries.fault(run.itinerary, run.id, f"{run.agent} {state}: {why}")
                if state is RunState.ABORTED:
                    self._itineraries.mark_aborted(run.itinerary)
                for flight in store.flights.select(_UNSENT, run.id):
                    store.drop_flight(flight, "its sender could not be completed")
                    self._itineraries.fault(flight.itinerary, run.id, f"{run.agent} {state}: {why}")
                    affected.append(flight.itinerary)
        forget()
        for key in dict.fromkeys(affected):
            self._context.insist(partial(self.settle, key))

    def settle(self, key: str) -> None:
        """Settle an itinerary. If that raises, it fails, and ends unless it still has runs or flights."""
        store = self._store
        try:
            self._itineraries.settle(key)
        except StoreError:
            raise
        except Exception as error:
            with store.transaction():
                self._itineraries.fault(key, "settling", f"Tower could not end it: {cause_of(error, key)}")
                is_busy = store.pending(key) or store.flying(key)
                if key in store.itineraries.live and not is_busy:
                    context = self._context
                    store.itineraries.put(
                        concluded(context.factory, store.itineraries[key], context.clock.now())
                    )

    def _put(self, run: Run) -> None:
        store = self._store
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

    def _forget(self, live: LiveRun) -> None:
        if live.id in self._live_runs.runs:
            self._live_runs.remove(live)
            live.take(Step.COMPLETE)
            live.transcript.close()
            self._announce(live.id)

    def _announce(self, key: str) -> None:
        context, run = self._context, self._store.runs[key]
        label = run.taint.join(Taint(context.factory.taint.workspace))
        context.spawn(
            context.nodes.of(run).launches.archive(key, context.tokens.of(key), run.first_run, label),
            finish=True,
        )
        context.signals.run_ended(run)

    def _consequences(self, run: Run, *, has_acted: bool) -> None:
        if run.state is RunState.ABORTED:
            self._itineraries.mark_aborted(run.itinerary)
        elif run.state not in (RunState.SUCCEEDED, RunState.PARKED):
            self._context.friction(FrictionSignal.RUN_FAILED, run)
            if reported_failure(run):
                return  # The report has its own fault, which a later `done` removes.
            if flight := self._repetition(run, has_acted=has_acted):
                if run.paused:  # Its processes were lost, as in a reboot, which must not lift its pause.
                    self._store.itineraries.put(replace(self._store.itineraries[run.itinerary], paused=True))
                self._retries.repeat(flight, by="recovery")
            else:
                self._itineraries.fault(run.itinerary, run.id, f"{run.agent} {run.state}: {run.outcome}")

    def _repetition(self, run: Run, *, has_acted: bool) -> Flight | None:
        """Return the flight that takes a failed run's place, if any.

        Neither an outage nor a conversation that its CLI rejects uses up an attempt or a run.
        """
        store, factory = self._store, self._context.factory
        itinerary = store.itineraries[run.itinerary]
        flown = store.flights[run.flight]
        # A run that was adopted counts as having acted, even if it never began.
        is_rejected = was_rejected(run) and not (has_acted and run.hook_heard)
        restarts = flown.restarts if is_rejected else restarts_after(factory, run, flown, has_acted=has_acted)
        if restarts is not None:
            store.itineraries.put(replace(itinerary, spared=itinerary.spared + 1))
            again = replace(self._retries.second_attempt(run), attempt=run.attempt, restarts=restarts)
            return replace(again, resumes=run.id, fresh=True) if is_rejected else again
        # A second attempt must not take the last of `max_runs` from a flight that has been accepted.
        has_room = runs_remaining(itinerary, store.pending(run.itinerary))
        return self._retries.second_attempt(run) if has_room and flies_again(factory, run) else None

    def _release_flights(self, run: Run) -> list[str]:
        """Return the itineraries that its flights are in, which differ from the run's for a spawn."""
        if run.state is RunState.PARKED:
            return []  # They depart once the run that continues it has ended.
        senders = [*reversed(self._store.cut_off_before(run)), run]
        sent = [flight for each in senders for flight in self._store.flights.select(_UNSENT, each.id)]
        for flight in sent:
            if run.state is RunState.ABORTED:
                self._store.drop_flight(flight, "its sender was cancelled")
                self._itineraries.mark_aborted(flight.itinerary)
            elif was_displaced(run):
                self._store.drop_flight(flight, "its sender's work was not saved")
                if flight.itinerary != run.itinerary and flight.state is FlightState.WAITING:
                    self._itineraries.mark_aborted(flight.itinerary)
            elif flight.state is FlightState.WAITING:
                self._joins.arrive(flight)
        return [flight.itinerary for flight in sent]


def _as_known(live: LiveRun) -> Run:
    ending, outcome = live.reason or (None, live.record.outcome)
    return replace(live.record, pid=live.execution.pid, ending=ending, outcome=outcome)
