"""Whether each runner can start, where it sends its prompts, and what it leaves out of the user's settings."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tower.factory.clis import CLIS
from tower.factory.model import Agent, Factory, Runner
from tower.node.child_env import child_environment
from tower.protocol.home import Home
from tower.runners.differences import Difference
from tower.runners.interface import LeftOut, Obstacle, Remark, Unfit
from tower.runners.launch import providers
from tower.runners.launch.placeholders import expand
from tower.runners.registry import preset_for


@dataclass(frozen=True)
class Omission:
    """A difference from running the CLI alone, and the settings files that it affects."""

    id: str
    what: str
    why: str
    load: str | None
    """The value of `load` that brings it in."""
    remedy: str | None
    """Any other way to do so."""
    files: list[str]
    names: list[str]


@dataclass(frozen=True)
class RunnerCheck:
    name: str
    cli: str | None
    version: str | None
    gate: str
    fault: str | None
    provider: str | None
    warnings: list[str]
    load: list[str]
    left_out: list[Omission]


@dataclass(frozen=True)
class _RunnerUse:
    """Where an agent starts its runner, and the environment that its runs get."""

    folder: Path
    env: Mapping[str, str]


def check_runners(home: Home, factory: Factory) -> list[RunnerCheck]:
    def check(runner: Runner) -> RunnerCheck:
        agents = [agent for agent in factory.agents.values() if runner in factory.runner_chain(agent.runner)]
        uses = [_use(home, runner, agent.work_dir, agent) for agent in agents]
        distinct = [use for index, use in enumerate(uses) if use not in uses[:index]]
        return _check(runner, distinct or [_use(home, runner, factory.folder)], factory.folder)

    with ThreadPoolExecutor(max_workers=4) as pool:
        return list(pool.map(check, factory.runners.values()))


def check_every_cli(home: Home) -> list[RunnerCheck]:
    """Check each CLI in this folder, with the provider that `tower init` would give it."""
    runners = (Runner(cli, cli, env_from=tuple(providers.variables(cli, os.environ))) for cli in CLIS)
    here = Path.cwd()
    with ThreadPoolExecutor(max_workers=4) as pool:
        return list(pool.map(lambda runner: _check(runner, [_use(home, runner, here)], here), runners))


def _use(home: Home, runner: Runner, folder: Path, agent: Agent | None = None) -> _RunnerUse:
    return _RunnerUse(folder, environment_of(home, runner, agent))


def environment_of(home: Home, runner: Runner, agent: Agent | None) -> dict[str, str]:
    names = (*runner.env_from, *(agent.env_from if agent else ()), *preset_for(runner).home_names)
    literal = {**runner.env, **(agent.env if agent else {})}
    return child_environment(home, os.environ, names, literal)


def _check(runner: Runner, uses: Sequence[_RunnerUse], factory_dir: Path) -> RunnerCheck:
    preset = preset_for(runner)
    version = provider = None
    faults = []
    try:
        version = preset.vet(runner, uses[0].env)
        for use in uses:
            _find_command(runner, use, factory_dir)
            providers.refuse_dropped(runner, os.environ, use.env)
        chosen = (preset.provider(runner, use.env, use.folder) for use in uses)
        provider = " and ".join(dict.fromkeys(filter(None, chosen))) or None
    except Unfit as unfit:
        faults.append(str(unfit))
    remarks = (
        [each for use in uses for each in preset.inspect(runner, use.env, use.folder)] if version else []
    )
    faults += (f"{each.cause} {each.fix}" for each in remarks if isinstance(each, Obstacle))
    return RunnerCheck(
        runner.name,
        runner.cli,
        version,
        preset.capabilities.gate,
        " ".join(dict.fromkeys(faults)) or None,
        provider,
        list(_untested(runner, version)),
        list(runner.load),
        list(_omissions(remarks)),
    )


def _omissions(remarks: Iterable[Remark]) -> Iterator[Omission]:
    found: dict[Difference, list[LeftOut]] = {}
    for remark in remarks:
        if isinstance(remark, LeftOut):
            found.setdefault(remark.difference, []).append(remark)
    for difference, places in found.items():
        yield Omission(
            difference.id,
            difference.what,
            difference.why,
            difference.load,
            difference.other_remedy or None,
            list(dict.fromkeys(str(each.file) for each in places)),
            list(dict.fromkeys(name for each in places for name in each.names)),
        )


def _find_command(runner: Runner, use: _RunnerUse, factory_dir: Path) -> None:
    for program in expand(runner.command[:1], {"factory_dir": str(factory_dir)}):
        if "{" not in program and not shutil.which(program, path=use.env["PATH"]):
            raise Unfit(f"`{program}` was not found, or cannot be run. Install it, or fix `command`.")


def _untested(runner: Runner, version: str | None) -> Iterator[str]:
    if runner.cli and version and version != (spec := CLIS[runner.cli]).tested:
        yield (
            f"Tower was tested with {spec.tested}, not {version}. If runs misbehave, use "
            f"`npm install -g {spec.package}@{spec.tested}`."
        )
