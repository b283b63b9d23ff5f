"""The merge queues: one for each repository and target, made of the tasks that are `merging`."""

from collections import defaultdict
from collections.abc import Iterable

from tower.engine.core.context import Context, Signal
from tower.engine.tasks.merging.hand_merges import HandMerges
from tower.engine.tasks.merging.target import MergeTarget
from tower.engine.tasks.merging.worker import QueueWorker
from tower.engine.tasks.transitions import Transitions
from tower.engine.tasks.verifier import Verifier
from tower.protocol.task_views import MergeQueueRow
from tower.rules.tasks.records import Task, TaskState
from tower.store.store import Store


class MergeQueues:
    def __init__(self, context: Context, transitions: Transitions, verifier: Verifier) -> None:
        self.changed: Signal[str] = Signal()
        """A queue's row has changed or gone, or `is_busy` may have changed. The argument is the queue's id."""
        self._context = context
        self._store = store = context.store
        self._transitions = transitions
        self._verifier = verifier
        self._hand_merges = HandMerges(context, transitions)
        self._tasks = store.tasks.index(lambda task: MergeTarget.of(task) if _is_merging(task) else None)
        self._workers: dict[MergeTarget, QueueWorker] = {}
        self._has_begun = False
        self._pipelines = context.factory.pipelines
        self._unchanged_since = context.clock.now()
        transitions.changed.connect(self._task_changed)
        store.merge_queues.listeners.append(self.changed)
        self._hand_merges.caught_up.connect(self._announce)
        context.signals.factory_changed.connect(self._factory_changed)

    @property
    def is_busy(self) -> bool:
        """Whether a task may still merge without the operator."""
        is_working = any(not worker.is_resting for worker in self._workers.values())
        return not self._context.stopped and (is_working or self.is_catching_up())

    def is_catching_up(self) -> bool:
        """Return whether a branch may have been merged by hand while Tower could not look."""
        return self._hand_merges.is_catching_up

    def begin(self) -> None:
        """Start merging. An engine that flies nothing never calls this."""
        self._has_begun = True
        stored = (
            *self._store.merge_queues.live,
            *(each.queue for each in self._store.merge_intents.live.values()),
        )
        for target in {*self._tasks.groups(), *map(MergeTarget.named, stored)}:
            self._wake(target)
        self._hand_merges.begin()

    def rows(self) -> list[MergeQueueRow]:
        tasks = (task for target in self._tasks.groups() for task in self._tasks.members(target))
        return queue_rows(self._store, tasks)

    def resume(self, task: Task) -> None:
        """End the pause of the queue that holds a task."""
        if worker := self._workers.get(MergeTarget.of(task)):
            worker.resume()

    def _task_changed(self, task: Task, before: TaskState | None) -> None:
        if TaskState.MERGING in (task.state, before) and not task.remote:
            self._wake(target := MergeTarget.of(task))
            self.changed(target.id)

    def _factory_changed(self) -> None:
        if (pipelines := self._context.factory.pipelines) != self._pipelines:
            self._pipelines, self._unchanged_since = pipelines, self._context.clock.now()
            for worker in self._workers.values():
                worker.start_again(self._unchanged_since)

    def _wake(self, target: MergeTarget) -> None:
        if worker := self._workers.get(target):
            worker.wake()
        elif self._has_begun:
            self._workers[target] = worker = QueueWorker(
                self._context,
                target,
                lambda: _in_order(self._tasks.members(target)),
                transitions=self._transitions,
                verifier=self._verifier,
                unchanged_since=self._unchanged_since,
            )
            worker.rest_changed.connect(lambda: self._announce(target.id))
            self._context.spawn(self._work(target, worker))

    async def _work(self, target: MergeTarget, worker: QueueWorker) -> None:
        await worker.run()
        del self._workers[target]
        self._announce(target.id)

    def _announce(self, key: str) -> None:
        self.changed(key)
        self._context.signals.wake()


def queue_rows(store: Store, tasks: Iterable[Task] | None = None) -> list[MergeQueueRow]:
    """Describe each queue that has a task. `tasks`, if given, spares a search of all that are open."""
    queues = defaultdict(list)
    for task in _in_order(filter(_is_merging, store.tasks.live.values() if tasks is None else tasks)):
        queues[MergeTarget.of(task)].append(task.id)
    return [
        MergeQueueRow(
            id=target.id,
            repository=target.repository,
            into=target.into,
            tasks=members,
            paused=pause.paused if (pause := store.merge_queues.live.get(target.id)) else None,
        )
        for target, members in queues.items()
    ]


def _is_merging(task: Task) -> bool:
    return task.state is TaskState.MERGING and not (task.paused or task.remote)


def _in_order(tasks: Iterable[Task]) -> list[Task]:
    return sorted(tasks, key=lambda task: task.changed_at)
