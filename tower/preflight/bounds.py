"""Upper bounds on the runs and dollars of one trigger, and of one day. `None` is unbounded."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from cronsim import CronSim

from tower.factory.checks.reach import EntryPoint, fed_pipelines
from tower.factory.graph import Join
from tower.factory.model import DAY, Factory, Rails, Trigger
from tower.rules.flights.dispatch import fresh_rails

# Only a cycle goes this deep, and a cycle goes on until the run cap ends it.
_DEEPEST = 1001
_COUNTABLE = 10**9


@dataclass(frozen=True)
class Bound:
    runs: int | None
    usd: float | None


@dataclass(frozen=True)
class Bounds:
    rails: Rails
    worst: Bound
    """For one trigger. A run may send along a route repeatedly, so only the limits bound it."""
    once: Bound
    """For one attempt, if each run sends once along each of its routes."""
    spawns: bool
    triggers_a_day: int | None
    """The most times that a schedule fires in a day; `None` if no schedule sets the rate."""
    day: Bound
    reserve_binds: bool
    """Whether the reserve is what limits a day's spending."""
    attempts: int
    """The itineraries that Tower may start for the trigger's own task. `worst` counts them."""
    added_tasks: int
    """The most tasks that its agents may add. `worst` counts each attempt at them."""


def bounds(factory: Factory, way: EntryPoint) -> Bounds:
    rails = fresh_rails(factory, way.scope, way.entry)
    fed = [EntryPoint(each.entry, each) for each in fed_pipelines(factory, [way])]
    added = rails.max_runs if fed else 0
    own, *others = (_one_task(factory, each) for each in (way, *fed))
    spawns = any(each.runs is None for each in (own, *others))
    runs = (own.runs or 0) + added * max((each.runs or 0 for each in others), default=0)
    usd = (own.usd or math.inf) + added * max((each.usd or math.inf for each in others), default=0)
    worst = Bound(None, None) if spawns else Bound(runs, _finite(usd))
    # One tick of a pipeline that resumes starts as many itineraries as are due. A source may list any number.
    pipeline = way.pipeline
    is_paced = pipeline and not (pipeline.resumes or pipeline.source)
    triggers = _triggers_a_day(pipeline.trigger) if pipeline and is_paced else None
    by_rails = triggers * worst.usd if triggers and worst.usd else math.inf
    by_reserve = (factory.reserve.fuel_usd or math.inf) * math.ceil(DAY / max(factory.reserve.window, 1))
    day = Bound(
        triggers * worst.runs if triggers and worst.runs else None, _finite(min(by_rails, by_reserve))
    )
    once = _once(factory, way)
    return Bounds(rails, worst, once, spawns, triggers, day, by_reserve < by_rails, _attempts(way), added)


def _one_task(factory: Factory, way: EntryPoint) -> Bound:
    rails, attempts = fresh_rails(factory, way.scope, way.entry), _attempts(way)
    runs, spawned = _itinerary(factory, way.entry, way.scope)
    if spawned and factory.max_spawn_generations:
        return Bound(None, None)
    return Bound(attempts * (rails.max_runs if runs > 1 else 1), rails.fuel_usd and attempts * rails.fuel_usd)


def _attempts(way: EntryPoint) -> int:
    """Only a failed check or a conflict makes Tower start another."""
    pipeline = way.pipeline
    return pipeline.max_attempts if pipeline and pipeline.checks_work else 1


def _finite(amount: float) -> float | None:
    return amount if math.isfinite(amount) else None


def _triggers_a_day(trigger: Trigger) -> int | None:
    if trigger.kind == "cron":
        schedule = CronSim(trigger.cron, datetime(2000, 1, 1))
        return len(schedule.hours) * len(schedule.minutes)
    return math.ceil(DAY / trigger.every) if trigger.kind == "every" else None


def _once(factory: Factory, way: EntryPoint) -> Bound:
    runs, usd = 0, 0.0
    generation = Counter([way.entry])
    known: dict[str, tuple[int, Counter[str]]] = {}
    for number in range(factory.max_spawn_generations + 1):
        if not generation:
            break
        if runs > _COUNTABLE or number == _DEEPEST:
            return Bound(None, None)
        following: Counter[str] = Counter()
        for start, copies in generation.items():
            if start not in known:
                known[start] = _itinerary(factory, start, way.scope)
            its_runs, spawned = known[start]
            runs += copies * its_runs
            usd += copies * (fresh_rails(factory, way.scope, start).fuel_usd or math.inf)
            following.update({to: copies * count for to, count in spawned.items()})
        generation = following
    return Bound(runs, _finite(usd))


def _itinerary(factory: Factory, start: str, scope: str | None) -> tuple[int, Counter[str]]:
    """Count the runs and spawns of one itinerary, if each run sends once along each route."""
    rails = fresh_rails(factory, scope, start)
    runs, wave = 0, Counter([start])
    spawned: Counter[str] = Counter()
    arrived: dict[Join, Counter[str]] = {}
    fired: Counter[Join] = Counter()
    for _ in range(min(rails.max_hops, _DEEPEST)):
        following: Counter[str] = Counter()
        for sender, waiting in wave.items():
            if not (copies := min(waiting, rails.max_runs - runs)):
                return runs, spawned
            runs += copies
            for to, edge in factory.routes.leaving(sender, scope).items():
                if edge.join is None:
                    (spawned if edge.spawn else following)[to] += copies
                    continue
                heard = arrived.setdefault(edge.join, Counter())
                heard[sender] += copies
                wakes = (min if edge.join.mode == "all" else max)(heard[each] for each in edge.join.senders)
                following[to] += wakes - fired[edge.join]
                fired[edge.join] = wakes
        if not (wave := +following):
            break
    return (rails.max_runs if wave and rails.max_hops > _DEEPEST else runs), spawned
