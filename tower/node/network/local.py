"""The network of the engine's own machine, whose processes reach the agent API and the services directly."""

import asyncio
import socket
from collections.abc import AsyncGenerator
from contextlib import suppress

from tower.node.network.exits import SandboxExits
from tower.node.network.interface import Opened, ReplyPart
from tower.rules.calls import Verdict


class LocalNetwork:
    """Implements `Network`."""

    def __init__(self, exits: SandboxExits) -> None:
        self.sandbox_exits = exits
        self.exits, self.open_ports, self.decide = exits.serve, exits.open_ports, exits.decide

    async def api_url(self, at_home: str) -> str:
        return at_home

    async def api_requests(self) -> AsyncGenerator[Opened, None]:
        yield Opened()

    async def reply(self, key: str, part: ReplyPart | Verdict, hook_of: str | None = None) -> bool:
        return False

    async def free_port(self, preferred: int) -> int:
        with suppress(OSError):
            return free_port(preferred)
        return free_port()

    async def accepts(self, port: int) -> bool:
        with suppress(OSError), socket.socket() as probe:
            probe.setblocking(False)
            async with asyncio.timeout(1.0):
                await asyncio.get_running_loop().sock_connect(probe, ("127.0.0.1", port))
            return True
        return False

    async def forward(self, port: int) -> AsyncGenerator[bool, None]:
        yield True


def free_port(wanted: int = 0) -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", wanted))
        return int(probe.getsockname()[1])
