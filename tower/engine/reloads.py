"""Applies changes to the factory file. One that a run, a check or a merge might have made waits for the operator.

A large factory takes a second to load, so a running engine loads and edits it in a thread.
"""

import asyncio
import importlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tower.engine.core.context import Context, log
from tower.factory.loader import Loaded, load
from tower.node import fingerprints
from tower.node.shortage import patiently
from tower.protocol import events
from tower.rules.refusal import Refusal

_ATTEMPTS = 3
_Stamp = list[tuple[str, int, int, int] | None]
_LOOK_ANYWAY_MS = 3000
"""For a change that sends no notification, as on a network disk."""


class _Reading(NamedTuple):
    loaded: Loaded
    stamp: _Stamp
    changes: list[str]
    """From the applied factory; secrets are not yet blanked."""


class Reloads:
    def __init__(self, context: Context) -> None:
        self.applied: Loaded | None = None
        self.waiting: list[str] | None = None
        self._context = context
        self._store = context.store
        self._path = Path(context.home.factory)
        self._checks = 0
        self._exposed: bool = context.store.setting("exposed", False) or self._may_be_written
        """Whether a run, a check or a merge has been under way since the file was last seen to be what was applied."""
        self._reading = self._read([str(self._path)])
        self._lock = asyncio.Lock()
        self._watching: asyncio.Task[None] | None = None
        self._watched: set[str] = set()
        context.signals.run_started.connect(lambda _run: self._expose(True))
        context.signals.run_ended.connect(lambda _run: self._writer_ended())
        context.store.merge_intents.listeners.append(self._intent_changed)
        context.signals.checking.connect(self._count_check)

    @property
    def on_disk(self) -> Loaded:
        return self._reading.loaded

    @property
    def _may_be_written(self) -> bool:
        return bool(self._store.runs.live or self._checks or self._store.merge_intents.live)

    def begin(self) -> None:
        """Restore the last applied factory if it is still needed, then whatever the file now says."""
        store, sources = self._store, self._store.setting("sources")
        unfinished = store.itineraries.live or any(
            service.running for service in store.services.live.values()
        )
        if sources == self.on_disk.sources and self.on_disk.factory is not None:
            self._use(self.on_disk)
        elif sources and (self._exposed or unfinished):
            last = load(self._path, sources=sources)
            if last.factory is not None:
                self._use(last)
                self._reading = self._reading._replace(changes=self._describe(self.on_disk))
        self._consider()

    def watch(self) -> None:
        folders = {_nearest_folder(path) for path in self._files()}
        if folders != self._watched:
            if self._watching is not None:
                self._watching.cancel()
            self._watched, self._watching = folders, self._context.spawn(self._watch(folders))

    async def check(self) -> None:
        """Look now, so that work which is sent just after a save uses what was saved."""
        async with self._lock:
            await self._check()

    async def apply(self, expected: list[str] | None = None) -> list[str] | Refusal:
        """Apply the file as it is, for the operator; with `expected`, only if those are its changes."""
        async with self._lock:
            await self._check()
            if self.on_disk.factory is None:
                return self.broken()
            changes = self.waiting or []
            if expected not in (None, changes):
                return Refusal(
                    "not_now", "the file has changed again since you read the list; read the new one"
                )
            if self.waiting is not None:
                self._apply(changes, by="operator")
            return changes

    async def edit(self, write: Callable[[Path], None]) -> Refusal | None:
        """Make a change of the operator's. It applies at once, unless another's waits with it."""
        from tower.factory.edits import EditError

        def write_and_read(files: list[str]) -> _Reading:
            write(self._path)
            return self._read(files)

        async with self._lock:
            await self._check()
            was_settled = self.waiting is None and self.on_disk.factory is not None
            try:
                self._reading = await asyncio.to_thread(write_and_read, self._files())
            except EditError as error:
                return Refusal("failed", str(error))
            if self._is_stale():
                # Someone else has saved since, and it may have been a run.
                await self._check()
            elif was_settled and self.on_disk.factory is not None:
                self._apply(self._changes(), by="operator")
            else:
                self._consider()
        return None

    def broken(self) -> Refusal:
        errors = (str(problem) for problem in self.on_disk.problems if problem.severity == "error")
        return Refusal(
            "bad_factory", self._context.secrets.blank("\n".join(("the factory does not load:", *errors)))
        )

    def _files(self, loaded: Loaded | None = None) -> list[str]:
        return sorted({str(self._path), *map(str, (loaded or self.on_disk).watched)})

    def _is_stale(self) -> bool:
        return _stamp(self._files()) != self._reading.stamp

    async def _check(self) -> None:
        if not self._is_stale():
            return
        # A run may save the file and end while it loads, so only a reading that is still current is used.
        for _ in range(_ATTEMPTS):
            reading = await asyncio.to_thread(self._read, self._files())
            if _stamp(self._files(reading.loaded)) == reading.stamp:
                break
        else:
            return
        self._reading = reading
        self._consider()
        if self._watching is not None:
            self.watch()

    def _read(self, known: list[str]) -> _Reading:
        """The known files are stamped before they are read, so that a save in between is seen by the next look."""
        before = dict(zip(known, _stamp(known), strict=True))
        loaded = load(self._path)
        stamp = [before[path] if path in before else _stamp([path])[0] for path in self._files(loaded)]
        return _Reading(loaded, stamp, self._describe(loaded))

    def _describe(self, loaded: Loaded) -> list[str]:
        old, new = self.applied and self.applied.factory, loaded.factory
        if not (old and new):
            return []
        from tower.factory.changes import describe

        return list(describe(old, new))

    def _consider(self) -> None:
        context, was_waiting, self.waiting = self._context, self.waiting, None
        context.signals.changed("factory", "")
        if self.on_disk.factory is None:
            errors = [problem.place for problem in self.on_disk.problems if problem.severity == "error"]
            context.attempt(lambda: self._store.events.add(events.FactoryBroken(errors=errors)))
        elif self.applied is not None and self.on_disk.sources == self.applied.sources:
            self._expose(self._may_be_written)
        elif self.applied is None or not self._exposed or self.on_disk.factory == self.applied.factory:
            self._apply(self._changes(), by="itself")
        else:
            self.waiting = self._changes() or ["a setting that this list cannot show"]
            if self.waiting != was_waiting:
                context.attempt(lambda: self._store.events.add(events.FactoryWaiting(changes=self.waiting)))
                context.signals.operator_needed("a change to the factory waits for you")

    def _changes(self) -> list[str]:
        return list(map(self._context.secrets.blank, self._reading.changes))

    def _apply(self, changes: list[str], *, by: str) -> None:
        def record() -> None:
            with self._store.transaction():
                self._store.set("sources", dict(self.on_disk.sources))
                self._store.events.add(events.FactoryApplied(changes=changes, by=by))

        self._context.attempt(record)
        self.waiting = None
        self._use(self.on_disk)
        self._expose(self._may_be_written or (self._exposed and self._is_stale()))

    def _use(self, loaded: Loaded) -> None:
        assert loaded.factory is not None
        context, self.applied = self._context, loaded
        context.factory = loaded.factory
        paths = self._path, *loaded.watched
        context.factory_files.update(map(os.path.realpath, paths))
        context.factory_names.update(map(os.path.abspath, paths))
        context.secrets.learn(loaded.factory)
        context.insist(lambda: fingerprints.save(context.store, context.secrets.fingerprints()))
        context.signals.changed("factory", "")
        context.signals.factory_changed()

    def _expose(self, exposed: bool) -> None:
        if exposed != self._exposed:
            self._exposed = exposed
            self._context.insist(lambda: self._store.set("exposed", self._exposed, durable=False))

    def _intent_changed(self, _task: str) -> None:
        if self._store.merge_intents.live:
            self._expose(True)
        else:
            self._writer_ended()

    def _count_check(self, is_starting: bool) -> None:
        self._checks += 1 if is_starting else -1
        if is_starting:
            self._expose(True)
        else:
            self._writer_ended()

    def _writer_ended(self) -> None:
        if self._may_be_written:
            return
        if self._is_stale():
            self._context.spawn(self.check())
        elif self.applied is not None and self.on_disk.sources == self.applied.sources:
            self._expose(False)

    async def _watch(self, folders: Iterable[str]) -> None:
        # These take 100 ms to import. anyio would import its backend on first use.
        for module in ("watchfiles", "anyio._backends._asyncio"):
            with suppress(ImportError):
                await patiently(partial(asyncio.to_thread, importlib.import_module, module))
        from watchfiles import awatch

        await self.check()
        files = set(self._files())

        def concerns_us(_change: object, path: str) -> bool:
            return any(file.startswith(path) for file in files) or path in self._context.factory_files

        while True:
            try:
                async for _ in awatch(
                    *folders,
                    watch_filter=concerns_us,
                    recursive=False,
                    step=100,
                    rust_timeout=_LOOK_ANYWAY_MS,
                    yield_on_timeout=True,
                ):
                    await self.check()
                    files = set(self._files())
            except (OSError, RuntimeError) as error:
                log.warning("the factory's folder cannot be watched: %s", error)
            await asyncio.sleep(_LOOK_ANYWAY_MS / 1000)
            await self.check()


def _stamp(paths: Iterable[str]) -> _Stamp:
    def one(path: str) -> tuple[str, int, int, int] | None:
        try:
            status = os.stat(path)
        except OSError:
            return None
        return path, status.st_ino, status.st_ctime_ns, status.st_size

    return [one(path) for path in paths]


def _nearest_folder(path: str) -> str:
    while not os.path.isdir(path := os.path.dirname(path)):
        pass
    return path
