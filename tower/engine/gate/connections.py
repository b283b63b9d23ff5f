"""A connection out of a sandbox, which carries data out only for as long as the gate allows it."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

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

Decide = Callable[[Verdict | None], None]
"""Tells the node what becomes of a connection. See `Network.decide`."""


class Admission(Protocol):
    async def govern(self, call: Call, decide: Decide) -> None:
        """Judge a connection, and again whenever the verdict may change. It is cancelled when that closes."""


class UnattendedConnections:
    """Judges the connections of a pipeline's command or a service. What the gate would hold is refused."""

    def __init__(self, context: Context, grants: Grants, agent: str, taint: Taint) -> None:
        self.refused: set[str] = set()
        self._context = context
        self._grants = grants
        self._agent = agent
        self._taint = taint

    async def govern(self, call: Call, decide: Decide) -> None:
        decide(self._judge(call))

    def _judge(self, call: Call) -> Verdict:
        policy, grants = self._context.factory.taint, self._grants.all.values()
        if denial := _denial(self._context, self._agent, call):
            return Verdict(False, self._context.secrets.blank(denial.message))
        label, untrusted = self._taint.label, self._taint.untrusted
        held = judge(policy, self._agent, label, [tool_use(call)], grants, untrusted=untrusted)
        if isinstance(held, Held):
            self.refused.add(held.destination or "")
            return Verdict(False, blocked(held, label, "no operator"))
        return Verdict(True)


class Connection:
    """Judges one connection of a run, for as long as it is open."""

    def __init__(self, context: Context, gate: Gate, run: LiveRun) -> None:
        self._context = context
        self._gate = gate
        self._run = run
        self._judged_at: Taint | None = None

    async def govern(self, call: Call, decide: Decide) -> None:
        """Judge it again whenever the factory changes or the run's label rises, which holds its data at once."""

        def rose(run: Run) -> None:
            if run.id == self._run.id:
                decide(None)
                news.set()

        # A `web` call that was just allowed is not asked about again.
        self._judged_at = self._run.passes.pop(host_of(call.destination or ""), None)
        news = asyncio.Event()
        disconnect = self._context.signals.label_rose.connect(rose)
        ignore_changes = self._context.signals.factory_changed.connect(news.set)
        try:
            while (verdict := await self._judge(call)).allowed:
                news.clear()
                decide(verdict)
                await news.wait()
            decide(verdict)
        finally:
            disconnect()
            ignore_changes()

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
