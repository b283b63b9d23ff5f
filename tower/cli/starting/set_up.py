"""Writes the starter factory for this project and machine, and tells the operator what it chose."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from tower.amounts import count, dollars
from tower.cli import output
from tower.cli.starting.git import head_fault
from tower.cli.starting.git_checkup import signing_warnings
from tower.cli.starting.indexes import find_indexes
from tower.cli.starting.indexes.found import Indexes
from tower.cli.starting.starter import has_key, starter
from tower.cli.starting.suites import find_suites
from tower.cli.starting.suites.suite import Suite
from tower.factory.clis import CLIS
from tower.factory.loader import load
from tower.factory.model import Factory
from tower.node.checkouts import checkout_of
from tower.process import sandbox
from tower.protocol.errors import BadUsage
from tower.protocol.home import factory_file
from tower.runners.launch import providers


def set_up(file: Path) -> None:
    found = [cli for cli in CLIS if shutil.which(cli)]
    default = next(iter(CLIS))
    project = file.parent.resolve()
    in_repository = checkout_of(str(project)) is not None
    suites = find_suites(project) if in_repository else []
    unconfinable = sandbox.fault(os.environ)
    indexes = Indexes() if unconfinable or os.path.lexists(file) else find_indexes(project)
    written = starter(
        found or [default],
        next(iter(suites), None),
        in_repository=in_repository,
        sandbox=not unconfinable,
        indexes=indexes,
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(written)
    except FileExistsError:
        raise BadUsage(
            f"{file} is already there; `tower check` checks it, or move it to start again"
        ) from None
    output.say(f"Wrote {file}.", "green")
    for cli in found:
        log_in = CLIS[cli].key if has_key(cli) else "its own log-in"
        output.say(f"  {cli}: uses {next(iter(providers.chosen(cli, os.environ).values()), log_in)}")
    if factory := load(file).factory:
        _describe_work(factory)
    if not found:
        output.say(
            f"None of {', '.join(CLIS)} is on PATH, so it is written for {CLIS[default].title}. "
            "`tower doctor` says how to install that, and `tower demo` needs none.",
            "yellow",
        )
    if in_repository:
        _describe(suites)
        if fault := head_fault(project):
            output.say(f"No task can start yet: {fault}", "yellow")
    else:
        output.say(
            "This is not a git repository, so agents will edit the folder itself, and nothing is tested or "
            f"merged. To have that, run `git init`, commit the project, delete {file} and run this again.",
            "yellow",
        )
    output.say("  unknown programs: count as builds, since the tests can already run any code")
    if unconfinable:
        output.say("  sandbox: off, so code that an agent runs can do whatever you can", "yellow")
        output.say(f"    {unconfinable}", "yellow")
        if sys.platform == "linux":
            output.say("    once `tower doctor` finds that it works, set `sandbox = true` under [defaults]")
    else:
        output.say("  sandbox: on, so a run writes only its workspace, and each connection passes the gate")
        _describe_indexes(indexes)
    if factory:
        for words in signing_warnings(factory):
            output.say(words, "yellow")
    tower = "tower" if os.path.realpath(file) == factory_file() else f"tower -f {shlex.quote(str(file))}"
    output.say(f"Read it, add work with `{tower} tasks add 'Fix ...'`, and start with `{tower}`.")


def _describe_work(factory: Factory) -> None:
    roles = (f"{agent.runner} is the {agent.name}" for agent in factory.agents.values())
    output.say(f"  agents: {', and '.join(roles)}")
    rails, reserve = factory.rails, factory.reserve.fuel_usd
    each = [rails.fuel_usd and dollars(rails.fuel_usd), rails.max_tokens and count(rails.max_tokens, "token")]
    daily = f", and {dollars(reserve)} a day in all" if reserve else ""
    output.say(f"  budget: {' or '.join(cap for cap in each if cap)} for each attempt at a task{daily}")


def _describe_indexes(indexes: Indexes) -> None:
    for host, source in indexes.hosts.items():
        output.say(f"  allowed: {host} ({source})")
    for port in sorted(indexes.ports):
        output.say(f"  allowed: port {port} of this machine (a package index)")
    if indexes.variables:
        output.say(f"  passed on: {', '.join(indexes.variables)}")
    if indexes.hosts:
        output.say(
            "An agent that has read your code can fetch anything from an allowed host, and upload to one that "
            "takes uploads. One that has read a private file is asked first. Text from these hosts does not mark "
            "a run untrusted."
        )
    if indexes.ports:
        output.say("An allowed port is open to every run, even one that has read a private file.")
    if indexes.unanswered:
        output.say(
            f"No answer from {', '.join(dict.fromkeys(indexes.unanswered))}: this machine is offline, or a log-in "
            "is needed. If packages are downloaded from a second host, that is not allowed yet. If you are "
            "offline, delete the factory and run this again when you are online.",
            "yellow",
        )
    if indexes.gaps:
        output.say(f"Installs may need more: {'; '.join(dict.fromkeys(indexes.gaps))}.", "yellow")
    if indexes.gaps or indexes.unanswered:
        output.say(
            "A run asks about any other host; `setup` and `verify` name it as they fail. "
            'Allow it in a rule with `tool = "net"`.'
        )


def _describe(suites: list[Suite]) -> None:
    if not suites:
        output.say(
            "No test command was found, so only the reviewer and you check the work. Set `verify` under "
            "[pipelines.build] to the command, and `setup` to whatever a fresh clone needs first.",
            "yellow",
        )
        return
    suite, *others = suites
    output.say(f"  verify: `{shlex.join(suite.verify)}`, from {suite.found_in}")
    if suite.setup:
        output.say(f"  setup: each worktree {suite.setup_does}")
    if suite.copy:
        output.say(f"  copy: {', '.join(suite.copy)}, which git ignores")
    for other in others:
        output.say(f"  not used: `{shlex.join(other.verify)}`, from {other.found_in}")
    output.say(
        '  merge: each task waits for your review; set `merge = "auto"` to merge what passes overnight'
    )
