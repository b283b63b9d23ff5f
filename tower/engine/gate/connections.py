"""A connection out of a sandbox, which carries data out only for as long as the gate allows it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.engine.gate.gate import Gate
from tower.engine.gate.grants import Grants
from tower.rules.calls import Call, Verdict
from tower.rules.gate import Held, blocked, judge
from tower.rules.policy import deny
from tower.rules.records import Run
from tower.rules.taint import Taint
from tower.rules.uses import host_of, tool_use

BLOCK = 65536


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()


class Admission(Protocol):
    async def admit(self, call: Call) -> Verdict:
        """Decide whether to allow a connection."""

    async def guard(self, call: Call) -> None:
        """Return when an allowed connection must close."""

    async def cleared(self) -> None:
        """Wait until data may go out."""


class UnattendedConnections:
    """Those of a pipeline's own command. Its label never rises, and what the gate would hold is refused."""

    def __init__(self, context: Context, grants: Grants, agent: str, taint: Taint) -> None:
        self.refused: set[str] = set()
        self._context = context
        self._grants = grants
        self._agent = agent
        self._taint = taint

    async def admit(self, call: Call) -> Verdict:
        policy, grants = self._context.factory.taint, self._grants.all.values()
        if denial := _denial(self._context, self._agent, call):
            return Verdict(False, self._context.secrets.blank(denial.message))
        label, untrusted = self._taint.label, self._taint.untrusted
        held = judge(policy, self._agent, label, [tool_use(call)], grants, untrusted=untrusted)
        if isinstance(held, Held):
            self.refused.add(held.destination or "")
            return Verdict(False, blocked(held, label, "no operator"))
        return Verdict(True)

    async def guard(self, call: Call) -> None:
        await asyncio.Future()

    async def cleared(self) -> None:
        return


class Connection:
    """One of a run's."""

    def __init__(self, context: Context, gate: Gate, run: LiveRun) -> None:
        self._context = context
        self._gate = gate
        self._run = run
        self._cleared = asyncio.Event()
        self._cleared.set()
        self._judged_at: Taint | None = None

    async def admit(self, call: Call) -> Verdict:
        """Decide whether to allow the connection, without asking again about a `web` call that was just allowed."""
        self._judged_at = self._run.passes.pop(host_of(call.destination or ""), None)
        return await self._judge(call)

    async def guard(self, call: Call) -> None:
        """Recheck the connection whenever the run's label rises or the factory changes. Returns when it must close."""

        def rose(run: Run) -> None:
            if run.id == self._run.id:
                self._cleared.clear()
                news.set()

        news = asyncio.Event()
        disconnect = self._context.signals.label_rose.connect(rose)
        ignore_changes = self._context.signals.factory_changed.connect(news.set)
        try:
            while (await self._judge(call)).allowed:
                news.clear()
                self._cleared.set()
                await news.wait()
        finally:
            disconnect()
            ignore_changes()

    async def cleared(self) -> None:
        if self._judged_at is not None and self._run.record.taint.exceeds(self._judged_at):
            self._cleared.clear()
        await self._cleared.wait()

    async def _judge(self, call: Call) -> Verdict:
        if (denial := _denial(self._context, self._run.agent.name, call)) and denial.is_certain:
            self._judged_at = None
        while self._judged_at is None or self._run.record.taint.exceeds(self._judged_at):
            label = self._run.record.taint.label
            if not (verdict := await self._gate.judge(self._run, call)).allowed:
                return verdict
            # The mark that the connection itself brings is no reason to judge it again.
            self._judged_at = replace(self._run.record.taint, label=label)
        return Verdict(True)


def _denial(context: Context, agent: str, call: Call) -> deny.Denial | None:
    return deny.of_uses(deny.rules_for(context.factory.taint.deny, agent), [tool_use(call)])


async def copy(source: Stream, sink: Stream, before: Callable[[], Awaitable[None]] | None = None) -> None:
    with suppress(OSError):
        while data := await source.reader.read(BLOCK):
            if before is not None:
                await before()
            await sink.send(data)
        sink.writer.write_eof()


async def splice(inside: Stream, outside: Stream) -> None:
    try:
        await asyncio.gather(copy(inside, outside), copy(outside, inside))
    finally:
        outside.writer.close()


async def first_of(*works: Coroutine[Any, Any, Any]) -> Any:
    """Return the result of whichever finishes first, and cancel the others."""
    tasks = list(map(asyncio.ensure_future, works))
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
