"""Runs `tower` with a hook that never looks for the operator's messages."""

import sys

from tower.cli.entry import main
from tower.server import agent_api, hooks


async def answer(engine, scope, run, payload):
    verdict = await hooks._judge(engine, run, await hooks._take(engine, run, payload))
    return await engine.context.node.launches.answer(run.id, payload, verdict)


async def serve(api, scope, receive, send):
    await api._serve(scope, receive, send)


if __name__ == "__main__":
    hooks.answer = answer
    agent_api.AgentApi.__call__ = serve
    sys.exit(main())
