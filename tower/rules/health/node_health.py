"""What the engine remembers of a node that has failed it, and which work may go there.

             ┌───── heard ─────┐
             ▼                 │
        in service ──────► silent ──`give_up_after`──► lost ──heard, and its runs ended──► in service
          │     ▲
        unfit  fit again

silent    Its work waits, and its runs' clocks stop. It freezes them itself at its lease. This is not stored.
lost      Its runs have ended in the store, and their itineraries have left it. It is never thawed like this.
          The operator may *forget* it. That only hides it, so nothing changes for a node that does return.
unfit     It lacks one *need*: disk space, a sandbox, a variable or a runner. Work with that need avoids it.

An itinerary that leaves a node leaves its worktree there, as a *leftover*. The node gets no work until the
work in those is on side branches, since a task's branch can be checked out only once.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from tower.factory.model import Factory, Runner
from tower.rules.health.pauses import back_off

DISK = "disk"
SANDBOX = "sandbox"
MOST_MOVES = 3
"""How often one itinerary may find one node unfit. After that, the fault is handled as it is at home."""


@dataclass(frozen=True)
class Unfitness:
    why: str
    """The cause and the fix."""
    until: float
    """When the node is tried again."""
    failures: int = 1


@dataclass(frozen=True)
class Leftover:
    itinerary: str
    repository: str
    branch: str
    base: str
    side_branch: str


@dataclass(frozen=True)
class NodeCondition:
    is_lost: bool = False
    unfit: Mapping[str, Unfitness] = field(default_factory=dict)
    """By need."""
    leftovers: tuple[Leftover, ...] = ()
    is_forgotten: bool = False

    @property
    def is_unfit(self) -> bool:
        return bool(self.unfit)

    @property
    def why(self) -> str | None:
        if self.is_lost:
            return (
                "Its work flies elsewhere. To bring it back, check its network, or start `tower cluster node` "
                "there. If it has gone for good, use `tower cluster forget`."
            )
        return " ".join(each.why for each in self.unfit.values()) or None

    def has_leftover(self, itinerary: str) -> bool:
        return any(each.itinerary == itinerary for each in self.leftovers)


def runner_need(name: str) -> str:
    return f"runner {name}"


def variable_need(name: str) -> str:
    return f"variable {name}"


def needs_of_runner(runner: Runner) -> list[str]:
    return [runner_need(runner.name), *map(variable_need, runner.env_from)]


def needs_from(factory: Factory, entry: str, pipeline: str | None) -> set[str]:
    """Return what any agent that an itinerary may reach needs of its node."""
    names = {entry, *factory.routes.reachable([entry], pipeline)}
    agents = [factory.agents[name] for name in names if name in factory.agents]
    runners = {runner_need(agent.runner) for agent in agents if agent.runner}
    variables = {variable_need(name) for agent in agents for name in factory.own_env_names(agent)}
    return runners | variables | {SANDBOX for agent in agents if agent.sandbox}


def takes_work(condition: NodeCondition, needs: Collection[str], now: float) -> bool:
    """The engine measures a disk by itself. Any other need is tried again by work, once its time is up."""
    if condition.is_lost or condition.leftovers or DISK in condition.unfit:
        return False
    return all(fault.until <= now for need, fault in condition.unfit.items() if need in needs)


def found_unfit(condition: NodeCondition, need: str, why: str, now: float) -> NodeCondition:
    """Begin a back-off, or lengthen one that is over. Work that was under way together counts once."""
    before = condition.unfit.get(need)
    if before is not None and now < before.until:
        return condition
    failures = before.failures + 1 if before else 1
    fault = Unfitness(why, now + back_off(failures), failures)
    return replace(condition, unfit={**condition.unfit, need: fault})


def found_fit(condition: NodeCondition, need: str) -> NodeCondition:
    return replace(condition, unfit={key: fault for key, fault in condition.unfit.items() if key != need})


def silence_to_give_up(give_up_after: float, longest_lease: float) -> float:
    """A node may still hold a longer lease than the factory's, from before a reload or from an earlier engine."""
    return max(give_up_after, 2 * longest_lease)
