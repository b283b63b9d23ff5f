"""Measures how often the gate holds recorded commands: `python -m scripts.gate_rates FILE`.

It only asks the gate. No command is run.
"""

import argparse
import json
import os
import pickle
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tower.cli.starting.starter import starter
from tower.factory.loader import load
from tower.factory.model import TaintPolicy
from tower.node.files.indexer import IndexClient
from tower.node.files.interface import RunScope, TooLarge
from tower.node.files.run_paths import Machine
from tower.node.files.service import FileService
from tower.node.workers.wire import WorkerChannel
from tower.protocol.home import Home, root
from tower.rules.calls import SHELL, Call
from tower.rules.damage import losses
from tower.rules.damage.ownership import Ownership
from tower.rules.files.path_labels import PathPolicy
from tower.rules.gate import Held, judge
from tower.rules.policy.deny import rules_for
from tower.rules.shell.classing import ProgramPolicy
from tower.rules.taint import Taint
from tower.text import one_line

_AGENT = "builder"


@dataclass(frozen=True)
class Command:
    recording: int
    text: str
    is_local: bool


@dataclass(frozen=True)
class Outcome:
    command: Command
    stopped_for: str | None
    """Why it was held or refused."""
    by_rule: bool = False


def read(path: Path, half: str) -> list[Command]:
    commands = []
    for number, line in enumerate(path.read_text().split("\n"), start=1):
        try:
            row = json.loads(line) if line.strip() else None
        except ValueError:
            row = line
        match row:
            case {"recording": int(recording), "command": str(text), "label": "local" | "outbound" as label}:
                if half in ("all", ("even", "odd")[recording % 2]):
                    commands.append(Command(recording, text, label == "local"))
            case None:
                pass
            case _:
                shape = '{"recording": 1, "command": "ls", "label": "local"}'
                raise ValueError(f'{path}:{number}: write it as {shape}; the other label is "outbound"')
    if not commands:
        raise ValueError(f"{path} has no commands to judge; check the file and --half")
    return commands


def policy_of(factory: Path | None, *, sandbox: bool) -> TaintPolicy:
    """The `[taint]` table of a factory, or else of the one that `tower init` writes."""
    with tempfile.TemporaryDirectory() as folder:
        if factory is None:
            factory = Path(folder, "factory.toml")
            factory.write_text(starter(["claude"], None, in_repository=False, sandbox=sandbox))
        loaded = load(factory)
    if loaded.factory is None:
        raise ValueError(f"{factory} does not load; `tower check` says why")
    return loaded.factory.taint


def replay(
    commands: Sequence[Command], policy: TaintPolicy, project: str, home: str, *, sandbox: bool
) -> Iterator[Outcome]:
    """Judge each recording as one run, which goes on after a hold as if the call had been allowed once."""
    factory = f"{project}/factory.toml"
    scope = RunScope(
        "run",
        _AGENT,
        "itinerary",
        project,
        repository=None,
        declared_work_dirs=(project,),
        factory_dir=project,
        factory_files=frozenset([factory]),
        policy=PathPolicy(policy.private, policy.public, policy.workspace),
        sandboxed=sandbox,
        sees_results=True,
        programs=ProgramPolicy.of(policy),
        deny=rules_for(policy.deny, _AGENT),
        started_at=time.time(),
    )
    ours, indexer = socket.socketpair()
    indexer.close()  # Without an indexer, each search walks its folder.
    with ours:
        files = FileService(Machine(Home(factory), root(), {"HOME": home}), IndexClient(WorkerChannel(ours)))
        packed = pickle.dumps(scope)
        labels: dict[int, Taint] = {}
        branches: dict[int, set[str]] = {}
        for command in commands:
            label = labels.get(command.recording, Taint())
            call, own = Call(SHELL, command=command.text), branches.setdefault(command.recording, set())
            try:
                facts = files.inspect(packed, label, call)
                ownership = Ownership(scope.itinerary, {}, [], branches=frozenset(own))
                lost = files.losses(packed, call, ownership) if facts.may_destroy else []
            except TooLarge as limit:
                yield Outcome(command, f"refused: {limit}")
                continue
            if why := facts.forbidden or (facts.denial and f"a deny rule: {facts.denial.why}"):
                yield Outcome(command, f"refused: {why}")
                continue
            labels[command.recording] = label = label.join(facts.reads)
            own.update(facts.footprint.branches if facts.footprint else ())
            decision = judge(policy, _AGENT, label.label, (*losses.uses(command.text, lost), *facts.uses))
            if isinstance(decision, Held):
                use = decision.uses[0]
                yield Outcome(command, f"{label.label}, {use.program or use.tool}: {use.why}")
            else:
                yield Outcome(command, None, any(by == "rule" for _, _, by in decision.outbound))


def report(outcomes: Sequence[Outcome], *, sandbox: bool, listing: bool) -> Iterator[str]:
    local = [each for each in outcomes if each.command.is_local]
    outbound = [each for each in outcomes if not each.command.is_local]
    held = [each for each in local if each.stopped_for]
    passed = [each for each in outbound if not each.stopped_for]
    unruled = [each for each in passed if not each.by_rule]

    def recordings(some: Sequence[Outcome]) -> set[int]:
        return {each.command.recording for each in some}

    stalled, everything = recordings([each for each in outcomes if each.stopped_for]), recordings(outcomes)
    yield "In the sandbox" if sandbox else "Without the sandbox"
    yield _share("local commands held or refused", len(held), len(local))
    if sandbox:
        yield _share("outbound commands left to the judging of connections", len(passed), len(outbound))
    else:
        yield _share("outbound commands passed by a rule", len(passed) - len(unruled), len(outbound))
        yield _share("outbound commands passed without a rule", len(unruled), len(outbound))
    yield _share("recordings stalled", len(stalled), len(everything))
    yield _share("recordings stalled by a local command", len(recordings(held)), len(everything))
    for each in [*held, *([] if sandbox else unruled)] if listing else []:
        what = one_line(each.stopped_for or "passed", 100)
        yield f"    {each.command.recording}: [{what}] {one_line(each.command.text, 200)}"


def _share(what: str, count: int, total: int) -> str:
    return f"  {what}: {count} of {total}" + (f" ({count / total:.1%})" if total else "")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.gate_rates", description=__doc__)
    parser.add_argument("file", type=Path, help="JSON lines of {recording, command, label}, in order")
    parser.add_argument("--project", default="/project", help="the project's folder in the recordings")
    parser.add_argument("--home", default="/home/user", help="the home folder in the recordings")
    parser.add_argument("--half", choices=("all", "odd", "even"), default="all", help="by recording number")
    parser.add_argument("--factory", type=Path, help="use its [taint], not that which `tower init` writes")
    parser.add_argument("--list", action="store_true", help="list each command that was judged wrongly")
    given = parser.parse_args(arguments)
    try:
        commands = read(given.file, given.half)
        policies = {sandbox: policy_of(given.factory, sandbox=sandbox) for sandbox in (False, True)}
    except (OSError, ValueError) as error:
        parser.error(str(error))
    project, home = os.path.realpath(given.project), os.path.realpath(given.home)
    for sandbox, policy in policies.items():
        outcomes = list(replay(commands, policy, project, home, sandbox=sandbox))
        print(*report(outcomes, sandbox=sandbox, listing=given.list), sep="\n")


if __name__ == "__main__":
    main()
