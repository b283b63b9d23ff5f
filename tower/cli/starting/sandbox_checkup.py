"""Tries each sandboxed agent's CLI in a sandbox like a run's. It asks only for the version, and has no network."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tower.cli.starting.runner_checkup import environment_of
from tower.factory.model import Agent, Factory, Label, Runner, Tuning
from tower.node.checkouts import project_of
from tower.node.files.interface import MountPlan, MountRequest, RunScope, TooLarge
from tower.node.files.mounts import Mounts
from tower.node.files.run_paths import Machine, RunPaths
from tower.node.launches import confinement
from tower.node.launches.interface import SandboxSpec, SandboxTerms
from tower.node.launches.preparation import named_paths
from tower.process import sandbox
from tower.process.interface import Launch
from tower.protocol.home import Home, root
from tower.protocol.sockets import at_address
from tower.rules.files.path_labels import PathPolicy
from tower.rules.files.paths import ancestors
from tower.runners.interface import Plan, Unfit
from tower.runners.launch import credentials
from tower.runners.registry import preset_for
from tower.text import one_line

_TIMEOUT = 60
_PROXY_PORT = 3128


@dataclass(frozen=True)
class Trial:
    runner: str
    agents: list[str]
    fault: str | None
    warnings: list[str]


def try_clis(home: Home, factory: Factory, fit: set[str]) -> list[Trial]:
    """Agents whose sandboxes would show a CLI the same things share a trial. `fit` runners start outside one."""
    alike: dict[object, list[Agent]] = {}
    for agent in factory.agents.values():
        if agent.sandbox and agent.runner in fit and factory.runners[agent.runner].cli:
            given = (agent.env_from, *agent.env.items(), agent.writable, agent.taint is Label.PRIVATE)
            alike.setdefault((agent.runner, agent.work_dir, given), []).append(agent)

    def trial(agents: list[Agent]) -> Trial:
        runner = factory.runners[agents[0].runner or ""]
        env = environment_of(home, runner, agents[0])
        with tempfile.TemporaryDirectory() as folder:
            try:
                fault = _fault(home, factory, runner, agents[0], env, Path(folder).resolve())
            except (Unfit, TooLarge, OSError, subprocess.TimeoutExpired) as error:
                fault = f"it could not be tried in the sandbox: {one_line(str(error), 300)}"
        warnings = list(preset_for(runner).out_of_sandbox(runner, env, agents[0].work_dir))
        return Trial(runner.name, [agent.name for agent in agents], fault, warnings)

    with ThreadPoolExecutor(max_workers=4) as pool:
        return list(pool.map(trial, alike.values()))


def _fault(
    home: Home, factory: Factory, runner: Runner, agent: Agent, env: Mapping[str, str], folder: Path
) -> str | None:
    work_dir = next(Path(each) for each in ancestors(os.path.realpath(agent.work_dir)) if os.path.isdir(each))
    (folder / "cli").mkdir()
    (instructions := folder / "instructions.md").touch()
    places = (factory.folder, work_dir, work_dir, folder / "cli", instructions)
    plan = Plan(runner, agent.name, Tuning(), *places, env, "http://127.0.0.1:1", "none", sandboxed=True)
    invocation = preset_for(runner).prepare(plan)
    launch = Launch(folder, invocation.argv, {**env, **invocation.env}, work_dir)
    mounts = _mounts(home, factory, agent, plan, launch)
    spec = SandboxSpec(
        SandboxTerms((), _PROXY_PORT, (), {}),
        mounts.access,
        mounts.replaced,
        sources=mounts.sources,
        links=mounts.links,
    )
    confined = confinement.confine(
        home, replace(launch, argv=(launch.argv[0], "--version")), spec, os.environ
    )
    code, said = _run(confined)
    if code == 0:
        return None
    cause = f"it does not start in the sandbox ({one_line(said, 200) or f'exit code {code}'})."
    for path, place in _hidden_programs(launch, mounts, said):
        return (
            f"{cause} It needs {path}, and the sandbox hides {place}. Install it elsewhere, such as under "
            "~/.local, or set `sandbox = false`."
        )
    return (
        f"{cause} There it can write only its workspace, /tmp and its own folder: add any other that it needs "
        "to the agent's `writable`, or set `sandbox = false`."
    )


def _mounts(home: Home, factory: Factory, agent: Agent, plan: Plan, launch: Launch) -> MountPlan:
    needs, work_dir = preset_for(plan.runner).needs(plan), str(plan.work_dir)
    scope = RunScope(
        "doctor",
        agent.name,
        "doctor",
        work_dir,
        None,
        (work_dir,),
        str(factory.folder),
        frozenset([home.factory]),
        PathPolicy(factory.taint.private, factory.taint.public, factory.taint.workspace),
        sandboxed=True,
        sees_results=True,
    )
    paths = RunPaths(Machine(home, root(), os.environ), scope)
    paths.launch = str(launch.folder)
    request = MountRequest(
        scope,
        project_of(work_dir),
        read_only=True,
        hides_private_files=agent.taint is not Label.PRIVATE,
        prompt_dir=str(factory.prompt_dir),
        named=named_paths(launch),
        created=(),
        writable=tuple(map(str, (*agent.writable, *needs.writable))),
        settings=tuple(map(str, needs.settings)),
        log_in=tuple(map(str, needs.log_in)),
        shown=tuple(map(str, (*needs.shown, *credentials.of_ssh_agent(launch.env)))),
    )
    return Mounts(request, paths, None).plan()


def _run(launch: Launch) -> tuple[int, str]:
    """The sandbox's bridge waits to be told of services, so this stands in for the engine that far."""

    def announce() -> None:
        with suppress(OSError), engine.accept()[0] as bridge:
            bridge.recv(16)
            bridge.sendall(b"\n")

    with socket.socket(socket.AF_UNIX) as engine, (launch.folder / "output").open("w+b") as output:
        at_address(str(launch.folder / "exit" / sandbox.SOCKET), engine.bind)
        engine.listen()
        threading.Thread(target=announce, daemon=True).start()
        # With no shim to end it, the bridge would outlive the program.
        argv = (launch.argv[0], "--die-with-parent", *launch.argv[1:])
        ended = subprocess.run(
            argv, env=launch.env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=_TIMEOUT
        )
        output.seek(0)
        return ended.returncode, output.read().decode(errors="replace").rpartition("exec: ")[2]


def _hidden_programs(launch: Launch, mounts: MountPlan, said: str) -> Iterator[tuple[str, str]]:
    """Yield the CLI's program, its interpreter or a program that it missed, with the place that hides it."""
    program = shutil.which(launch.argv[0], path=launch.env["PATH"])
    names = [program] if program else []
    with suppress(OSError), open(program or "", "rb") as file:
        if (line := file.readline(256)).startswith(b"#!"):
            names += os.fsdecode(line[2:]).split()
    names += re.findall(r"(\S+): (?:not found|No such file)", said)
    for found in filter(None, (shutil.which(name, path=launch.env["PATH"]) for name in names)):
        for path in (found, os.path.realpath(found)):
            mounted = (each for each in ancestors(path) if each in mounts.access or each in sandbox.REPLACED)
            if (place := next(mounted, None)) and not mounts.access.get(place):
                yield path, place
