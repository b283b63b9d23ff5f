"""Asks each node of the cluster whether the pipelines that may use it can fly there.

`examine_node` runs on the node. Nothing here greets a node as an engine, so a running engine is not disturbed.
"""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tower import __version__
from tower.cli import reach
from tower.cli.starting.git import ask_git
from tower.cli.starting.git_checkup import check_git
from tower.cli.starting.runner_checkup import check_runners
from tower.cli.starting.sandbox_checkup import try_clis
from tower.factory.checks.checkout import is_relative, pipeline_commands
from tower.factory.cluster import ClusterSettings
from tower.factory.graph import RouteGraph
from tower.factory.model import Factory, Runner
from tower.factory.placement import node_share, unserved
from tower.node.checkouts import project_of
from tower.node.cluster import NodeState, NodeStatus
from tower.node.shortage import lack_of_space
from tower.process import sandbox
from tower.protocol.cluster import ListNodes, news_of_nodes
from tower.protocol.errors import TowerError
from tower.protocol.home import Home, root
from tower.rules.files.paths import ancestors, within
from tower.text import one_line


@dataclass(frozen=True)
class NodeFindings:
    ready: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class NodeCheck(NodeFindings):
    name: str = ""
    pipelines: list[str] = field(default_factory=list)
    """Those that may use it."""


@dataclass(frozen=True)
class ClusterCheck:
    address: str
    faults: list[str]
    nodes: list[NodeCheck]
    absent: list[str] = field(default_factory=list)
    """A line for each node that the factory knows, and the scheduler does not."""

    @property
    def ok(self) -> bool:
        return not (self.faults or any(node.faults for node in self.nodes))


def check_cluster(factory: Factory, home: Home) -> ClusterCheck | None:
    if factory.cluster is None:
        return None
    found = asyncio.run(_check(factory, factory.cluster))
    return replace(found, absent=_absent_nodes(home, found.nodes)) if found.nodes else found


def _absent_nodes(home: Home, present: Sequence[NodeCheck]) -> list[str]:
    """The scheduler forgets a node that has gone, but the factory remembers it."""
    if not os.path.isdir(home.folder):
        return []
    try:
        known = reach.query(home, ListNodes())
    except TowerError:
        return []
    names = {node.name for node in present}
    return news_of_nodes(known | {"nodes": [row for row in known["nodes"] if row["name"] not in names]})


async def _check(factory: Factory, settings: ClusterSettings) -> ClusterCheck:
    from tower.cluster.opening import ask_each, survey

    status = await survey(settings.address, settings.keys)
    if status.fault:
        return ClusterCheck(settings.address, [status.fault, *_uncommitted_programs(factory)], [])
    shares = {node.name: _portable(node_share(factory, node.tags)) for node in status.nodes}
    asked = {node.name: (shares[node.name],) for node in status.nodes if node.state is NodeState.UP}
    answers = await ask_each(settings.address, settings.keys, examine_node, asked) if asked else {}
    nodes = [
        _node_check(node, list(shares[node.name].pipelines), answers.get(node.name))
        for node in sorted(status.nodes, key=lambda node: node.name)
    ]
    faults = [*unserved(factory, [node.tags for node in status.nodes]), *_uncommitted_programs(factory)]
    return ClusterCheck(settings.address, faults, nodes)


def _node_check(node: NodeStatus, pipelines: list[str], answer: object) -> NodeCheck:
    if isinstance(answer, NodeFindings):
        return NodeCheck(answer.ready, answer.faults, answer.warnings, node.name, pipelines)
    if answer is None:
        fault = f"It is {node.state}: {one_line(node.why or 'it does not answer', 600)}"
    else:
        fault = (
            f"It could not be examined ({one_line(str(answer) or repr(answer), 300)}); see its own output."
        )
    return NodeCheck(faults=[fault], name=node.name, pipelines=pipelines)


def _portable(share: Factory) -> Factory:
    """Leave out what a node need not be told, and the runners that it gets with the repository."""
    agents = {name: replace(agent, prompt=()) for name, agent in share.agents.items()}
    runners = {name: each for name, each in share.runners.items() if not _in_repository(share, each)}
    return replace(share, agents=agents, runners=runners, routes=RouteGraph(), templates={})


