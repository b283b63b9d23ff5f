"""Tells a run when it edits a file that another open task has changed, which no claim in its worktree shows."""

from collections.abc import Iterable

from tower.engine.core.context import Context
from tower.factory.model import ScentKind
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.coordination.scent import Scent
from tower.rules.files.paths import within
from tower.rules.records import Run
from tower.rules.tasks.overlap import ChangedFiles, notice
from tower.rules.tasks.records import TaskState


class Overlaps:
    """A task's files are those on its branch, and those that its present attempt has edited."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = store = context.store
        self._changed = ChangedFiles()
        self._indexed: dict[str, tuple[bool, tuple[str, ...]]] = {}
        """By task: whether it was being worked, and the files on its branch."""
        self._told: dict[str, dict[str, list[str]]] = {}
        """By run and path: the tasks that it was last told of."""
        store.tasks.listeners.append(self._index)
        context.signals.run_ended.connect(lambda run: self._told.pop(run.id, None))

    def recover(self, scents: Iterable[Scent]) -> None:
        """The edits of attempts that are under way are known from the scents that they left."""
        store = self._store
        for key in store.tasks.live:
            self._index(key)
        for scent in scents:
            if scent.kind is not ScentKind.AVOID and within(scent.project, self._context.home.worktrees):
                run = store.runs.get(scent.run)
                itinerary = store.itineraries.live.get(run.itinerary) if run else None
                if itinerary and itinerary.repository and itinerary.task in store.tasks.live:
                    self._changed.add(itinerary.task, [(itinerary.repository, scent.target)])

    def edit(self, run: Run, path: str) -> str:
        """Record an edit. Returns a notice of the other tasks that change the file, unless the run has had it."""
        itinerary, tasks = self._store.itineraries[run.itinerary], self._store.tasks.live
        origin = itinerary.repository if within(run.work_dir, self._context.home.worktrees) else None
        file = origin or run.project, path
        if origin and itinerary.task in tasks:
            self._changed.add(itinerary.task, [file])
        others, count = self._changed.others(file, itinerary.task)
        if not others or set(others).issubset(self._told.setdefault(run.id, {}).get(path, ())):
            return ""
        self._told[run.id][path] = others
        self._context.friction(FrictionSignal.OVERLAP, run)
        return notice(path, [tasks[key] for key in others], count, run.taint)

    def _index(self, key: str) -> None:
        if (task := self._store.tasks.live.get(key)) is None or task.repository is None:
            self._indexed.pop(key, None)
            self._changed.forget(key)
        elif (facts := (task.state is TaskState.WORKING, task.files)) != self._indexed.get(key):
            self._indexed[key] = facts
            self._changed.forget(key)
            self._changed.add(key, ((task.repository, path) for path in task.files))
