"""What is stored of a parked run's held call, and of the answer to it."""

from collections.abc import Callable
from dataclasses import replace

from tower.engine.gate.call_records import count_denial, kind_of
from tower.protocol import gate_events
from tower.rules.gate import Use
from tower.rules.steering.parking import DENY, HeldCall
from tower.store.store import Store


def blanked(call: HeldCall, blank: Callable[[str], str]) -> HeldCall:
    """Blank the secrets in what the gate found. The call's input and excerpt have none left."""

    def of_use(use: Use) -> Use:
        return replace(
            use,
            tool=blank(use.tool),
            destination=use.destination and blank(use.destination),
            program=use.program and blank(use.program),
            text=blank(use.text),
            why=blank(use.why),
            losses=tuple(map(blank, use.losses)),
            whole=tuple(map(of_use, use.whole)),
        )

    return replace(
        call,
        held=replace(call.held, uses=tuple(map(of_use, call.held.uses))),
        taint=replace(
            call.taint, trail=tuple(map(blank, call.taint.trail)), mark=tuple(map(blank, call.taint.mark))
        ),
    )


def record_answer(store: Store, prompt: str, answer: str) -> None:
    """Store an answer for each parked run that waits on a prompt. A denial counts as it does for a live run."""
    with store.transaction():
        for each in store.parked.answer(prompt, answer):
            store.events.add(
                gate_events.GateAnswered(prompt=prompt, run=each.run, agent=each.agent, answer=answer)
            )
            if answer == DENY and each.call is not None:
                _record_denial(store, each.run, each.call)


def _record_denial(store: Store, key: str, call: HeldCall) -> None:
    run, held = store.runs[key], call.held
    count_denial(store, key, kind_of(held.tool, held.destination), call.excerpt)
    store.events.add(
        gate_events.GateDenied(
            run=run.id,
            agent=run.agent,
            tool=held.tool,
            destination=held.destination,
            call=call.excerpt,
            taint=call.taint.label,
            clearance=held.clearance,
            untrusted=call.taint.untrusted,
            by="operator",
        )
    )
