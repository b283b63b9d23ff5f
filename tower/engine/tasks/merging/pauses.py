"""Records that a queue cannot move. The operator is told once, however often the engine restarts."""

from tower.engine.core.context import Context
from tower.engine.tasks.merging.target import MergeTarget
from tower.protocol import events
from tower.rules.tasks.records import MergeQueue, PauseCause
from tower.text import one_line

_LONGEST_REASON = 1000
_LONGEST_OUTPUT = 300


class QueuePause:
    def __init__(self, context: Context, target: MergeTarget) -> None:
        self._context = context
        self._store = context.store
        self._target = target

    @property
    def record(self) -> MergeQueue | None:
        return self._store.merge_queues.live.get(self._target.id)

    def begin(self, cause: PauseCause, why: str, tip: str | None, *, output: str = "") -> None:
        """Pause, or update the words of a pause that has the same cause.

        The last line of a check's `output` is shown in the queue's row, and kept out of events and `notify`.
        """
        target, earlier = self._target, self.record
        why = one_line(self._context.secrets.blank(why), _LONGEST_REASON)
        last_line = one_line(output.strip().rpartition("\n")[2], _LONGEST_OUTPUT)
        shown = f"{why} (it said: {last_line})" if last_line else why
        record = MergeQueue(target.id, target.repository, target.into, cause, shown, tip)
        if record == earlier:
            return
        with self._store.transaction():
            self._store.merge_queues.put(record)
            if earlier is None or earlier.cause is not cause:
                self._store.events.add(
                    events.MergeQueuePaused(repository=target.repository, into=target.into, why=why)
                )
                # Git's words may name files that a private run chose, and the news may leave the machine.
                is_withheld = cause is not PauseCause.CHECK and self._has_private_task()
                notice = (
                    f"merging into {target.into} is paused: {'see `tower status`' if is_withheld else why}"
                )
                self._store.after_commit(lambda: self._context.signals.operator_needed(notice))

    def _has_private_task(self) -> bool:
        target = self._target.repository, self._target.into
        tasks = self._store.tasks.live.values()
        return any(task.is_private and (task.repository, task.into) == target for task in tasks)

    def end(self) -> None:
        if self.record is not None:
            repository, into = self._target
            with self._store.transaction():
                self._store.merge_queues.delete(self._target.id)
                self._store.events.add(events.MergeQueueResumed(repository=repository, into=into))
