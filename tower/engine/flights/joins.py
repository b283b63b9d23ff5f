"""Parks flights at joins, and fires or gives up each join."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from tower.durations import brief
from tower.engine.core.context import Context, Signal
from tower.factory.graph import Join
from tower.protocol import events
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.flights import join as rules
from tower.rules.flights.itinerary import with_fault
from tower.rules.records import Flight, FlightState
from tower.rules.taint import Taint
from tower.timers import Countdown


class Joins:
    """Tracks the state of joins. Every public method runs in its caller's transaction."""

    def __init__(self, context: Context) -> None:
        self.gave_up: Signal[str] = Signal()
        self._context = context
        self._store = context.store
        self._timeouts: dict[tuple[str, str], Countdown] = {}

    def arrive(self, flight: Flight) -> None:
        """Queue a flight that its sender has released, or park it at its join."""
        store, join = self._store, self._join_of(flight)
        itinerary = store.itineraries[flight.itinerary]
        arrival = rules.arrival(itinerary, join, flight) if join else rules.Arrival.THROUGH
        if join is None or arrival is rules.Arrival.THROUGH:
            store.flights.put(replace(flight, state=FlightState.QUEUED, join=None))
        elif arrival is rules.Arrival.PARK:
            flight = replace(flight, join=join.name)
            if flight.wave != itinerary.waves.get(join.name):
                store.itineraries.put(replace(itinerary, waves={**itinerary.waves, join.name: flight.wave}))
                self._drop(self._parked(itinerary.id).get(join.name, ()), rules.Arrival.STALE.value)
                self._stop_timeout(itinerary.id, join.name)
            store.flights.put(replace(flight, state=FlightState.PARKED))
            store.events.add(events.JoinParked(flight=flight.id, itinerary=itinerary.id, join=join.name))
        else:
            self._drop([flight], arrival.value)

    def review(self, key: str, flying: Sequence[str]) -> None:
        """Fire each complete join, then give up each that can no longer complete."""
        if not self._store.itineraries[key].waves:
            return
        for flight in chain.from_iterable(self._parked(key).values()):
            # The factory may have changed, so that the route leads to another join or to none.
            if (join := self._join_of(flight)) is None or join.name != flight.join:
                self.arrive(flight)
        unfilled: list[tuple[Join, list[Flight]]] = []
        for parked in self._parked(key).values():
            join = self._join_of(parked[0])
            assert join is not None
            if rules.missing(join, parked):
                unfilled.append((join, parked))
            else:
                self._fire(key, join, parked)
        moving = [flight for flight in self._store.pending(key) if flight.state is not FlightState.PARKED]
        active = [*flying, *(flight.to for flight in moving)]
        routes, pipeline = self._context.factory.routes, self._store.itineraries[key].pipeline
        for join, parked in unfilled:
            absent = rules.missing(join, parked)
            if rules.can_fill(routes, pipeline, absent, active):
                self._store.after_commit(partial(self._start_timeout, key, join))
            else:
                self._give_up(
                    key, join, parked, f"no run or flight that is left can wake {' and '.join(absent)}"
                )

    def revive(self, key: str) -> None:
        """Park given-up flights again, since a retry may complete their join."""
        for flight in self._store.flights.select("itinerary = ? AND +state = ?", key, FlightState.GIVEN_UP):
            self.arrive(flight)

    def _join_of(self, flight: Flight) -> Join | None:
        if flight.join is None:
            return None
        pipeline = self._store.itineraries[flight.itinerary].pipeline
        edge = self._context.factory.routes.leaving(flight.sender, pipeline).get(flight.to)
        return edge.join if edge else None

    def _parked(self, key: str) -> dict[str | None, list[Flight]]:
        by_join: dict[str | None, list[Flight]] = {}
        for flight in self._store.pending(key):
            if flight.state is FlightState.PARKED:
                by_join.setdefault(flight.join, []).append(flight)
        return by_join

    def _fire(self, key: str, join: Join, parked: list[Flight]) -> None:
        store = self._store
        for flight in parked:
            store.flights.put(replace(flight, state=FlightState.FLOWN))
        joined = Flight(
            store.flights.new_id("flt"),
            key,
            sender=" + ".join(dict.fromkeys(flight.sender for flight in parked)),
            to=join.to,
            hops=min(flight.hops for flight in parked),
            sent_at=self._context.clock.now(),
            taint=Taint().join(*(flight.taint for flight in parked)),
            ancestry=rules.merged_ancestry(parked),
            parts=tuple(flight.id for flight in parked),
        )
        store.flights.put(joined)
        itinerary = store.itineraries[key]
        store.itineraries.put(replace(itinerary, fired={**itinerary.fired, join.name: parked[0].wave}))
        store.events.add(
            events.JoinFired(itinerary=key, join=join.name, flight=joined.id, flights=joined.parts)
        )
        self._stop_timeout(key, join.name)

    def _give_up(self, key: str, join: Join, parked: list[Flight], why: str) -> None:
        store = self._store
        for flight in parked:
            store.flights.put(replace(flight, state=FlightState.GIVEN_UP))
        # Keep the first cause: a late sender only finds that the other flights were already given up.
        if join.name not in store.itineraries[key].faults:
            fault = f"the join {join.name} was given up: {why}"
            store.itineraries.put(with_fault(store.itineraries[key], join.name, fault))
        store.events.add(events.JoinGivenUp(itinerary=key, join=join.name, why=why))
        self._context.friction(FrictionSignal.WAIT_TIMEOUT, agent=join.to, root=key)
        self._stop_timeout(key, join.name)

    def _drop(self, flights: Sequence[Flight], why: str) -> None:
        for flight in flights:
            self._store.drop_flight(flight, why)

    def _start_timeout(self, key: str, join: Join) -> None:
        if join.timeout is not None and (key, join.name) not in self._timeouts:
            expire = partial(self._context.insist, partial(self._time_out, key, join, join.timeout))
            self._timeouts[key, join.name] = self._context.timers.after(join.timeout, expire)

    def _stop_timeout(self, key: str, name: str) -> None:
        if countdown := self._timeouts.pop((key, name), None):
            countdown.cancel()

    def _time_out(self, key: str, join: Join, after: float) -> None:
        self._stop_timeout(key, join.name)
        if parked := self._parked(key).get(join.name):
            with self._store.transaction():
                absent = " and ".join(rules.missing(join, parked))
                self._give_up(key, join, parked, f"{absent} did not send within {brief(after)}")
                self.gave_up(key)
