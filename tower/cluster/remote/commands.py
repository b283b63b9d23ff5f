"""A pipeline's commands on another host. A new process of the node ends the old one's jobs before it repeats any."""

from functools import partial

from tower.cluster.channel import Channel
from tower.cluster.remote.forwarding import Forwarder, Step, after, repeated
from tower.cluster.remote.secrets import RemoteSecrets
from tower.node.commands.interface import (
    CapturedOutput,
    CommandJobs,
    CommandResult,
    PipelineCommand,
    PreparedCommand,
)
from tower.node.jobs import Limits
from tower.node.launches.interface import SandboxSpec


class RemoteCommands:
    def __init__(self, channel: Channel, secrets: RemoteSecrets) -> None:
        self._channel = channel
        self._secrets = secrets
        self._far: CommandJobs = Forwarder(CommandJobs, channel, "commands")
        self._steps: dict[str, list[Step]] = {}

    async def capture(self, command: PipelineCommand, limits: Limits, most: int) -> CapturedOutput:
        await self._secrets.share(command.variables.inherited)
        return await self._far.capture(command, limits, most)

    async def prepare(self, command: PipelineCommand) -> PreparedCommand:
        await self._secrets.share(command.variables.inherited)
        prepared = await self._far.prepare(command)
        self._steps[prepared.name] = [
            partial(repeated, self._channel, "commands.prepare", command, prepared.name)
        ]
        return prepared

    async def confine(self, name: str, spec: SandboxSpec) -> None:
        await after(self._steps[name], step := partial(self._far.confine, name, spec))
        self._steps[name].append(step)

    async def run(self, name: str, limits: Limits) -> CommandResult:
        return await after(self._steps[name], partial(self._far.run, name, limits))

    async def discard(self, name: str) -> None:
        self._steps.pop(name, None)
        await self._far.discard(name)
