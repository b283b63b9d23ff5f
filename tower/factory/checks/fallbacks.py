"""Checks each runner's `fallback`: cycles, and what an agent loses when it flies there."""

from collections.abc import Iterator

from tower.factory.model import Factory, Runner
from tower.factory.problems import Finding, Where, quoted, warning


def check(factory: Factory) -> Iterator[Finding]:
    in_a_cycle: set[str] = set()
    for name, runner in factory.runners.items():
        chain, where = factory.runner_chain(name), ("runners", name, "fallback")
        if chain[-1].fallback == name and name not in in_a_cycle:
            names = [each.name for each in chain]
            in_a_cycle.update(names)
            message = f"the fallbacks form a cycle: {' → '.join((*names, name))}"
            yield Finding(where, message, "remove `fallback` from one of these runners", at_value=True)
        elif chain[1:]:
            yield from _losses(factory, where, runner, chain[1])


def _losses(factory: Factory, where: Where, runner: Runner, other: Runner) -> Iterator[Finding]:
    if runner.cli and not other.cli:
        message = f"{quoted(other.name)} runs a `command`, so the gate's hooks do not see work that falls back to it"
        yield warning(where, message, "name a runner that has `cli`")
    for agent in factory.agents.values():
        chain = factory.runner_chain(agent.runner)
        has_args = any(factory.tuning(agent, pipeline).args for pipeline in (None, *factory.pipelines))
        if has_args and runner in chain and runner.cli == chain[0].cli != other.cli:
            message = (
                f"the `args` of agent {quoted(agent.name)} are for another program than {quoted(other.name)}"
            )
            fix = f"put any restriction that they make in `args` of [runners.{other.name}] too"
            yield warning(where, f"{message}, which does not get them", fix)
