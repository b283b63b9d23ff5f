"""The launches of another host. It remembers enough of each to hide a restart of the node's process."""

from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tower.cluster.channel import Channel, NodeRestarted
from tower.cluster.orders import FollowedLaunch, FreezeOrder
from tower.cluster.remote.files import RemoteFiles
from tower.cluster.remote.forwarding import Forwarder, Step, after, repeated
from tower.cluster.remote.secrets import RemoteSecrets, without_settings
from tower.node.files.interface import Location
from tower.node.launches.interface import (
    Adopted,
    CommandSpec,
    Cursor,
    LaunchError,
    Launches,
    Output,
    Prepared,
    RunSpec,
    SandboxSpec,
    SessionSpec,
    Unresumable,
)
from tower.process.interface import Frozen
from tower.rules.taint import Taint


@dataclass
class _Launch:
    started: FollowedLaunch
    steps: list[Step] = field(default_factory=list)
    """Those taken before its start."""
    may_have_started: bool = False


class RemoteLaunches(Forwarder):
    def __init__(self, channel: Channel, secrets: RemoteSecrets, files: RemoteFiles) -> None:
        super().__init__(Launches, channel, "launches")
        self._far: Launches = Forwarder(Launches, channel, "launches")
        self._secrets = secrets
        self._files = files
        self._launches: dict[str, _Launch] = {}
        self._holds = FreezeOrder()

    def restore(self) -> None:
        started = [each.started for each in self._launches.values() if each.may_have_started]
        self._channel.notify("launches.restore", started)
        self._channel.notify("freezer.obey", self._holds)

    async def launch(self, spec: CommandSpec) -> None:
        await self._secrets.share(spec.variables.inherited)
        if spec.server is not None:
            await self._secrets.share_server(spec.server.declared)
        self._launches[spec.name] = _Launch(FollowedLaunch(spec.name, command=spec), may_have_started=True)
        while True:
            try:
                await self._channel.call("launches.launch", spec)
                return
            except NodeRestarted:
                if await repeated(self._channel, "launches.has_adopted", spec.name):
                    return

    async def prepare_command(self, spec: CommandSpec) -> tuple[str, ...]:
        await self._secrets.share(spec.variables.inherited)
        step = partial(self._far.prepare_command, spec)
        self._launches[spec.name] = _Launch(FollowedLaunch(spec.name), [step])
        return await step()

    async def prepare(self, spec: RunSpec) -> Prepared | Location | Unresumable:
        await self._secrets.share(spec.variables.inherited)
        await self._files.compare_clocks()
        checkout = spec.checkout.resolve()  # The node has none of this machine's links.
        spec = replace(spec, checkout=checkout, briefing=without_settings(spec.briefing))
        step = partial(self._prepare_again, spec)
        self._launches[spec.name] = _Launch(FollowedLaunch(spec.name, spec.session), [step])
        return await self._far.prepare(spec)

    async def confine(self, name: str, spec: SandboxSpec) -> None:
        steps = self._launches[name].steps
        await after(steps, step := partial(self._far.confine, name, spec))
        steps.append(step)

    async def start(self, name: str) -> None:
        launch = self._launches[name]
        launch.may_have_started = True
        await after(launch.steps, partial(self._far.start, name))
        launch.steps = []

    async def adopt(self, name: str, session: SessionSpec | None = None) -> Adopted | None:
        self._launches[name] = _Launch(FollowedLaunch(name, session), may_have_started=True)
        self._channel.notify("freezer.obey", self._hold(adopted=self._holds.adopted | {name}))
        await self._secrets.share()
        await self._files.compare_clocks()
        if (adopted := await self._far.adopt(name, session)) is None:
            self._forget(name)
        return adopted

    async def output(self, name: str, cursor: Cursor) -> AsyncGenerator[Output, None]:
        """Once the reader is past its first cursor it knows the run's state, and is not told that again."""
        reached = cursor
        while True:
            try:
                stream = self._channel.stream("launches.output", name, reached, reached == cursor)
                async with aclosing(stream):
                    async for output in stream:
                        reached = output.cursor
                        yield output
                        if output.exit is not None:
                            return
                return
            except NodeRestarted:
                continue

    async def save_cursor(self, name: str, cursor: Cursor) -> None:
        self._channel.notify("launches.save_cursor", name, dict(cursor))

    async def write(self, name: str, data: bytes) -> None:
        """Nobody can know how much a restart let through, so the command is then ended."""
        try:
            await self._channel.call("launches.write", name, data)
        except NodeRestarted:
            await self._far.end(name)

    async def freeze(self, names: Collection[str]) -> None:
        await self._order(named=self._holds.named.union(names))

    async def thaw(self, names: Collection[str]) -> None:
        await self._order(named=self._holds.named.difference(names))

    async def freeze_all(self) -> Frozen:
        frozen: Frozen = await repeated(self._channel, "freezer.stop", self._hold(everything=True))
        return frozen

    async def thaw_all(self) -> None:
        await self._order(everything=False, adopted=frozenset())

    async def archive(self, name: str, token: str, conversation: str, label: Taint | None = None) -> None:
        try:
            await self._far.archive(name, token, conversation, label)
        finally:
            self._forget(name)

    async def discard(self, name: str) -> None:
        try:
            await self._far.discard(name)
        finally:
            self._forget(name)

    async def _prepare_again(self, spec: RunSpec) -> None:
        if not isinstance(await self._far.prepare(spec), Prepared):
            raise LaunchError(f"its files changed while the node {self._channel.name} restarted")

    async def _order(self, **changes: Any) -> None:
        await repeated(self._channel, "freezer.obey", self._hold(**changes))

    def _hold(self, **changes: Any) -> FreezeOrder:
        self._holds = replace(self._holds, serial=self._holds.serial + 1, **changes)
        return self._holds

    def _forget(self, name: str) -> None:
        self._launches.pop(name, None)
        holds = self._holds
        if name in holds.named or name in holds.adopted:
            self._channel.notify(
                "freezer.obey", self._hold(named=holds.named - {name}, adopted=holds.adopted - {name})
            )
