"""The process of an MCP server that speaks over its standard streams. It is frozen and ended with its run."""

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.factory.servers import McpServer
from tower.node.launches.interface import CommandSpec, ServerSpec, Variables
from tower.node.shortage import patiently


class StdioServer:
    def __init__(self, context: Context, run: LiveRun, server: McpServer) -> None:
        self.fate = ""
        """Why it has gone, once it has."""
        self._context = context
        self._launches = context.nodes.of(run.record).launches
        self._name = f"{run.id}.{os.urandom(3).hex()}"
        self._spec = CommandSpec(
            self._name,
            (),
            Variables(server.env_from),
            run.record.work_dir,
            parent=run.id,
            takes_input=True,
            server=ServerSpec(server, context.factory.folder, run.agent.name),
        )

    async def start(self) -> None:
        await patiently(lambda: self._launches.launch(self._spec))

    async def lines(self) -> AsyncGenerator[bytes, None]:
        """Yield the lines of its standard output, until it exits."""
        async with aclosing(self._launches.output(self._name, {})) as stream:
            async for output in stream:
                for source, lines in output.lines:
                    for line in filter(None, lines.split(b"\n")) if source == "stdout" else ():
                        yield line
                if exit := output.exit:
                    said = await self._launches.last_lines(self._name, ("stderr",))
                    ended = f"exited with code {exit.code}{f': {said}' if said else ''}"
                    self.fate = f"could not start: {exit.error}" if exit.error else ended

    async def write(self, data: bytes) -> None:
        await self._launches.write(self._name, data)

    def close(self) -> None:
        self._context.at_once(self._launches.discard(self._name), finish=True)
