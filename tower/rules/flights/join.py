"""Joins: flights are parked until their wave is complete, and the receiver is woken once."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum

from tower.factory.graph import Join, RouteGraph
from tower.rules.records import Flight, Itinerary


class Arrival(Enum):
    PARK = "is parked"
    THROUGH = "answers the receiver itself, and goes straight through"
    STALE = "a newer wave has reached the join"
    LATE = "the join has already fired for its wave"


def fan_out_points(routes: RouteGraph, join: Join, itinerary: Itinerary) -> set[str]:
    """The agents whose runs begin a wave for this join.

    They are each agent that every way from the entry to the join's senders passes through,
    and each other one that has a route to all of the senders.
    """
    pipeline, senders = itinerary.pipeline, set(join.senders)
    everyone = routes.reachable([itinerary.entry], pipeline, spawns=False)

    def leads_only_through(agent: str) -> bool:
        return senders.isdisjoint(
            routes.reachable([itinerary.entry], pipeline, spawns=False, avoiding={agent})
        )

    return {
        agent
        for agent in everyone
        if leads_only_through(agent)
        or (agent not in senders and senders <= set(routes.leaving(agent, pipeline)))
    }


def is_half_sent(routes: RouteGraph, itinerary: Itinerary, agent: str, sent_to: Iterable[str]) -> bool:
    """Whether an agent's fan-out has woken some of the senders of a join, but not all that it needs."""
    woken = routes.reachable(sent_to, itinerary.pipeline, spawns=False, avoiding={agent})
    joins = {edge.join for edge in routes.edges if edge.join and edge.serves(itinerary.pipeline)}
    return any(
        join.mode == "all"
        and 0 < len(woken.intersection(join.senders)) < len(set(join.senders) - {agent})
        and agent in fan_out_points(routes, join, itinerary)
        for join in joins
    )


def wave_of(ancestry: Mapping[str, int], fan_outs: Iterable[str]) -> int:
    """Return the number of the latest fan-out that a flight descends from; a greater one is newer."""
    return max((ancestry.get(agent, 0) for agent in fan_outs), default=0)


def arrival(itinerary: Itinerary, join: Join, flight: Flight) -> Arrival:
    if flight.wave < itinerary.waves.get(join.name, 0):
        return Arrival.STALE
    if itinerary.fired.get(join.name) == flight.wave:
        return Arrival.THROUGH if flight.ancestry.get(join.to, 0) > flight.wave else Arrival.LATE
    return Arrival.PARK


def missing(join: Join, parked: Sequence[Flight]) -> list[str]:
    """Return the senders that the join still waits for; none once it may fire."""
    arrived = {flight.sender for flight in parked}
    if join.mode == "any" and arrived:
        return []
    return [sender for sender in join.senders if sender not in arrived]


def can_fill(
    routes: RouteGraph, pipeline: str | None, absent: Collection[str], active: Iterable[str]
) -> bool:
    """Whether the agents that are running, or about to run, can still reach every missing sender."""
    return routes.reachable(active, pipeline, spawns=False).issuperset(absent)


def merged_ancestry(flights: Iterable[Flight]) -> dict[str, int]:
    merged: dict[str, int] = {}
    for flight in flights:
        for agent, number in flight.ancestry.items():
            merged[agent] = max(number, merged.get(agent, 0))
    return merged
