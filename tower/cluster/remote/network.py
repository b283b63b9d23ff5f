"""The engine's end of the network of a node on another host."""

from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing, suppress
from typing import Any

from tower.cluster.channel import Channel, NodeRestarted
from tower.cluster.network import forwarding
from tower.cluster.remote.forwarding import repeated
from tower.node.launches.interface import SandboxTerms
from tower.node.network.interface import ApiRequest, Attempt, Closed, Opened, ReplyPart
from tower.rules.calls import Verdict


class RemoteNetwork:
    """Implements `Network`. A node's connections end with its process, so nothing is resumed after a restart."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._api_port: int | None = None
        channel.on_fresh(self._forget_port)

    async def api_url(self, at_home: str) -> str:
        if self._api_port is None:
            self._api_port = await repeated(self._channel, "network.api_port")
        return f"http://127.0.0.1:{self._api_port}"

    def api_requests(self) -> AsyncGenerator[Opened | ApiRequest | Closed, None]:
        return self._follow("network.api.requests")

    async def reply(self, key: str, part: ReplyPart | Verdict, hook_of: str | None = None) -> bool:
        with suppress(NodeRestarted):
            return bool(await self._channel.call("network.api.reply", key, part, hook_of))
        return False

    def exits(self, name: str, terms: SandboxTerms) -> AsyncGenerator[Opened | Attempt | Closed, None]:
        return self._follow("network.own.exits", name, terms)

    async def open_ports(self, name: str, ports: Collection[int]) -> None:
        with suppress(NodeRestarted):
            await self._channel.call("network.own.open_ports", name, ports)

    async def decide(self, name: str, key: str, verdict: Verdict | None) -> None:
        with suppress(NodeRestarted):
            await self._channel.call("network.own.decide", name, key, verdict)

    async def free_port(self, preferred: int) -> int:
        return int(await repeated(self._channel, "network.own.free_port", preferred))

    async def accepts(self, port: int) -> bool:
        return bool(await repeated(self._channel, "network.own.accepts", port))

    def forward(self, port: int) -> AsyncGenerator[bool, None]:
        return forwarding.forward(self._channel, port)

    def _forget_port(self) -> None:
        self._api_port = None

    async def _follow(self, method: str, *arguments: object) -> AsyncGenerator[Any, None]:
        while True:
            with suppress(NodeRestarted):
                async with aclosing(self._channel.stream(method, *arguments)) as stream:
                    async for news in stream:
                        yield news
                return
