"""`tower gate suggest`: reads past holds from the audit trail, and prints the rules that would free them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tower import text
from tower.amounts import count
from tower.cli import output, reach
from tower.factory.edits import allow_entry, as_block
from tower.factory.loader import load
from tower.factory.model import Factory, Label
from tower.protocol import requests
from tower.protocol.errors import BadUsage
from tower.protocol.home import Home
from tower.rules.calls import SEND
from tower.rules.gate import Use
from tower.rules.policy.suggestions import Hold, Suggestion, still_held, suggest

_MOST = 5
_PAGE = 1000


def show(home: Home, since: float | None, *, as_json: bool) -> None:
    factory = load(Path(home.factory)).factory
    if factory is None:
        raise BadUsage(f"the factory does not load; `{reach.command_line(home, 'check')}` says why")
    holds = list(_holds(factory, list(_events(home, since))))
    held = still_held(factory.taint, holds)
    found = suggest(factory.taint, held, _MOST)
    if as_json:
        output.data({"holds": len(holds), "still_held": held.total(), "suggestions": [*map(_row, found)]})
        return
    if not holds:
        output.tell("The gate has held no call, so there is nothing to suggest.")
        return
    # All but the rules is a comment, so that any part of the output can be pasted.
    _comment(f"Of {count(len(holds), 'held call')}, this factory would still ask about {held.total():,}.")
    if held and not found:
        _comment("No narrow rule covers those: they do damage, hide their program or host, or may be denied.")
    for each in found:
        output.say("")
        _comment(
            f"Frees {each.frees:,}" + (f", such as: {text.one_line(each.example, 100)}" * bool(each.example))
        )
        _comment(f"Risk: {each.risk}")
        output.say(_toml(each).rstrip())


def _comment(words: str) -> None:
    output.say(f"# {text.one_line(words, 2000)}", "dim")


def _toml(suggestion: Suggestion) -> str:
    return "\n".join(as_block(("taint", "allow"), allow_entry(rule)) for rule in suggestion.rules)


def _row(suggestion: Suggestion) -> dict[str, object]:
    return {
        "frees": suggestion.frees,
        "example": suggestion.example,
        "risk": suggestion.risk,
        "rules": [*map(allow_entry, suggestion.rules)],
        "toml": _toml(suggestion),
    }


def _events(home: Home, since: float | None) -> Iterator[dict[str, Any]]:
    last, kinds = 0, ["gate.held", "gate.denied"]
    while page := reach.query(home, requests.ReadEvents(after=last, since=since, kinds=kinds, limit=_PAGE)):
        yield from page
        last = page[-1]["id"]


def _holds(factory: Factory, events: list[dict[str, Any]]) -> Iterator[Hold]:
    """With no operator to ask, a hold is recorded only as a denial."""

    def likeness(event: dict[str, Any]) -> tuple[object, ...]:
        return event["run"], event["tool"], event["destination"], event["call"]

    refused = {likeness(event) for event in events if event.get("by") == "operator"}
    for event in events:
        if event.get("uses") and event["agent"] in factory.agents:
            uses = tuple(_use(factory, each) for each in event["uses"])
            was_refused, untrusted = likeness(event) in refused, event.get("untrusted", False)
            yield Hold(event["agent"], Label(event["taint"]), uses, event["call"], was_refused, untrusted)


def _use(factory: Factory, recorded: dict[str, Any]) -> Use:
    use = Use(
        recorded["tool"],
        recorded["destination"],
        recorded["program"],
        why=recorded["why"],
        is_classed=recorded["is_classed"],
    )
    receiver = factory.agents.get(use.destination or "") if use.tool == SEND else None
    return Use.flight_to(receiver) if receiver else use
