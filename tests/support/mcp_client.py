from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


@asynccontextmanager
async def connected(holder, server="", mode="auto"):
    """The SDK's own client, with a run's token."""
    headers = {"Authorization": f"Bearer {holder.token}"}
    async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http:
        transport = streamable_http_client(f"{holder.url}/{server}".rstrip("/"), http_client=http)
        async with Client(transport, mode=mode, cache=None) as client:
            yield client
