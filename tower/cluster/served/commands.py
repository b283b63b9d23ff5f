"""A pipeline's commands on a node, for an engine on another host."""

from dataclasses import replace

from tower.cluster.orders import Forgotten
from tower.cluster.paths import Paths
from tower.cluster.served.mapping import Mapped, inward
from tower.node.commands.interface import CommandResult, PipelineCommand, PreparedCommand
from tower.node.commands.local import LocalCommands
from tower.node.jobs import Limits
from tower.node.launches.folders import Redactor
from tower.node.launches.interface import SandboxSpec


class ServedCommands(Mapped):
    def __init__(self, local: LocalCommands, paths: Paths, redactor: Redactor) -> None:
        super().__init__(local, paths)
        self._local = local
        self._redactor = redactor
        self._prepared: set[str] = set()

    async def prepare(self, command: PipelineCommand, name: str | None = None) -> PreparedCommand:
        prepared = await self._local.prepare(inward(self._paths, command), name)
        self._prepared.add(prepared.name)
        return prepared

    async def confine(self, name: str, spec: SandboxSpec) -> None:
        await self._local.confine(self._known(name), spec)

    async def run(self, name: str, limits: Limits) -> CommandResult:
        result = await self._local.run(self._known(name), limits)
        return replace(result, output=self._redactor.blank_raw(result.output))

    async def discard(self, name: str) -> None:
        self._prepared.discard(name)
        await self._local.discard(name)

    def _known(self, name: str) -> str:
        if name not in self._prepared:
            raise Forgotten
        return name
