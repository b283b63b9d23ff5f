"""Runs the factory's `notify` command when the operator is needed."""

import asyncio
import os
import signal
from collections import deque
from contextlib import suppress

from tower.engine.core.context import Context, log
from tower.engine.tasks.lookup import describe
from tower.engine.tasks.transitions import Transitions
from tower.rules.tasks import summary
from tower.rules.tasks.records import Task, TaskState
from tower.runners.launch.placeholders import expand
from tower.text import one_line

TIMEOUT = 30.0
_CLOSING_GRACE = 5.0
_KEPT_LINES = 5


class Notifier:
    """Runs one command at a time. In a flood it keeps the latest few lines, and says how many it left out."""

    def __init__(self, context: Context, transitions: Transitions) -> None:
        self._context = context
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._left_out = 0
        self._sending: asyncio.Task[None] | None = None
        self._has_news_of_backlog = False
        self._is_closed = False
        context.signals.operator_needed.connect(self._tell)
        context.signals.operator_needed_for.connect(self._tell_for)
        transitions.changed.connect(self._task_changed)

    def backlog_at_rest(self) -> None:
        """Say once that no task can move, if any has been worked or merged since that was last said."""
        if self._has_news_of_backlog:
            self._has_news_of_backlog = False
            self._tell(summary.news_of_backlog(self._context.store.count_open_tasks()))

    def close(self) -> None:
        """Give what is being sent a little longer, since the end of the backlog is often the engine's end too."""
        self._is_closed = True
        if self._sending is not None:
            asyncio.get_running_loop().call_later(_CLOSING_GRACE, self._sending.cancel)

    def _task_changed(self, task: Task, before: TaskState | None) -> None:
        if task.state is before:
            return
        has_moved_on = (
            before in (TaskState.WORKING, TaskState.MERGING) and task.state is not TaskState.DROPPED
        )
        self._has_news_of_backlog |= has_moved_on and not task.was_sent
        if words := summary.news_of_task(task):
            self._tell(f"task {_name(task)} {words}")

    def _tell_for(self, itinerary: str, words: str) -> None:
        task = self._context.store.task_of(itinerary)
        self._tell(f"task {_name(task)}: {words}" if task else words)

    def _tell(self, words: str) -> None:
        context = self._context
        if context.factory.notify and not self._is_closed:
            self._left_out += len(self._lines) == _KEPT_LINES
            self._lines.append(one_line(context.secrets.blank(f"Tower {context.factory.name}: {words}"), 300))
            if self._sending is None or self._sending.done():
                self._sending = context.spawn(self._send_all(), finish=True)

    async def _send_all(self) -> None:
        while self._lines and self._context.factory.notify:
            line, left_out, self._left_out = self._lines.popleft(), self._left_out, 0
            try:
                await self._send(f"{line} (and {left_out:,} more; see `tower status`)" if left_out else line)
            except TimeoutError:
                log.warning("`notify` was killed after %g s", TIMEOUT)
            except (OSError, ValueError) as error:
                log.warning("`notify` cannot be run: %s", error)

    async def _send(self, line: str) -> None:
        factory = self._context.factory
        process = await asyncio.create_subprocess_exec(
            *expand(factory.notify, {"factory_dir": str(factory.folder), "name": factory.name}),
            line,
            cwd=factory.folder,
            env=self._context.environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            process_group=0,
        )
        try:
            if code := await asyncio.wait_for(process.wait(), TIMEOUT):
                log.warning("`notify` exited with code %d", code)
        finally:
            if process.returncode is None:
                # The whole group, or each script that hangs would leave its children behind.
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()


def _name(task: Task) -> str:
    """A key or title that a private run may have written is left out."""
    return task.id if task.is_private and task.added_in else describe(task)
