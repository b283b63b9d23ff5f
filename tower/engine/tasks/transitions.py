"""The only writer of tasks. Each change is committed with its event, and joins an open transaction."""

from dataclasses import replace
from typing import Any

from tower.engine.core.context import Context, Signal
from tower.protocol import events
from tower.rules.run_phases import IllegalStep
from tower.rules.tasks.feedback import with_cause, with_feedback
from tower.rules.tasks.outcomes import TaskMove
from tower.rules.tasks.records import Reason, Task, TaskState, TaskText
from tower.rules.tasks.states import TaskEvent, may_move, moved
from tower.text import one_line

_LONGEST_DETAIL = 1000


class Transitions:
    def __init__(self, context: Context) -> None:
        self.changed: Signal[Task, TaskState | None] = Signal()
        """After the commit: the task as it was written, and its state before. That is `None` for a new one."""
        self._context = context
        self._store = context.store

    def draft(self, title: str, pipeline: str, *, id: str | None = None, **fields: Any) -> Task:
        """Build a new task without storing it."""
        now, title = self._context.clock.now(), self._context.secrets.blank(title)
        return Task(id or self._store.tasks.new_id("tsk"), title, pipeline, now, now, **fields)

    def add(self, task: Task, body: str) -> Task:
        store = self._store
        with store.transaction():
            self._put(task, None)
            store.task_texts.put(TaskText(task.id, self._context.secrets.blank(body)))
            store.events.add(
                events.TaskAdded(
                    task=task.id, key=task.key, title=task.title, pipeline=task.pipeline, by=task.added_by
                )
            )
        return task

    def move(
        self,
        key: str,
        event: TaskEvent,
        *,
        reason: Reason | None = None,
        detail: str | None = None,
        feedback: str | None = None,
        **fields: Any,
    ) -> Task:
        """Apply an event, and set any other fields. Ask `may_move` first where the event may not apply.

        `feedback` is for the next attempt: the operator's words with `SEND_BACK`, or else what Tower found.
        With `REATTEMPT`, give the `reason` that the task is to be blocked for if its attempts are used up.
        """
        store, blank = self._store, self._context.secrets.blank
        before = store.tasks[key]
        if refusal := may_move(before, event):
            raise IllegalStep(refusal.message)
        pipeline = self._context.factory.pipelines.get(before.pipeline)
        task = moved(
            replace(before, **fields),
            event,
            reason=reason,
            detail=detail and one_line(blank(detail), _LONGEST_DETAIL),
            max_attempts=pipeline.max_attempts if pipeline else 0,
            at=self._context.clock.now(),
        )
        with store.transaction():
            self._put(task, before.state)
            text, words = store.task_texts[key], blank(feedback or "")
            if (told := with_cause(with_feedback(text, event, words), event, task, words)) != text:
                store.task_texts.put(told)
            store.events.add(
                events.TaskMoved(
                    task=key, move=event, state=task.state, reason=task.reason, detail=task.detail
                )
            )
        return task

    def apply(self, key: str, move: TaskMove) -> Task:
        """Make a move that a rule has chosen."""
        return self.move(key, move.event, reason=move.reason, detail=move.detail, feedback=move.feedback)

    def update(self, key: str, **fields: Any) -> Task:
        """Set fields other than the state."""
        before = self._store.tasks[key]
        with self._store.transaction():
            return self._put(replace(before, **fields), before.state)

    def _put(self, task: Task, before: TaskState | None) -> Task:
        self._store.after_commit(lambda: self.changed(task, before))
        return self._store.tasks.put(task)
