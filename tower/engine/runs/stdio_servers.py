"""The process of an MCP server that speaks over its standard streams. It is frozen and ended with its run."""

import asyncio
import os
from pathlib import Path

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.engine.core.transcripts import Follower, last_words, put_away
from tower.factory.model import McpServer
from tower.node.child_env import child_environment
from tower.process.interface import Exit, Launch
from tower.runners.placeholders import expand


class StdioServer:
    def __init__(self, context: Context, run: LiveRun, server: McpServer) -> None:
        self.lines: asyncio.Queue[bytes | None] = asyncio.Queue()
        """What it prints, and then `None`."""
        self.fate = ""
        self._context = context
        self._run = run
        self._folder = Path(context.home.live, f"{run.id}.{os.urandom(3).hex()}")
        self._folder.mkdir(mode=0o700)
        os.mkfifo(self._folder / "input", 0o600)
        # Open for reading too, so that neither end waits for the other.
        self._input = os.open(self._folder / "input", os.O_RDWR | os.O_NONBLOCK)
        argv = expand(server.command, {"factory_dir": str(context.factory.folder), "name": run.agent.name})
        environment = child_environment(context.home, context.environment, server.env_from, server.env)
        launch = Launch(self._folder, argv, environment, Path(run.record.work_dir), self._folder / "input")
        self._tree = context.processes.start(launch)
        run.helpers.add(self._tree)
        follower = Follower(context, self._folder, self._read)
        self._tree.on_exit(lambda exit: follower.finish(lambda: self._exited(exit)))

    async def write(self, data: bytes) -> None:
        loop, rest = asyncio.get_running_loop(), memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._input, rest) :]
            except BlockingIOError:
                room = asyncio.Event()
                loop.add_writer(self._input, room.set)
                try:
                    await room.wait()
                finally:
                    loop.remove_writer(self._input)

    def close(self) -> None:
        os.close(self._input)
        self._tree.end()

    def _read(self, source: str, lines: bytes, _replayed: bool) -> None:
        for line in lines.split(b"\n") if source == "stdout" else ():
            self.lines.put_nowait(line)

    def _exited(self, exit: Exit) -> None:
        said = last_words(self._context, self._folder, sources=("stderr",))
        self.fate = exit.error or f"it exited with code {exit.code}{f': {said}' if said else ''}"
        self._run.helpers.discard(self._tree)
        self.lines.put_nowait(None)
        self._context.spawn(put_away(self._context, self._folder, keep=False), finish=True)
