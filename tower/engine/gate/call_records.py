"""Describes calls for the gate's events, and counts denials. What it stores is short and holds no secret."""

import json
from typing import TypedDict

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.protocol import gate_events
from tower.rules.calls import SEND, UNKNOWN, Call
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.gate import Use
from tower.rules.records import with_denial
from tower.store.store import Store
from tower.text import one_line

_EXCERPT = 500


class CallFacts(TypedDict):
    """The fields of `gate_events.GateEvent`."""

    run: str
    agent: str
    tool: str
    destination: str | None
    call: str


class CallRecords:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.store

    def deny(self, run: LiveRun, event: gate_events.GateDenied, tool: str, destination: str | None) -> None:
        self._context.attempt(lambda: self._store.events.add(event))
        self._context.friction(FrictionSignal.GATE_DENIED, run.record)
        self.flag(run, kind_of(tool, destination), event.call)

    def flag(self, run: LiveRun, kind: str, excerpt: str | None = None) -> None:
        """Record a denied call. `kind` is its tool and target, which many calls may share."""
        kind = self._context.secrets.blank(kind)
        self._context.attempt(lambda: count_denial(self._store, run.id, kind, excerpt))

    def about(self, run: LiveRun, call: Call, tool: str, destination: str | None) -> CallFacts:
        where = destination and self._context.secrets.blank(destination)[:500]
        return CallFacts(
            run=run.id, agent=run.agent.name, tool=tool[:200], destination=where, call=self._excerpt(call)
        )

    def held_use(self, use: Use) -> gate_events.HeldUse:
        def kept(name: str) -> str:
            """A name that cannot be recorded as it is cannot be written in a rule."""
            return name if len(name) <= _EXCERPT and self._context.secrets.blank(name) == name else UNKNOWN

        return gate_events.HeldUse(
            tool=kept(use.tool),
            program=use.program and kept(use.program),
            destination=use.destination and kept(use.destination),
            why=kept(use.why),
            is_classed=use.is_classed,
        )

    def _excerpt(self, call: Call) -> str:
        """The start of what a call asks for. It is blanked before it is cut, so that no secret is cut in two."""
        if call.tool == SEND:
            return ""  # A body may be megabytes, and is kept with its flight.
        blank, given = self._context.secrets.blank, call.input
        if call.command or (call.destination and len(given) == 1):
            return one_line(blank(call.command or call.destination or ""), _EXCERPT)
        return one_line(blank(json.dumps(given, ensure_ascii=False)), _EXCERPT)


def kind_of(tool: str, destination: str | None) -> str:
    return f"{tool} to {destination}" if destination else tool


def count_denial(store: Store, key: str, kind: str, excerpt: str | None) -> None:
    """Add a call to a run's denials, in the open transaction or else in a quick one."""
    run, kind = store.runs[key], one_line(kind, 200)
    with store.transaction(durable=False):
        store.denials.add(run, one_line(f"{kind}: {excerpt}", 300) if excerpt else kind)
        store.runs.put(with_denial(run, kind))