def _in_repository(factory: Factory, runner: Runner) -> str | None:
    """Return the path of a runner's program, if that lies in an agent's repository."""
    written = runner.program or (runner.command[0] if runner.command else "")
    program = written.replace("{factory_dir}", str(factory.folder))
    projects = {project_of(str(agent.work_dir)) for agent in factory.agents.values()}
    return program if os.path.isabs(program) and any(within(program, each) for each in projects) else None


def _uncommitted_programs(factory: Factory) -> Iterator[str]:
    tags = {tag for pipeline in factory.pipelines.values() for tag in pipeline.nodes}
    share = node_share(factory, tags)
    for runner in share.runners.values():
        if program := _in_repository(share, runner):
            folder, name = os.path.split(program)
            if ask_git(Path(folder), "cat-file", "-e", f"HEAD:./{name}") is None:
                yield f"{runner.name}: {program} is not committed, so no node will have it; commit it"


def examine_node(share: Factory) -> NodeFindings:
    """Examine this machine, with the checks of `tower doctor`. An empty folder stands in for the worktrees."""
    found, git = NodeFindings(), check_git(None)
    disk = next(each for each in ancestors(root()) if os.path.isdir(each))
    if not git.warnings:
        found.ready.append(f"Tower {__version__}, git {git.version}")
    found.faults.extend(git.warnings)
    if full := lack_of_space(disk):
        found.faults.append(full)
    else:
        found.ready.append(f"{shutil.disk_usage(disk).free / 1e9:,.1f} GB free for {root()}")
    found.faults.extend(dict.fromkeys(_missing(share)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        agents = {key: replace(agent, work_dir=folder) for key, agent in share.agents.items()}
        here = replace(share, path=folder / share.path.name, prompt_dir=folder / "prompts", agents=agents)
        _examine_runners(Home(str(here.path)), here, found)
    return found


def _examine_runners(home: Home, share: Factory, found: NodeFindings) -> None:
    runners, firsts = check_runners(home, share), {agent.runner for agent in share.agents.values()}
    for runner in runners:
        if runner.fault:
            (found.faults if runner.name in firsts else found.warnings).append(
                f"{runner.name}: {runner.fault}"
            )
        else:
            provider = f", using {runner.provider}" if runner.provider else ""
            found.ready.append(f"{runner.name}: {runner.version or 'its command is there'}{provider}")
        found.warnings.extend(f"{runner.name}: {words}" for words in runner.warnings)
    if not any(agent.sandbox for agent in share.agents.values()):
        return
    if unconfinable := sandbox.fault(os.environ):
        found.faults.append(unconfinable)
        return
    found.ready.append("bubblewrap works")
    for trial in try_clis(home, share, {runner.name for runner in runners if not runner.fault}):
        found.faults.extend([f"{trial.runner}: {trial.fault}"] if trial.fault else [])
        found.warnings.extend(f"{trial.runner}: {words}" for words in trial.warnings)


def _missing(share: Factory) -> Iterator[str]:
    """Name the variables and programs that this machine lacks."""
    for agent in share.agents.values():
        yield from _unset(agent.name, share.own_env_names(agent))
        for server in (each for each in agent.mcp.values() if each.command):
            whose, filled = f"{agent.name}'s server {server.name}", server.filled(os.environ)
            yield from _unset(whose, server.needs())
            yield from _absent(share, whose, filled.command[0], filled.env)
    for pipeline in share.pipelines.values():
        yield from _unset(pipeline.name, pipeline.env_from)
        for _, command in pipeline_commands(pipeline):
            yield from _absent(share, pipeline.name, command[0], pipeline.env)


def _unset(whose: str, names: Sequence[str]) -> Iterator[str]:
    if unset := [name for name in names if name not in os.environ]:
        yield f"{whose}: export {', '.join(unset)} there, and start the node again"


def _absent(share: Factory, whose: str, program: str, env: Mapping[str, str]) -> Iterator[str]:
    is_brought = "{" in program or is_relative(program) or within(program, str(share.folder))
    if not is_brought and not shutil.which(program, path=env.get("PATH")):
        yield f"{whose}: `{program}` was not found; install it there"
