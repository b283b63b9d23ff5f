from dataclasses import replace
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tower.factory.graph import Edge, RouteGraph
from tower.factory.model import Agent, Factory, Rails, Reserve, Runner
from tower.rules.flights.dispatch import (
    PASSING,
    Authorised,
    Conditions,
    authorise,
    has_slot,
    planned_runs,
    within_limits,
)
from tower.rules.flights.fuel import charge
from tower.rules.records import Flight, Itinerary, Run

HERE = Path("/shop")


def shop(agents, edges, **rest):
    rest.setdefault("runners", {"sh": Runner("sh")})
    routes = RouteGraph(tuple(Edge(*edge) for edge in edges))
    return Factory(HERE, "shop", HERE, agents={each.name: each for each in agents}, routes=routes, **rest)


def test_with_every_fault_at_once_each_is_reported_in_its_turn():
    world = {
        "stopped": True,
        "to": "nobody",
        "edges": [],
        "hops": 0,
        "spent": 20.0,
        "runs": 64,
        "window": 100.0,
        "runner": None,
        "environment": (),
    }

    def decide():
        factory = shop([Agent("b", HERE, runner=world["runner"], env_from=("KEY",))], world["edges"])
        flight = Flight("f", "i", "a", world["to"], world["hops"], 0, routed=True)
        itinerary = Itinerary("i", "a", Rails(), 0, spent_usd=world["spent"], runs=world["runs"])
        return authorise(
            factory, flight, itinerary, Conditions(world["stopped"], 0, world["window"], world["environment"])
        )

    for code, fix in (
        ("ground_stop", {"stopped": False}),
        ("no_such_agent", {"to": "b"}),
        ("no_route", {"edges": [("a", "b")]}),
        ("hops_exhausted", {"hops": 3}),
        ("fuel_exhausted", {"spent": 19.99}),
        ("run_cap_reached", {"runs": 63}),
        ("reserve_exhausted", {"window": 99.99}),
        ("no_runner", {"runner": "absent"}),
        ("no_such_runner", {"runner": "sh"}),
        ("missing_env", {"environment": ("KEY",)}),
    ):
        assert decide().code == code
        world |= fix
    assert decide().hops_remaining == 2


def test_a_body_and_the_queue_have_their_limits():
    assert within_limits("x" * 4 * 2**20, 9999) is None
    assert within_limits("é" * (2 * 2**20 + 1), 0).code == "too_large"
    assert within_limits("", 10_000).code == "queue_full"


class Flying(RuleBasedStateMachine):
    """One itinerary on a complete graph, worked by the rules alone, in any order."""

    RAILS = Rails(max_hops=3, fuel_usd=1.0, max_runs=7)
    FACTORY = shop(
        [Agent(name, HERE, runner="sh") for name in "ab"],
        [(sender, to) for sender in "ab" for to in "ab"],
        max_concurrent_runs=2,
        reserve=Reserve(None),
    )

    def __init__(self):
        super().__init__()
        self.itinerary = Itinerary("i", "a", self.RAILS, 0)
        self.queue = [Flight("f", "i", "operator", "a", self.RAILS.max_hops, 0)]
        self.depths = {"f": 1}
        self.runs, self.costs, self.stopped = [], {}, False

    def decide(self, flight):
        others = planned_runs(self.queue, besides=flight)
        return authorise(self.FACTORY, flight, self.itinerary, Conditions(self.stopped, others))

    @rule()
    def toggle_the_ground_stop(self):
        self.stopped = not self.stopped

    @precondition(lambda self: self.queue and has_slot(self.FACTORY, alive=len(self.runs), held=0))
    @rule()
    def depart(self):
        flight = self.queue[0]
        if not isinstance(decision := self.decide(flight), Authorised):
            assert decision.code in PASSING, "a flight that was accepted is never lost"
            return
        assert not self.stopped
        assert sum(self.costs.values()) < self.RAILS.fuel_usd
        assert self.depths[flight.id] <= self.RAILS.max_hops
        del self.queue[0]
        self.runs.append(Run(flight.id, flight.to, "i", flight.id, decision.hops_remaining, 0, "", "", "sh"))
        self.itinerary = replace(self.itinerary, runs=self.itinerary.runs + 1)

    @precondition(lambda self: self.runs)
    @rule(to=st.sampled_from("ab"), copies=st.integers(1, 5))
    def send(self, to, copies):
        sender = self.runs[-1]
        for _ in range(copies):
            flight = Flight(
                f"f{len(self.depths)}", "i", sender.agent, to, sender.hops_remaining, 0, routed=True
            )
            if isinstance(self.decide(flight), Authorised):
                self.queue.append(flight)
                self.depths[flight.id] = self.depths[sender.flight] + 1

    @precondition(lambda self: self.runs)
    @rule(usd=st.sampled_from([0.125, 0.25, 0.5, -1.0, float("nan"), float("inf")]))
    def report_a_cost(self, usd):
        run = self.runs[0]
        self.runs[0], self.itinerary = charge(run, self.itinerary, usd=usd, tokens=None, estimated=False)
        if 0 <= usd < 1:
            self.costs[run.id] = max(usd, self.costs.get(run.id, 0))

    @precondition(lambda self: self.runs)
    @rule()
    def land(self):
        del self.runs[0]

    @invariant()
    def the_caps_hold_and_the_ledger_adds_up(self):
        assert self.itinerary.runs + len(self.queue) <= self.RAILS.max_runs
        assert len(self.runs) <= 2
        assert self.itinerary.spent_usd == sum(self.costs.values())


TestTheRailsHoldInAnyOrder = Flying.TestCase
TestTheRailsHoldInAnyOrder.settings = settings(max_examples=60, stateful_step_count=60)
