"""Names who may see an agent's data: the model service of its runner, and of each fallback."""

from dataclasses import dataclass

from tower.factory.clis import CLIS
from tower.factory.model import Agent, Factory, Runner
from tower.runners.launch import providers


@dataclass(frozen=True)
class Vendor:
    runner: str
    name: str


def vendors(factory: Factory, agent: Agent) -> tuple[Vendor, ...]:
    chain = factory.runner_chain(agent.runner)
    return tuple(Vendor(runner.name, _name(factory, agent, runner)) for runner in chain)


def _name(factory: Factory, agent: Agent, runner: Runner) -> str:
    """Name the provider from the factory alone. `tower doctor` also reads the environment and the CLI's settings."""
    if runner.cli is None:
        return "whoever its command calls"
    spec, literal = CLIS[runner.cli], factory.literal_env(agent, runner)
    name = next(iter(providers.chosen(runner.cli, literal).values()), spec.maker)
    passed_on = factory.own_env_names(agent, runner)
    open_choices = [each for each in spec.providers if each in passed_on and each not in literal]
    return f"{name}, or the provider in {' or '.join(open_choices)}" if open_choices else name
