"""Changes to the factory file. One that a run might have made waits for the operator."""

import asyncio
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from tower.engine.core.context import Context, log
from tower.factory.loader import Loaded, load
from tower.protocol import events
from tower.rules.refusal import Refusal

_Stamp = list[tuple[str, int, int, int] | None]
_LOOK_ANYWAY_MS = 3000
"""For a change that no notification tells of, as on a network disk."""


class Reloads:
    def __init__(self, context: Context) -> None:
        self.applied: Loaded | None = None
        self.waiting: list[str] | None = None
        self._context = context
        self._store = context.store
        self._path = Path(context.home.factory)
        self._exposed: bool = context.store.setting("exposed", False) or bool(context.store.runs.live)
        """Whether any run has been alive since the file was last seen to be what was applied."""
        self._stamp: _Stamp = []
        self.on_disk = self._read()
        self._watching: asyncio.Task[None] | None = None
        self._watched: set[str] = set()
        context.signals.run_started.connect(lambda _run: self._expose(True))
        context.signals.run_ended.connect(lambda _run: self._run_ended())

    def begin(self) -> None:
        """Take up the last applied factory if it is still needed, then whatever the file now says."""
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
        self._consider()

    def watch(self) -> None:
        folders = {_nearest_folder(path) for path in self._files()}
        if folders != self._watched:
            if self._watching is not None:
                self._watching.cancel()
            self._watched, self._watching = folders, self._context.spawn(self._watch(folders))

    def check(self) -> None:
        """Look now, so that work which is sent just after a save flies what was saved."""
        if _stamp(self._files()) != self._stamp:
            self.on_disk = self._read()
            self._consider()
            if self._watching is not None:
                self.watch()

    def apply(self, expected: list[str] | None = None) -> list[str] | Refusal:
        """Apply the file as it is, for the operator; with `expected`, only if those are its changes."""
        self.check()
        if self.on_disk.factory is None:
            return self.broken()
        changes = self.waiting or []
        if expected not in (None, changes):
            return Refusal("not_now", "the file has changed again since you read the list; read the new one")
        if self.waiting is not None:
            self._apply(changes, by="operator")
        return changes

    def edit(self, write: Callable[[Path], None]) -> Refusal | None:
        """Make a change of the operator's. It applies at once, unless another's waits with it."""
        from tower.factory.edits import EditError

        self.check()
        was_settled = self.waiting is None and self.on_disk.factory is not None
        try:
            write(self._path)
        except EditError as error:
            return Refusal("failed", str(error))
        self.on_disk = self._read()
        if was_settled and self.on_disk.factory is not None:
            self._apply(self._changes(), by="operator")
        else:
            self._consider()
        return None

    def broken(self) -> Refusal:
        errors = (str(problem) for problem in self.on_disk.problems if problem.severity == "error")
        return Refusal(
            "bad_factory", self._context.secrets.blank("\n".join(("the factory does not load:", *errors)))
        )

    def _files(self) -> list[str]:
        return sorted({str(self._path), *map(str, self.on_disk.watched)})

    def _read(self) -> Loaded:
        """Stamped before it is read, so that a save in between is seen by the next look."""
        before = {path: _stamp([path])[0] for path in (self._files() if self._stamp else [str(self._path)])}
        loaded = load(self._path)
        paths = sorted({str(self._path), *map(str, loaded.watched)})
        self._stamp = [before[path] if path in before else _stamp([path])[0] for path in paths]
        return loaded

    def _consider(self) -> None:
        context, was_waiting, self.waiting = self._context, self.waiting, None
        context.signals.changed("factory", "")
        if self.on_disk.factory is None:
            errors = [problem.place for problem in self.on_disk.problems if problem.severity == "error"]
            context.attempt(lambda: self._store.events.add(events.FactoryBroken(errors=errors)))
        elif self.applied is not None and self.on_disk.sources == self.applied.sources:
            self._expose(bool(self._store.runs.live))
        elif self.applied is None or not self._exposed or self.on_disk.factory == self.applied.factory:
            self._apply(self._changes(), by="itself")
        else:
            self.waiting = self._changes() or ["a setting that this list cannot show"]
            if self.waiting != was_waiting:
                context.attempt(lambda: self._store.events.add(events.FactoryWaiting(changes=self.waiting)))
                context.signals.operator_needed("a change to the factory waits for you")

    def _changes(self) -> list[str]:
        from tower.factory.changes import describe

        old, new = self.applied and self.applied.factory, self.on_disk.factory
        return [self._context.secrets.blank(change) for change in describe(old, new)] if old and new else []

    def _apply(self, changes: list[str], *, by: str) -> None:
        def record() -> None:
            with self._store.transaction():
                self._store.set("sources", dict(self.on_disk.sources))
                self._store.events.add(events.FactoryApplied(changes=changes, by=by))

        self._context.attempt(record)
        self.waiting = None
        self._use(self.on_disk)
        self._expose(bool(self._store.runs.live))

    def _use(self, loaded: Loaded) -> None:
        assert loaded.factory is not None
        context, self.applied = self._context, loaded
        context.factory = loaded.factory
        context.factory_files.update(os.path.realpath(path) for path in (self._path, *loaded.watched))
        context.secrets.learn(loaded.factory)
        context.insist(lambda: context.store.set("fingerprints", context.secrets.fingerprints()))
        context.signals.changed("factory", "")
        context.signals.factory_changed()

    def _expose(self, exposed: bool) -> None:
        if exposed != self._exposed:
            self._exposed = exposed
            self._context.insist(lambda: self._store.set("exposed", self._exposed, durable=False))

    def _run_ended(self) -> None:
        if not self._store.runs.live:
            self.check()
            if self.applied is not None and self.on_disk.sources == self.applied.sources:
                self._expose(False)

    async def _watch(self, folders: Iterable[str]) -> None:
        from watchfiles import awatch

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
                    self.check()
                    files = set(self._files())
            except (OSError, RuntimeError) as error:
                log.warning("the factory's folder cannot be watched: %s", error)
            await asyncio.sleep(_LOOK_ANYWAY_MS / 1000)
            self.check()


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
