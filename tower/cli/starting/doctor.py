"""`tower doctor`: prints what `checkup` finds."""

from __future__ import annotations

import json
import os
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from tower.amounts import count
from tower.cli import output
from tower.cli.options import examples, factory_option, given_file, json_option
from tower.cli.progress import Progress
from tower.protocol.errors import BadUsage

if TYPE_CHECKING:
    from tower.cli.starting.checkup import Checkup
    from tower.cli.starting.cluster_checkup import ClusterCheck, NodeFindings
    from tower.cli.starting.github_checkup import GitHubCheck
    from tower.cli.starting.runner_checkup import RunnerCheck


@click.command(epilog=examples("tower doctor"))
@factory_option
@json_option
def doctor(as_json: bool) -> int:
    """Check that this machine can run the factory.

    It checks the agent CLIs, git, gh, the sandbox and any nodes, and lists the last week's faults. With no
    factory, it looks for every agent CLI.

    Exits 1 when an agent or a pipeline could not run, and 2 when the factory does not load.
    """
    from tower.cli.starting.checkup import examine

    with Progress() as progress:
        progress.now("Asking each CLI for its version…")
        checkup = examine(given_file())
    if as_json:
        output.data(asdict(checkup))
    else:
        _show(checkup)
    return 0 if checkup.ok else 1 if checkup.loads else BadUsage.exit_code


def _show(checkup: Checkup) -> None:
    output.say("Factory", "bold")
    if checkup.factory is None:
        output.say("  There is none here; `tower init` writes one.")
    else:
        _verdict(checkup.loads, f"{checkup.factory} {'loads' if checkup.loads else 'does not load'}")
    for problem in checkup.problems:
        _warn(problem)

    if checkup.runners or not checkup.cluster:
        output.say("\nRunners", "bold")
    for runner in checkup.runners:
        _show_runner(runner)

    output.say("\nGit", "bold")
    for words in checkup.git.faults:
        _verdict(False, words)
    for words in checkup.git.warnings:
        _warn(words)
    if not (checkup.git.faults or checkup.git.warnings):
        author = f"; tasks are merged as {checkup.git.identity}" if checkup.git.identity else ""
        _verdict(True, f"git {checkup.git.version}{author}")

    if checkup.github:
        output.say("\nGitHub", "bold")
        _show_findings(checkup.github)

    if checkup.cluster:
        _show_cluster(checkup.cluster)

    output.say("\nThe sandbox", "bold")
    _show_sandbox(checkup)

    if checkup.state.faults or checkup.state.warnings:
        output.say("\nState", "bold")
    for words in checkup.state.faults:
        _verdict(False, words)
    for words in checkup.state.warnings:
        _warn(words)

    if checkup.servers:
        output.say("\nMCP servers", "bold")
        for server in checkup.servers:
            if server.state == "logged_in":
                _verdict(True, f"{server.name} {server.detail}")
            elif server.detail:
                _warn(f"{server.name} {server.detail}")
        output.say("  None was started or contacted; `tower mcp` tries each.")

    if checkup.agents:
        output.say("\nWhere the gate holds", "bold")
        output.table(
            ("agent", "hooks", "proxy", "asking", "sandbox"),
            [
                (agent.name, agent.hooks, ", ".join(agent.proxy), _yes(agent.asking), _yes(agent.sandbox))
                for agent in checkup.agents
            ],
        )
    for agent in checkup.agents:
        if agent.fault:
            _verdict(False, f"{agent.name}: {agent.fault}")

    if checkup.factory is None:
        return

    output.say("\nThe last week", "bold")
    for fault in checkup.history:
        newest = f" Newest: {', '.join(fault.ids[-3:])}" if fault.ids else ""
        _warn(f"{fault.message}{newest}")
    if not checkup.history:
        _verdict(True, "nothing went wrong quietly")


def _show_findings(found: GitHubCheck | NodeFindings) -> None:
    for words in found.ready:
        _verdict(True, words)
    for words in found.faults:
        _verdict(False, words)
    for words in found.warnings:
        _warn(words)


def _show_cluster(cluster: ClusterCheck) -> None:
    output.say("\nThe cluster", "bold")
    if cluster.nodes:
        _verdict(True, f"{cluster.address} answers, with {count(len(cluster.nodes), 'node')}")
    for words in cluster.faults:
        _verdict(False, words)
    for words in cluster.absent:
        _warn(words)
    for node in cluster.nodes:
        output.say(f"\nNode {node.name}, for {', '.join(node.pipelines) or 'no pipeline'}", "bold")
        _show_findings(node)


def _show_sandbox(checkup: Checkup) -> None:
    fault = checkup.sandbox_fault
    if fault and not any(agent.sandbox and agent.fault for agent in checkup.agents):
        _warn(fault)
    else:
        _verdict(not fault, fault or "bubblewrap works here")
    for trial in checkup.sandbox_trials:
        name = f"{trial.runner}, for {', '.join(trial.agents)}"
        _verdict(not trial.fault, f"{name}: {trial.fault or 'it starts in the sandbox'}")
        for words in trial.warnings:
            _warn(words, indent="    ")
    if outside := ", ".join(agent.name for agent in checkup.agents if not agent.sandbox):
        fix = "" if fault else " `sandbox = true`, under [defaults] or on an agent, turns it on."
        words = f"It is off for {outside}, whose code can do whatever you can.{fix}"
        output.say(output.wrap(words, "  ", "  "))


def _show_runner(runner: RunnerCheck) -> None:
    program = None if runner.cli == runner.name else runner.cli or "a written-out command"
    what = " ".join(filter(None, (program, runner.version)))
    provider = f", using {runner.provider}" if runner.provider else ""
    _verdict(
        not runner.fault,
        f"{runner.name}: {runner.fault or f'{what}{provider}; its gate {_GATES[runner.gate]}'}",
    )
    for words in runner.warnings:
        _warn(words, indent="    ")
    for omission in runner.left_out:
        names = f": {', '.join(omission.names)}" if omission.names else ""
        _warn(f"{', '.join(map(_short, omission.files))}{names}", indent="    ")
        remedy = f" To change that, use {omission.remedy}." if omission.remedy else ""
        output.say(output.wrap(f"{omission.what} {omission.why}{remedy}", " " * 6, " " * 6))
    if missing := [each.load for each in runner.left_out if each.load]:
        # One line for all: a line for each would undo the one before it.
        load = json.dumps(list(dict.fromkeys([*runner.load, *missing])))
        output.say(output.wrap(f"To bring in: `load = {load}` in [runners.{runner.name}]", " " * 4, " " * 4))


def _short(path: str) -> str:
    """Return a path from the current folder or from `~`, whichever is the nearer of those that it lies in."""
    prefixes = {os.getcwd(): "", os.path.expanduser("~"): "~/"}
    folder = max((each for each in prefixes if path.startswith(f"{each}/")), key=len, default=None)
    return path if folder is None else prefixes[folder] + path.removeprefix(f"{folder}/")


_GATES = {
    "fails closed": "fails closed",
    "best effort": "is best effort: a hook that breaks may let a call through",
    "asks": "holds only what it asks about",
}


def _verdict(well: bool, words: str) -> None:
    output.say(output.wrap(words, "  ✓ " if well else "  ✗ ", "    "), None if well else "red")


def _warn(words: str, indent: str = "  ") -> None:
    output.say(output.wrap(words, f"{indent}! ", f"{indent}  "), "yellow")


def _yes(holds: bool) -> str | None:
    return "yes" if holds else None
