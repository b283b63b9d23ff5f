"""The merge queues: one for each repository and target, made of the tasks that are `merging`."""

from tower.engine.core.context import Context, Signal
from tower.protocol.task_views import MergeQueueRow
from tower.rules.tasks.records import Task, TaskState


class MergeQueues:
    def __init__(self, context: Context) -> None:
        self.changed: Signal[str] = Signal()
        """A queue's row has changed or gone, and so perhaps has `is_busy`. The argument is its id."""
        self._context = context
        self._members = context.store.tasks.index(
            lambda task: _queue_id(task) if task.state is TaskState.MERGING else None
        )

    @property
    def is_busy(self) -> bool:
        """Whether a queue can still move without the operator."""
        return False

    def begin(self) -> None:
        """Start merging. An engine that flies nothing never calls this."""

    def rows(self) -> list[MergeQueueRow]:
        queues = {_queue_id(task): task for task in self._context.store.tasks.live.values()}
        return [
            MergeQueueRow(
                id=key,
                repository=str(task.repository),
                into=str(task.into),
                tasks=[each.id for each in sorted(members, key=lambda each: each.changed_at)],
                paused=None,
            )
            for key, task in queues.items()
            if (members := self._members.members(key))
        ]

    def resume(self, task: Task) -> None:
        """End the pause of the queue that holds a task."""


def _queue_id(task: Task) -> str:
    return f"{task.repository}:{task.into}"
