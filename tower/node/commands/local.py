"""A pipeline's commands on this machine. The methods are documented in `interface.CommandJobs`."""

import os
from collections.abc import Mapping
from pathlib import Path

from tower.node.child_env import child_environment
from tower.node.commands.interface import CapturedOutput, CommandResult, PipelineCommand, PreparedCommand
from tower.node.jobs import Job, Jobs, Limits, in_thread
from tower.node.launches import caches, confinement, folders
from tower.node.launches.errors import plain_errors
from tower.node.launches.interface import LaunchError, SandboxSpec
from tower.node.launches.ports import RunPorts
from tower.node.launches.preparation import named_paths
from tower.node.launches.sockets import SandboxSockets
from tower.node.shortage import patiently
from tower.process import sandbox
from tower.process.interface import Launch
from tower.protocol.home import Home
from tower.rules.taint import Taint


class LocalCommands:
    def __init__(
        self,
        home: Home,
        jobs: Jobs,
        ports: RunPorts,
        sockets: SandboxSockets,
        environment: Mapping[str, str],
    ) -> None:
        self._home = home
        self._jobs = jobs
        self._ports = ports
        self._sockets = sockets
        self._environment = environment
        self._launches: dict[str, Launch] = {}
        self._confined: dict[str, Taint | None] = {}

    async def capture(self, command: PipelineCommand, limits: Limits, most: int) -> CapturedOutput:
        variables = command.variables
        environment = child_environment(self._home, self._environment, variables.inherited, variables.literal)
        job = Job(command.argv, environment, limits, command.work_dir, whole_stdout=True, most_stdout=most)
        with plain_errors():
            result = await self._jobs.run(job)
        if not result.started:
            raise LaunchError(result.stderr.decode(errors="replace"))
        return CapturedOutput(result.code, result.stdout, result.stderr, result.timed_out)

    async def prepare(self, command: PipelineCommand, name: str | None = None) -> PreparedCommand:
        """With `name`, it replaces a command that an earlier process had prepared."""
        folder = await self._jobs.new_folder()
        folder = folder.with_name(name or folder.name)
        try:
            with plain_errors():
                launch = await patiently(lambda: in_thread(self._prepare, command, folder))
        except BaseException:
            await self.discard(folder.name)
            raise
        self._launches[folder.name] = launch
        return PreparedCommand(folder.name, named_paths(launch))

    async def confine(self, name: str, spec: SandboxSpec) -> None:
        with plain_errors():
            launch = await in_thread(
                confinement.confine, self._home, self._launches[name], spec, self._environment
            )
            self._launches[name] = launch
            self._confined[name] = spec.label
            self._sockets.listen(name, launch.folder)

    async def run(self, name: str, limits: Limits) -> CommandResult:
        launch = self._launches[name]
        with plain_errors():
            result = await self._jobs.run(
                Job(launch.argv, launch.env, limits, str(launch.cwd), one_stream=True)
            )
        # Only now is it certain that no process is left to write there.
        if name in self._confined:
            await in_thread(caches.put_back, self._home, launch.folder, self._confined[name])
        if not result.started:
            raise LaunchError(result.stderr.decode(errors="replace"))
        if name in self._confined and (fault := sandbox.start_fault(result.code, result.stdout)):
            raise LaunchError(await in_thread(sandbox.fault, self._environment) or fault)
        return CommandResult(result.code, result.stdout, result.timed_out)

    async def discard(self, name: str) -> None:
        self._launches.pop(name, None)
        self._confined.pop(name, None)
        self._sockets.stop_listening(name)
        self._ports.release(name)
        await in_thread(folders.discard, self._home, name)

    def _prepare(self, command: PipelineCommand, folder: Path) -> Launch:
        variables = command.variables
        environment = child_environment(self._home, self._environment, variables.inherited, variables.literal)
        if command.original_dir is not None:
            os.makedirs(command.work_dir, exist_ok=True)
            _refuse_program_left_behind(command.argv[0], command.work_dir, command.original_dir)
        folder.mkdir(mode=0o700, exist_ok=True)
        environment["TOWER_PORT"] = str(self._ports.assign(folder))
        return Launch(folder, command.argv, environment, Path(command.work_dir))


def _refuse_program_left_behind(program: str, work_dir: str, original_dir: str) -> None:
    """The checkout's own is not run in its place, since an editable install there would test the wrong code."""
    if "/" in program and not Path(work_dir, program).exists() and Path(original_dir, program).exists():
        raise LaunchError(
            f"{program} is in your checkout, but not in this commit; "
            f"commit it, make it in `setup`, or name it as {os.path.normpath(Path(original_dir, program))}"
        )
