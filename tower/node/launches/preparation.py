"""Writes a launch's folder and works out its command line. All of it blocks."""

import json
import os
import shutil
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from tower.factory.clis import capabilities
from tower.factory.model import Runner
from tower.node.child_env import child_environment
from tower.node.files.interface import Location
from tower.node.files.targets import locate
from tower.node.launches.folders import WorkingFolders, make_empty, write_private
from tower.node.launches.interface import CommandSpec, Prepared, RunSpec, SessionSpec, Unresumable, Variables
from tower.node.launches.output import Parser
from tower.node.launches.ports import RunPorts
from tower.node.launches.servers import filled_in
from tower.node.workspaces import copies
from tower.process.interface import Launch
from tower.protocol.home import Home
from tower.runners.interface import Conversation, Plan
from tower.runners.launch import credentials, providers
from tower.runners.registry import preset_for

INPUT = "input"


class Preparer:
    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        self.working_folders = WorkingFolders()
        self.ports = RunPorts()
        self._home = home
        self._environment = environment
        self._vetted: set[object] = set()

    def vet(self, runner: Runner, variables: Variables) -> None:
        """Vet a CLI's provider, and its program unless this very file has passed before."""
        if runner.cli is None:
            return
        environment = self._resolve(variables)
        providers.refuse_dropped(runner, self._environment, environment)
        found = shutil.which(runner.program or runner.cli, path=environment.get("PATH"))
        identity = (runner.cli, runner.program, found, found and os.stat(found).st_ctime_ns)
        if identity not in self._vetted:
            preset_for(runner).vet(runner, environment)
            self._vetted.add(identity)

    def command(self, spec: CommandSpec) -> Launch:
        folder, spec = Path(self._home.live, spec.name), filled_in(spec, self._environment)
        if spec.parent is None:
            self.working_folders.require(spec.work_dir)
        make_empty(folder)
        if spec.takes_input:
            os.mkfifo(folder / INPUT, 0o600)
        stdin = folder / INPUT if spec.takes_input else None
        return Launch(folder, spec.argv, self._resolve(spec.variables), Path(spec.work_dir), stdin)

    def run(self, spec: RunSpec) -> tuple[Launch, Parser, Prepared] | Location | Unresumable:
        folder, runner, briefing = Path(self._home.live, spec.name), spec.session.runner, spec.briefing
        agent, run, flags = briefing.agent, briefing.run, briefing.itinerary.flags
        if (location := locate(spec.work_dir)) != Location(run.work_dir, run.project):
            return location
        self.vet(runner, spec.variables)
        if spec.in_worktree:
            os.makedirs(run.work_dir, exist_ok=True)
        else:
            self.working_folders.require(run.work_dir)
        make_empty(folder)
        (folder / "cli").mkdir(mode=0o700)
        flights = [{"from": sender, "body": body} for sender, body in briefing.bodies]
        write_private(folder / "flight.json", json.dumps({"flights": flights, "flags": flags}))
        write_private(folder / "instructions.md", agent.instructions(flags))

        environment = self._resolve(spec.variables) | {
            "TOWER_MCP_URL": f"{spec.api_url}/mcp",
            "TOWER_TOKEN": spec.token,
            "TOWER_RUN": run.id,
            "TOWER_AGENT": agent.name,
            "TOWER_FLIGHT": str(folder / "flight.json"),
            "TOWER_PORT": str(self.ports.assign(folder)),
        }
        resume = run.conversation if run.resumes else None
        plan = Plan(
            runner,
            agent.name,
            spec.tuning,
            spec.factory_dir,
            Path(run.work_dir),
            Path(os.path.realpath(spec.checkout) if spec.in_worktree else run.work_dir),
            folder / "cli",
            folder / "instructions.md",
            environment,
            spec.api_url,
            spec.token,
            servers=tuple(agent.mcp),
            gate_timeout=spec.gate_timeout,
            sandboxed=run.sandboxed,
            writable=agent.writable,
            keep_out=partial(self._keep_out, run.work_dir),
            conversation=Conversation(Path(self._home.conversations, run.first_run), resume),
        )
        preset = preset_for(runner)
        if resume and (why := preset.cannot_resume(plan, resume)):
            return Unresumable(why)
        invocation = preset.prepare(plan)
        prompt = briefing.text()
        write_private(folder / "stdin", prompt)
        environment = {**environment, **invocation.env}
        launch = Launch(folder, invocation.argv, environment, plan.work_dir, folder / "stdin")
        prepared = Prepared(invocation.instructed_by, prompt if preset.capabilities.reads_mentions else None)
        if run.sandboxed:
            needs = preset.needs(plan)
            needs = replace(needs, shown=(*needs.shown, *credentials.of_ssh_agent(environment)))
            prepared = replace(prepared, needs=needs, named_paths=named_paths(launch))
        # Last, since a session begins by reading what its preset has written.
        return launch, parser_for(folder, spec.session), prepared

    def _keep_out(self, work_dir: str, names: Collection[str]) -> None:
        if names:
            worktrees = os.path.realpath(self._home.worktrees)
            folder = os.path.join(worktrees, Path(work_dir).relative_to(worktrees).parts[0])
            copies.add(folder, (os.path.relpath(os.path.join(work_dir, name), folder) for name in names))

    def _resolve(self, variables: Variables) -> dict[str, str]:
        return child_environment(self._home, self._environment, variables.inherited, variables.literal)


def parser_for(folder: Path, spec: SessionSpec) -> Parser:
    session = preset_for(spec.runner).session(folder / "cli", spec.prices)
    return Parser(session, by_line=capabilities(spec.runner.cli).streams_json)


def named_paths(launch: Launch) -> tuple[str, ...]:
    """A sandbox has a temporary folder of its own, and must not see the sockets in the runtime folder."""
    values = (value for name, value in launch.env.items() if name != "TMPDIR")
    folders = launch.env.get("PATH", "").split(os.pathsep)
    program = (os.path.join(folder, launch.argv[0]) for folder in folders)
    named = {*folders, *program, *launch.argv, *values}
    return tuple(sorted(filter(os.path.isabs, named - {launch.env.get("XDG_RUNTIME_DIR", "")})))
