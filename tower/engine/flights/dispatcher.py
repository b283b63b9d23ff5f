"""Accepts flights: from the operator, from triggers, from runs and for tasks."""

from collections.abc import Mapping
from dataclasses import replace

from tower.engine.core.context import Context
from tower.engine.flights.fuel import Fuel
from tower.engine.flights.itineraries import Itineraries
from tower.engine.flights.joins import Joins
from tower.engine.flights.task_links import TaskLinks
from tower.factory.graph import Edge
from tower.factory.model import Pipeline
from tower.protocol import events
from tower.rules.flights import dispatch as rules
from tower.rules.flights.itinerary import (
    leads_to_an_end,
    refusal_key,
    without_faults,
)
from tower.rules.flights.join import fan_out_points, wave_of
from tower.rules.records import OPERATOR, Flight, FlightState, Itinerary, Resumption, Run
from tower.rules.refusal import Refusal
from tower.rules.tasks.records import Task

DRAINING = Refusal(
    "draining", "the engine is draining and takes no new work; send it once Tower is started again"
)


class Dispatcher:
    def __init__(
        self, context: Context, itineraries: Itineraries, joins: Joins, fuel: Fuel, tasks: TaskLinks
    ) -> None:
        self._context = context
        self._store = context.store
        self._itineraries = itineraries
        self._joins = joins
        self._fuel = fuel
        self._tasks = tasks

    def authorise(self, flight: Flight, itinerary: Itinerary) -> rules.Authorised | Refusal:
        context = self._context
        others = rules.planned_runs(self._store.pending(itinerary.id), besides=flight)
        now = rules.Conditions(context.stopped, others, self._fuel.window_spent(), context.environment)
        return rules.authorise(context.factory, flight, itinerary, now)

    def check(self, flight: Flight, itinerary: Itinerary, body: str) -> Refusal | None:
        """Check that a new flight is authorised, and that there is room for it and its body."""
        if isinstance(decision := self.authorise(flight, itinerary), Refusal):
            return decision
        return rules.within_limits(body, len(self._store.flights.live))

    def draft(self, itinerary: Itinerary, sender: str, to: str, hops: int) -> Flight:
        """Build a new flight without storing it."""
        return Flight(
            self._store.flights.new_id("flt"), itinerary.id, sender, to, hops, self._context.clock.now()
        )

    def begin(
        self, target: str, body: str, flags: Mapping[str, bool], *, by: str = OPERATOR, attended: bool = True
    ) -> Itinerary | Refusal:
        """Open an itinerary at a pipeline or an entry agent."""
        way = rules.way_in(self._context.factory, target, flags, stopped=self._context.stopped)
        if isinstance(way, Refusal):
            return way if way.code == "bad_request" else self._itineraries.refuse(way, by, target, None)
        body = self._context.secrets.blank(body or (way.pipeline.message if way.pipeline else ""))
        pipeline = way.pipeline.name if way.pipeline else None
        itinerary = self._itineraries.draft(
            way.entry, way.rails, body, pipeline=pipeline, flags=way.flags, attended=attended
        )
        flight = self.draft(itinerary, by, way.entry, way.rails.max_hops)
        refusal = self.check(flight, itinerary, body) or self._tasks.may_open(pipeline, by)
        if refusal := refusal or (DRAINING if self._context.draining else None):
            return self._itineraries.refuse(refusal, by, way.entry, None)
        with self._store.transaction():
            itinerary = self._tasks.adopt(itinerary, body, by, flight.taint)
            self._itineraries.open(itinerary, by)
            self._accept(flight, body)
        return itinerary

    def draft_attempt(self, task: Task, pipeline: Pipeline, *, attended: bool) -> Itinerary:
        """Build a task's next itinerary. It starts as the last one did, with fresh limits."""
        factory, last = self._context.factory, self._store.itineraries.get(task.last_attempt)
        entry = last.entry if last and last.entry in factory.agents else pipeline.entry
        flags = {name: flag.default for name, flag in pipeline.flags.items()}
        rails = rules.fresh_rails(factory, pipeline.name, entry)
        attempt = self._itineraries.draft(
            entry, rails, task.title, pipeline=pipeline.name, task=task.id, flags=flags, attended=attended
        )
        if last is None:
            return attempt
        return replace(
            attempt,
            flags={**flags, **last.flags},
            attended=last.attended if task.attempts_used else attended,
            parent=last.parent,
            source=last.id,
            generation=last.generation,
        )

    def authorise_attempt(self, task: Task, attempt: Itinerary) -> rules.Authorised | Refusal:
        return self.authorise(self._first_flight(task, attempt), attempt)

    def open_attempt(self, task: Task, attempt: Itinerary, body: str, *, fresh: bool) -> None:
        """Its first run resumes the conversation that the same agent last had about the task."""
        flight = self._first_flight(task, attempt)
        for key in reversed(task.itineraries):
            if runs := self._store.runs.select("itinerary = ? AND agent = ?", key, attempt.entry):
                flight = replace(flight, resumes=runs[-1].id, reason=Resumption.ATTEMPT, fresh=fresh)
                break
        self._itineraries.open(attempt, "backlog")
        self._accept(flight, body)

    def propose(self, sender: Run, to: str, body: str) -> Flight | Refusal:
        """Return the flight that a run would send, or record and return its refusal."""
        itinerary = self._store.itineraries[sender.itinerary]
        flight = replace(
            self._from_run(sender, to), routed=True, taint=sender.taint.then(f"{sender.agent} → {to}")
        )
        if (edge := self._edge(flight, itinerary)) and edge.join:
            fan_outs = fan_out_points(self._context.factory.routes, edge.join, itinerary)
            flight = replace(flight, join=edge.join.name, wave=wave_of(sender.ancestry, fan_outs))
        lack_of_room = self._tasks.may_open(itinerary.pipeline, sender.agent) if edge and edge.spawn else None
        if refusal := self.check(flight, itinerary, body) or lack_of_room:
            return self._itineraries.refuse(refusal, sender.agent, to, itinerary.id)
        return flight

    def send(self, sender: Run, to: str, body: str) -> Flight | Refusal:
        """Store a run's flight. Unless its route says otherwise, it waits for the run to end."""
        flight = self.propose(sender, to, body)
        if isinstance(flight, Refusal):
            return flight
        itinerary = self._store.itineraries[sender.itinerary]
        edge = self._edge(flight, itinerary)
        assert edge is not None
        with self._store.transaction():
            # A send that was refused for lack of fuel is no longer a fault once it has been made again.
            resolved = {refusal_key(sender.agent, to, code) for code in rules.PASSING}
            if not resolved.isdisjoint(itinerary.faults):
                itinerary = self._store.itineraries.put(without_faults(itinerary, resolved))
            if edge.spawn:
                flight = self._spawn(flight, itinerary, body)
            self._accept(flight, body)
            if edge.departs_now:
                self._joins.arrive(flight)
                self._itineraries.settle(flight.itinerary)
        return flight

    def defer(self, run: Run, after: float, body: str) -> Flight | Refusal:
        """Store work that is to return to the same agent later, in a new itinerary."""
        store = self._store
        itinerary = store.itineraries[run.itinerary]
        flight = replace(
            self._from_run(run, run.agent),
            state=FlightState.DEFERRED,
            taint=run.taint.then(f"{run.agent} deferred the work"),
            due_at=self._context.clock.now() + after,
        )
        origin = itinerary
        while source := store.itineraries.get(origin.source or ""):
            origin = source
        if refusal := rules.within_limits(body, len(store.flights.live)) or rules.may_defer(origin):
            return self._itineraries.refuse(refusal, run.agent, run.agent, itinerary.id)
        with store.transaction():
            store.add_flight(flight, body)
            store.itineraries.put(replace(origin, deferrals=origin.deferrals + 1))
            store.itineraries.put(replace(store.itineraries[itinerary.id], handed_on=True))
            store.events.add(
                events.FlightDeferred(flight=flight.id, run=run.id, to=run.agent, due_at=flight.due_at)
            )
        return flight

    def resume(self, deferred: Flight) -> Itinerary | Refusal:
        """Queue deferred work with fresh limits, and with the taint, flags and routes that it had."""
        source, body = self._store.itineraries[deferred.itinerary], self._store.body(deferred.id)
        if refusal := self._tasks.may_open(source.pipeline, deferred.sender):
            return refusal
        with self._store.transaction():
            itinerary = self._offshoot(source, deferred.to, body, attended=True)
            itinerary = self._tasks.adopt(itinerary, body, deferred.sender, deferred.taint)
            self._itineraries.open(itinerary, "deferral")
            self._store.flights.put(replace(self._moved(deferred, itinerary), state=FlightState.QUEUED))
            self._store.after_commit(self._context.signals.wake)
        return itinerary

    def _first_flight(self, task: Task, attempt: Itinerary) -> Flight:
        flight = self.draft(attempt, task.added_by, attempt.entry, attempt.rails.max_hops)
        return replace(flight, taint=task.taint.then(f"{task.key or task.id} → {attempt.entry}"))

    def _from_run(self, run: Run, to: str) -> Flight:
        flight = self.draft(self._store.itineraries[run.itinerary], run.agent, to, run.hops_remaining)
        return replace(flight, state=FlightState.WAITING, sender_run=run.id, ancestry=run.ancestry)

    def _edge(self, flight: Flight, itinerary: Itinerary) -> Edge | None:
        return self._context.factory.routes.leaving(flight.sender, itinerary.pipeline).get(flight.to)

    def _accept(self, flight: Flight, body: str) -> None:
        self._store.add_flight(flight, body)
        self._store.events.add(
            events.FlightSent(
                flight=flight.id,
                itinerary=flight.itinerary,
                from_=flight.sender,
                to=flight.to,
                run=flight.sender_run,
                hops=flight.hops,
                taint=flight.taint.label,
            )
        )
        self._store.after_commit(self._context.signals.wake)

    def _spawn(self, flight: Flight, parent: Itinerary, body: str) -> Flight:
        child = self._offshoot(parent, flight.to, body, attended=parent.attended)
        child = replace(child, parent=parent.id, generation=parent.generation + 1)
        child = self._tasks.adopt(child, body, flight.sender, flight.taint)
        self._itineraries.open(child, flight.sender)
        if leads_to_an_end(self._context.factory, parent.pipeline, flight.to):
            self._store.itineraries.put(replace(parent, handed_on=True))
        return self._moved(flight, child)

    def _offshoot(self, source: Itinerary, entry: str, body: str, *, attended: bool) -> Itinerary:
        return self._itineraries.draft(
            entry,
            rules.fresh_rails(self._context.factory, source.pipeline, entry),
            body,
            pipeline=source.pipeline,
            flags=source.flags,
            attended=attended,
            source=source.id,
            generation=source.generation,
        )

    @staticmethod
    def _moved(flight: Flight, to: Itinerary) -> Flight:
        """Return a copy of the flight as the first of a new itinerary."""
        return replace(flight, itinerary=to.id, hops=to.rails.max_hops, routed=False, ancestry={})
