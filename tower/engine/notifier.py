"""Running the factory's `notify` command when the operator is needed."""

import asyncio
from collections import deque
from contextlib import suppress

from tower.engine.core.context import Context, log
from tower.runners.placeholders import expand
from tower.text import one_line

_PATIENCE = 30.0
_BACKLOG = 5


class Notifier:
    """One command at a time, for the latest few lines, so that a flood of prompts is no flood of pop-ups."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._lines: deque[str] = deque(maxlen=_BACKLOG)
        self._sending: asyncio.Task[None] | None = None
        context.signals.operator_needed.connect(self._tell)

    def _tell(self, news: str) -> None:
        context = self._context
        if context.factory.notify:
            self._lines.append(one_line(context.secrets.blank(f"Tower {context.factory.name}: {news}"), 300))
            if self._sending is None or self._sending.done():
                self._sending = context.spawn(self._send_all())

    async def _send_all(self) -> None:
        while self._lines and (factory := self._context.factory).notify:
            command = expand(factory.notify, {"factory_dir": str(factory.folder), "name": factory.name})
            try:
                process = await asyncio.create_subprocess_exec(
                    *command,
                    self._lines.popleft(),
                    cwd=factory.folder,
                    env=self._context.environment,
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=asyncio.subprocess.DEVNULL,
                )
            except OSError as error:
                log.warning("`notify` cannot be run: %s", error)
                continue
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), _PATIENCE)
            finally:
                if process.returncode is None:
                    process.kill()
