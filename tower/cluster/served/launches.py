"""A node's launches, for an engine on another host."""

from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing, suppress

from tower.cluster.orders import FollowedLaunch, Forgotten
from tower.cluster.paths import Paths
from tower.cluster.served.freezer import Freezer
from tower.cluster.served.mapping import Mapped, inward, outward
from tower.node.files.interface import Location
from tower.node.launches.interface import (
    Adopted,
    CommandSpec,
    Cursor,
    LaunchError,
    Output,
    Prepared,
    RunSpec,
    SandboxSpec,
    SessionSpec,
    Unresumable,
)
from tower.node.launches.local import LocalLaunches
from tower.process.interface import Exit
from tower.rules.taint import Taint


class ServedLaunches(Mapped):
    def __init__(self, local: LocalLaunches, paths: Paths, freezer: Freezer, api_has_moved: bool) -> None:
        super().__init__(local, paths)
        self._local = local
        self._freezer = freezer
        self._api_has_moved = api_has_moved
        self._prepared: set[str] = set()
        self._adopted: set[str] = set()
        self._lost: set[str] = set()
        """Those of which an earlier process left no trace."""

    async def restore(self, launches: Sequence[FollowedLaunch]) -> None:
        """Adopt what an earlier process started for the same engine. It does not suspend."""
        for each in launches:
            self._lost.add(each.name)
            with suppress(LaunchError):
                if await self.adopt(each.name, each.session) and each.command:
                    self._local.rejoin(each.command)

    async def has_adopted(self, name: str) -> bool:
        return name in self._adopted

    async def adopt(self, name: str, session: SessionSpec | None = None) -> Adopted | None:
        if adopted := await self._local.adopt(name, inward(self._paths, session)):
            if adopted.alive and session and self._api_has_moved:
                await self._local.end(name)
                raise LaunchError("another program took Tower's port on its node while that was down")
            self._adopted.add(name)
            self._lost.discard(name)
            await self._freezer.hold_again(name)
        return adopted

    async def note_folders(self, folders: Collection[str], *, existed: Collection[str] = ()) -> None:
        """`existed` says what the engine has seen elsewhere, and is left out."""
        await self._local.note_folders([*map(self._paths.place, folders)])

    async def launch(self, spec: CommandSpec) -> None:
        self._forget(spec.name)
        await self._local.launch(inward(self._paths, spec))

    async def prepare_command(self, spec: CommandSpec) -> tuple[str, ...]:
        self._forget(spec.name)
        named = await self._local.prepare_command(inward(self._paths, spec))
        self._prepared.add(spec.name)
        return named

    async def prepare(self, spec: RunSpec) -> Prepared | Location | Unresumable:
        self._forget(spec.name)
        result = await self._local.prepare(inward(self._paths, spec))
        if isinstance(result, Prepared):
            self._prepared.add(spec.name)
        elif isinstance(result, Location) and inward(self._paths, outward(self._paths, result)) != result:
            raise LaunchError(
                f"on this node its working folder leads to {result.work_dir}, outside the worktree; "
                "set `work_dir` to a folder that is no link"
            )
        return outward(self._paths, result)

    async def confine(self, name: str, spec: SandboxSpec) -> None:
        if name not in self._prepared:
            raise Forgotten
        await self._local.confine(name, spec)

    async def start(self, name: str) -> None:
        if name in self._prepared:
            await self._local.start(name)
        elif name not in self._adopted:
            raise Forgotten

    async def output(self, name: str, cursor: Cursor, restate: bool) -> AsyncGenerator[Output, None]:
        if name in self._lost:
            yield Output(cursor, 0, None, alive=False, exit=Exit(None))
            return
        async with aclosing(self._local.output(name, cursor, restate=restate)) as stream:
            async for output in stream:
                yield output

    async def end(self, name: str, grace: float = 0.0) -> None:
        """A grace would let it run, while its work may be flying elsewhere."""
        await self._local.end(name, 0.0 if self._freezer.has_lapsed else grace)

    async def archive(self, name: str, token: str, conversation: str, label: Taint | None = None) -> None:
        self._forget(name)
        await self._local.archive(name, token, conversation, label)

    async def discard(self, name: str) -> None:
        self._forget(name)
        await self._local.discard(name)

    def _forget(self, name: str) -> None:
        self._prepared.discard(name)
        self._adopted.discard(name)
        self._lost.discard(name)
