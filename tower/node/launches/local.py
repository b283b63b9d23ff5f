"""The launches of the engine's own machine. Disk work is done in threads, and signals are sent at once."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Collection, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tower.factory.clis import capabilities
from tower.factory.model import Runner
from tower.node.files.interface import Location
from tower.node.jobs import is_job_folder
from tower.node.launches import caches, confinement, folders
from tower.node.launches.errors import plain_errors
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
    Variables,
)
from tower.node.launches.output import OutputReader, Parser
from tower.node.launches.preparation import INPUT, Preparer, named_paths, parser_for
from tower.node.launches.sockets import SandboxSockets
from tower.node.shortage import lack_of_space, patiently
from tower.node.threads import in_thread
from tower.node.trees import ProcessTrees
from tower.process import sandbox
from tower.process.interface import Exit, Frozen, Launch, Tree
from tower.process.output import Watcher
from tower.protocol.home import Home
from tower.rules.calls import Verdict
from tower.rules.taint import Taint
from tower.runners.interface import Hook, Json
from tower.runners.sessions import prices

_T = TypeVar("_T")


@dataclass(eq=False)
class _Entry:
    folder: Path
    parent: "_Entry | None" = None
    children: set["_Entry"] = field(default_factory=set)
    work: asyncio.Future[Any] | None = None
    """The thread that writes its folder. It goes on when its caller is cancelled."""
    launch: Launch | None = None
    session: SessionSpec | None = None
    parser: Parser | None = None
    input: int | None = None
    tree: Tree | None = None
    exit: asyncio.Future[Exit] | None = None
    reader: OutputReader | None = None

    @property
    def trees(self) -> list[Tree]:
        return [each.tree for each in (self, *self.children) if each.tree and not each.tree.has_exited]


class LocalLaunches:
    """Implements `Launches`. The methods that signal processes never suspend."""

    def __init__(
        self,
        home: Home,
        trees: ProcessTrees,
        watcher: Watcher,
        environment: Mapping[str, str],
        redactor: folders.Redactor,
    ) -> None:
        self._home = home
        self._trees = trees
        self._environment = environment
        self._redactor = redactor
        self._preparer = Preparer(home, environment)
        self.ports = self._preparer.ports
        self._watcher = watcher
        self._turn = asyncio.Lock()
        self._entries: dict[str, _Entry] = {}
        self._frozen: set[str] = set()
        self._thawed = asyncio.Event()
        self._emptied = asyncio.Event()
        self._prices_loaded = False
        trees.on_empty = self._emptied.set
        self.sockets = SandboxSockets()

    async def vet(self, runner: Runner, variables: Variables) -> None:
        with plain_errors():
            await in_thread(self._preparer.vet, runner, variables)
            await self._load_prices()

    async def unset(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self._environment]

    async def probe_sandbox(self) -> str | None:
        with plain_errors():
            return await in_thread(sandbox.fault, self._environment)

    async def probe_disk(self) -> str | None:
        return await in_thread(lack_of_space, self._home.folder)

    async def note_folders(self, folders: Collection[str], *, existed: Collection[str] = ()) -> None:
        self._preparer.working_folders.known.update(existed)
        with plain_errors():
            await in_thread(self._preparer.working_folders.note, folders)

    async def launch(self, spec: CommandSpec) -> None:
        await self.prepare_command(spec)
        entry = self._entries[spec.name]
        if spec.parent is not None:
            await self._until_thawed(spec.parent)
            entry.parent = self._entries.get(spec.parent)
            if entry.parent is None or not entry.parent.trees:
                raise LaunchError("its run has ended")
            entry.parent.children.add(entry)
        if spec.takes_input:
            _open_input(entry)
        await self.start(spec.name)

    def rejoin(self, spec: CommandSpec) -> None:
        """Give an adopted command its input and its parent again."""
        entry = self._entries[spec.name]
        if parent := self._entries.get(spec.parent or ""):
            entry.parent = parent
            parent.children.add(entry)
        if spec.takes_input:
            _open_input(entry)

    async def prepare_command(self, spec: CommandSpec) -> tuple[str, ...]:
        entry = self._enter(spec.name)
        entry.launch = await self._write(entry, partial(self._preparer.command, spec))
        return named_paths(entry.launch)

    async def prepare(self, spec: RunSpec) -> Prepared | Location | Unresumable:
        entry = self._enter(spec.name, spec.session)
        written = await self._write(entry, partial(self._preparer.run, spec))
        if isinstance(written, Location | Unresumable):
            return written
        entry.launch, entry.parser, prepared = written
        return prepared

    async def confine(self, name: str, spec: SandboxSpec) -> None:
        entry = self._entries[name]
        assert entry.launch is not None
        confine = partial(confinement.confine, self._home, entry.launch, spec, self._environment)
        entry.launch = await self._write(entry, confine)
        with plain_errors():
            self.sockets.listen(name, entry.folder)

    async def start(self, name: str) -> None:
        await self._until_thawed(name)
        entry = self._entries[name]
        assert entry.launch is not None
        with plain_errors():
            self._attach(entry, self._trees.start(entry.launch))

    async def names(self) -> list[str]:
        return [os.path.basename(folder) for folder in self._home.live_folders() if not is_job_folder(folder)]

    async def adopt(self, name: str, session: SessionSpec | None = None) -> Adopted | None:
        entry = self._enter(name, session)
        with plain_errors():
            if (tree := self._trees.adopt(entry.folder)) is None:
                return None
            self._attach(entry, tree)
            self.ports.adopt(entry.folder)
            entry.parser = parser_for(entry.folder, session) if session else None
            terms = None if tree.has_exited else confinement.load_terms(entry.folder)
            if terms is not None:
                self.sockets.listen(name, entry.folder)
            return Adopted(not tree.has_exited, tree.pid, folders.load_cursor(entry.folder), terms)

    async def output(
        self, name: str, cursor: Cursor, *, restate: bool = True
    ) -> AsyncGenerator[Output, None]:
        entry = self._entries[name]
        if entry.session is not None and capabilities(entry.session.runner.cli).calls_a_model:
            await patiently(self._load_prices)
        if entry.reader is not None and entry.reader.started:
            entry.reader.close()
            entry.reader = None
            entry.parser = parser_for(entry.folder, entry.session) if entry.session else None
        async with aclosing(self._reader(entry).stream(cursor, restate=restate)) as stream:
            async for output in stream:
                yield output

    async def save_cursor(self, name: str, cursor: Cursor) -> None:
        folders.save_cursor(self._entries[name].folder, cursor)

    async def catch_up(self, name: str) -> int:
        entry = self._entries.get(name)
        with plain_errors():
            return self._reader(entry).catch_up() if entry and entry.tree else 0

    async def hook(self, name: str, payload: Json) -> tuple[Hook, int]:
        entry = self._entries[name]
        if entry.parser is None or entry.tree is None:
            raise LaunchError("its run has not started")
        with plain_errors():
            hook, reader = entry.parser.session.hook(payload), self._reader(entry)
            reader.follow_side_files()
            return hook, reader.catch_up()

    async def answer(self, name: str, payload: Json, verdict: Verdict) -> Json:
        if (entry := self._entries.get(name)) is None or entry.parser is None:
            raise LaunchError("its run is not live")
        return entry.parser.session.answer(payload, verdict)

    async def carry(self, name: str, payload: Json, reply: Json, words: str) -> Json | None:
        entry = self._entries.get(name)
        return entry.parser.session.carry(payload, reply, words) if entry and entry.parser else None

    async def unrecorded(self, name: str, phrases: Sequence[str]) -> list[str]:
        if (entry := self._entries.get(name)) is None or entry.parser is None:
            return list(phrases)
        return await in_thread(entry.parser.session.unrecorded, phrases)

    async def write(self, name: str, data: bytes) -> None:
        loop, rest, entry = asyncio.get_running_loop(), memoryview(data), self._entries[name]
        while rest and (pipe := entry.input) is not None:
            try:
                rest = rest[os.write(pipe, rest) :]
            except BlockingIOError:
                room = asyncio.Event()
                loop.add_writer(pipe, room.set)
                try:
                    await room.wait()
                finally:
                    loop.remove_writer(pipe)

    async def briefing(self, name: str, limit: int) -> bytes:
        return await in_thread(folders.read_briefing, self._home, name, limit)

    async def last_lines(self, name: str, sources: Sequence[str] = ("stderr", "stdout")) -> str:
        return folders.last_lines(Path(self._home.live, name), sources, self._redactor)

    async def freeze(self, names: Collection[str]) -> None:
        self._frozen.update(names)
        self._trees.keep_frozen(self._trees_of(names))

    async def thaw(self, names: Collection[str]) -> None:
        self._frozen.difference_update(names)
        self._thawed.set()
        self._trees.let_go(self._trees_of(names))

    async def freeze_all(self) -> Frozen:
        return self._trees.freeze_all()

    async def thaw_all(self) -> None:
        self._trees.thaw_all()

    async def end(self, name: str, grace: float = 0.0) -> None:
        for tree in self._trees_of([name]):
            tree.end(grace)

    async def wait(self, name: str) -> Exit:
        entry = self._entries.get(name)
        return await asyncio.shield(entry.exit) if entry and entry.exit else Exit(None)

    async def wait_until_idle(self) -> None:
        while not self._trees.has_only_jobs():
            self._emptied.clear()
            await self._emptied.wait()

    async def owner(self, pid: int) -> str | None:
        if not self._trees:
            return None
        if folder := self._trees.owner(pid):
            return folder.name
        return None if _is_alive(pid) else "unknown"

    async def archive(self, name: str, token: str, conversation: str, label: Taint | None = None) -> None:
        await self._remove(
            name, partial(folders.archive, self._home, name, token, conversation, self._redactor, label)
        )

    async def prune_caches(self) -> None:
        await in_thread(caches.prune, self._home)

    async def discard(self, name: str) -> None:
        await self._remove(name, partial(folders.discard, self._home, name))

    def close(self) -> None:
        for entry in self._entries.values():
            self._release(entry)
            if entry.exit is not None:
                entry.exit.cancel()

    def _enter(self, name: str, session: SessionSpec | None = None) -> _Entry:
        if earlier := self._entries.get(name):
            self._release(earlier)
        entry = self._entries[name] = _Entry(Path(self._home.live, name), session=session)
        return entry

    async def _write(self, entry: _Entry, work: Callable[[], _T]) -> _T:
        with plain_errors():
            entry.work = written = in_thread(work)
            return await asyncio.shield(written)

    async def _until_thawed(self, name: str) -> None:
        while name in self._frozen:
            self._thawed.clear()
            await self._thawed.wait()

    async def _load_prices(self) -> None:
        """Import the price library in a thread, so that the first price does not import it on the loop."""
        if not self._prices_loaded:
            await in_thread(prices.warm)
            self._prices_loaded = True

    def _attach(self, entry: _Entry, tree: Tree) -> None:
        def exited(exit: Exit) -> None:
            if not future.done():
                future.set_result(exit)
            for child in entry.trees:
                child.end()

        entry.tree = tree
        entry.exit = future = asyncio.get_running_loop().create_future()
        tree.on_exit(exited)

    def _reader(self, entry: _Entry) -> OutputReader:
        assert entry.tree is not None
        entry.reader = entry.reader or OutputReader(
            entry.folder,
            entry.tree,
            entry.parser,
            watcher=self._watcher,
            blank=self._redactor.blank_raw,
            turn=self._turn,
        )
        return entry.reader

    def _trees_of(self, names: Collection[str]) -> list[Tree]:
        return [tree for name in names if (entry := self._entries.get(name)) for tree in entry.trees]

    async def _remove(self, name: str, work: Callable[[], None]) -> None:
        entry = self._entries.get(name)
        if entry is None or (entry.tree is None and entry.work is None):
            try:
                await self.adopt(name)
            except LaunchError:
                return  # Its folder is the only way to find its processes.
        await self.end(name)
        await self.wait(name)
        self._frozen.discard(name)
        self._thawed.set()
        if entry := self._entries.pop(name, None):
            self._release(entry)
        self.ports.release(name)
        # What cannot be removed now, as on a full disk, is removed by the next engine.
        if entry and entry.work and not entry.work.done():
            entry.work.add_done_callback(lambda _: self.ports.release(name))
            entry.work.add_done_callback(lambda _: in_thread(_unless_it_fails, work))
        else:
            with suppress(OSError):
                await in_thread(work)

    def _release(self, entry: _Entry) -> None:
        self.sockets.stop_listening(entry.folder.name)
        if entry.parent is not None:
            entry.parent.children.discard(entry)
        if entry.reader is not None:
            entry.reader.close()
        if entry.input is not None:
            os.close(entry.input)
            entry.input = None


def _open_input(entry: _Entry) -> None:
    with plain_errors():
        # Open for reading too, so that neither end waits for the other.
        entry.input = os.open(entry.folder / INPUT, os.O_RDWR | os.O_NONBLOCK)


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def _unless_it_fails(work: Callable[[], None]) -> None:
    with suppress(OSError):
        work()
