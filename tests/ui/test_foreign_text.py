"""Text from agents is never interpreted as markup or escape sequences, in any pane or dialog."""

import json
import shlex

import pytest

from tests.support.hostile import HOSTILE, is_harmless

pytestmark = pytest.mark.anyio

FACTORY = f"""
    [tower]
    name = {json.dumps(HOSTILE)}
    [agents.spy]
    entry = true
    taint = "private"
    description = {json.dumps(HOSTILE)}
    deploy = ["noisy"]
    [flags]
    slow = {{ description = {json.dumps(HOSTILE)} }}
    [templates.noisy]
    command = ["sh", "-c", {json.dumps(f"echo {shlex.quote(HOSTILE)}; exit 1")}]
"""


async def test_markup_escapes_and_overrides_are_painted_as_text_everywhere(screen, tower):
    shop = tower(FACTORY)
    spy = shop.fly("spy", HOSTILE)
    spy.say(HOSTILE)
    spy.call("report", summary=HOSTILE)
    spy.call("send", to=HOSTILE, body="")
    spy.call("mark", kind="stuck", target=HOSTILE)
    spy.call("start", id=spy.call("register", template="noisy", name="a")["id"])
    spy.edit(HOSTILE.replace("/", ""), "")
    spy.later("help", question=HOSTILE)
    spy.until(held_for="help")
    spy.ask_gate(HOSTILE, **{HOSTILE: HOSTILE})

    async with screen(shop, (200, 55)) as operator:

        async def look(*keys, at):
            await operator.press(*keys)
            await operator.sees(at)
            assert is_harmless(operator.text), keys

        await operator.prompt()
        await look(at="\\x1b]52;c;")
        await look("2", at="spy asks: [/bold]")
        await look("g", at="Your answer")
        await look("escape", "enter", at="An itinerary of spy")
        await look("escape", "down", "enter", at="Report")
        await look("escape", "down", "enter", at="Because")
        await look("escape", "n", at="agent: [/bold]")
        await look("escape", "tab", "x", at="Clear [bold]")
        await look("escape", "m", at="Mark a target")
        await look("escape", "s", at="exited with code 1: [/bold]")
        await look("a", at="spy may use [/bold]")
        await look("w", at="Write this grant")
        await look("escape", "e", at="gate.allowed")
        await look("enter", at="esc Close")
        operator.app.desk.say(HOSTILE)
        await look(at="[@click=app.quit]")
        assert operator.app.is_running
        assert is_harmless(operator.app._alerts.title)
