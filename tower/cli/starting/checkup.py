"""Checks whether a factory can run on this machine, what its gate covers, and what has gone wrong unnoticed."""

import asyncio
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tower import amounts
from tower.cli import reach
from tower.cli.starting.cluster_checkup import ClusterCheck, check_cluster
from tower.cli.starting.git_checkup import GitCheck, check_git
from tower.cli.starting.github_checkup import GitHubCheck, check_github
from tower.cli.starting.runner_checkup import RunnerCheck, check_every_cli, check_runners
from tower.cli.starting.sandbox_checkup import Trial, try_clis
from tower.cli.starting.state_checkup import StateCheck, check_state
from tower.factory.loader import load
from tower.factory.model import DAY, Agent, Factory
from tower.factory.placement import home_share
from tower.process import sandbox
from tower.protocol import requests, views
from tower.protocol.errors import TowerError
from tower.protocol.home import Home, factory_file
from tower.runners.registry import preset_for

if TYPE_CHECKING:
    from tower.server.proxy.survey import ServerState

_RECENT = 7 * DAY


@dataclass(frozen=True)
class Cover:
    """Which of the gate's enforcers hold for an agent, and what would keep it from flying."""

    name: str
    runner: str
    hooks: str | None
    proxy: list[str]
    asking: bool
    sandbox: bool
    fault: str | None


@dataclass(frozen=True)
class QuietFault:
    kind: str
    message: str
    ids: list[str]


@dataclass(frozen=True)
class Checkup:
    ok: bool
    factory: str | None
    loads: bool
    problems: list[str]
    runners: list[RunnerCheck]
    agents: list[Cover]
    history: list[QuietFault]
    sandbox_fault: str | None
    git: GitCheck
    state: StateCheck
    servers: "list[ServerState]" = field(default_factory=list)
    sandbox_trials: list[Trial] = field(default_factory=list)
    github: GitHubCheck | None = None
    cluster: ClusterCheck | None = None


def examine(given: str | None) -> Checkup:
    home = Home(factory_file(given))
    unconfinable, state = sandbox.fault(os.environ), check_state(home)
    bare = Checkup(False, None, True, [], [], [], [], unconfinable, check_git(None), state)
    named = given or os.environ.get("TOWER_FACTORY")
    if not named and not os.path.exists(home.factory) and not os.path.isdir(home.folder):
        runners = check_every_cli(home)
        return replace(bare, ok=not state.faults and any(not each.fault for each in runners), runners=runners)
    loaded = load(Path(reach.locate(given).factory))
    problems = [str(problem) for problem in loaded.problems]
    history = list(_history(home)) if os.path.isdir(home.folder) else []
    if (factory := loaded.factory) is None:
        return replace(bare, factory=home.factory, loads=False, problems=problems, history=history)
    if not factory.taint.enabled:
        problems.append("[taint] has `enabled = false`, so the gate holds nothing")
    local = home_share(factory)
    runners = check_runners(home, local)
    agents = [
        _cover(factory, agent, unconfinable, is_local=name in local.agents)
        for name, agent in factory.agents.items()
    ]
    unfit = {runner.name for runner in runners if runner.fault}
    git, servers = check_git(factory), _servers(factory, home)
    trials = [] if unconfinable else try_clis(home, local, local.runners.keys() - unfit)
    grounded = any(agent.fault or (agent.name in local.agents and agent.runner in unfit) for agent in agents)
    github, cluster = check_github(factory), check_cluster(factory, home)
    ok = not (git.faults or state.faults or grounded) and (cluster is None or cluster.ok)
    ok = ok and not any(trial.fault for trial in trials) and not (github and github.faults)
    history = [each for each in history if not (cluster and each.message in cluster.absent)]
    found = Checkup(ok, home.factory, True, problems, runners, agents, history, unconfinable, git, state)
    return replace(found, servers=servers, sandbox_trials=trials, github=github, cluster=cluster)


def _servers(factory: Factory, home: Home) -> "list[ServerState]":
    if not any(agent.mcp for agent in factory.agents.values()):
        return []
    # The MCP SDK takes a second to import.
    from tower.server.proxy.survey import ServerSurvey

    return asyncio.run(ServerSurvey(factory, home, os.environ).stored())


def _cover(factory: Factory, agent: Agent, unconfinable: str | None, *, is_local: bool) -> Cover:
    """Of an agent that only nodes run, this machine serves just the MCP servers that have a `url`."""
    runner = factory.runners[agent.runner or ""]
    gate = preset_for(runner).capabilities.gate
    gated = factory.taint.enabled
    of_urls = (name for server in agent.mcp.values() if server.url for name in server.needs())
    unset = [
        name
        for name in (factory.env_names(agent) if is_local else dict.fromkeys(of_urls))
        if name not in os.environ
    ]
    cannot_confine = is_local and agent.sandbox and unconfinable
    fault = "its flights will be refused until a sandbox can start" if cannot_confine else None
    return Cover(
        agent.name,
        runner.name,
        hooks=gate if gated and gate != "asks" else None,
        proxy=list(agent.mcp) if gated else [],
        asking=gated and gate == "asks",
        sandbox=agent.sandbox,
        fault=f"its flights will be refused until you export {', '.join(unset)}" if unset else fault,
    )


def _history(home: Home) -> Iterator[QuietFault]:
    try:
        status: views.Status = reach.query(home, requests.GetStatus())
        labelled: list[views.LabelledFileRow] = reach.query(home, requests.ListLabels())
    except TowerError as error:
        yield QuietFault("unreadable", f"The history cannot be read: {error.message}", [])
        return
    since = time.time() - _RECENT
    runs = [run for run in status["runs"] if (run["ended_at"] or 0) > since]
    itineraries = [row for row in status["itineraries"] if (row["ended_at"] or 0) > since]
    succeeded = [run for run in runs if run["state"] == "succeeded"]
    for kind, noun, rows, words in (
        (
            "unmetered",
            ("run",),
            [run for run in succeeded if run["cost_usd"] is None],
            "reported no cost, so no cap on dollars saw them; [rates], `max_tokens` or `max_runs` would help",
        ),
        (
            "denied",
            ("run",),
            [run for run in succeeded if run["denied"]],
            "ended well after denied calls, and may have left work undone",
        ),
        ("timed_out", ("run",), [run for run in runs if run["state"] == "timed_out"], "timed out"),
        (
            "interrupted",
            ("run",),
            [run for run in runs if run["state"] == "interrupted"],
            "had to be given up as interrupted",
        ),
        (
            "stalled",
            ("itinerary", "itineraries"),
            [row for row in itineraries if (row["fault"] or "").startswith("stalled")],
            "stalled short of `ends_at`, as an agent did not hand its work on",
        ),
    ):
        if rows:
            yield QuietFault(kind, f"{amounts.count(len(rows), *noun)} {words}.", [row["id"] for row in rows])
    if private := [file["path"] for file in labelled if file["taint"] == "private"]:
        files = amounts.count(len(private), "file")
        yield QuietFault("labelled", f"A private label is on {files}; see `tower labels`.", private)
    if status["ground_stop"]:
        yield QuietFault("ground_stop", "The Ground Stop is engaged, so nothing flies.", [])
    for notice in status["notices"]:
        yield QuietFault("notice", notice, [])
