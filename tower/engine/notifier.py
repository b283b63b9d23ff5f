"""Runs the factory's `notify` command when the operator is needed."""

import asyncio
import os
import signal
from collections import deque
from contextlib import suppress

from tower.engine.core.context import Context, log
from tower.runners.placeholders import expand
from tower.text import one_line

TIMEOUT = 30.0
_BACKLOG = 5


class Notifier:
    """Runs one command at a time. In a flood it keeps the latest few lines, and says how many it left out."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._lines: deque[str] = deque(maxlen=_BACKLOG)
        self._left_out = 0
        self._sending: asyncio.Task[None] | None = None
        context.signals.operator_needed.connect(self._tell)

    def _tell(self, news: str) -> None:
        context = self._context
        if context.factory.notify:
            self._left_out += len(self._lines) == _BACKLOG
            self._lines.append(one_line(context.secrets.blank(f"Tower {context.factory.name}: {news}"), 300))
            if self._sending is None or self._sending.done():
                self._sending = context.spawn(self._send_all())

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
