"""Notes and the logbook, as runs and the operator use them."""

import json
import re

import pytest

FACTORY = """
[agents]
a = { entry = true }
b = { entry = true, clearance = "internal" }
wary = { entry = true, taint = "private", clearance = "internal" }
spy = { entry = true, taint = "private" }
"""


@pytest.fixture
def shop(tower):
    return tower(FACTORY)


def test_later_runs_are_briefed_with_their_own_notes_and_the_logbook(shop):
    first = shop.fly("a")
    first.call("memory_write", text="one")
    assert first.call("memory_write", text="## two", append=True) == {"text": "## two"}
    first.call("memory_write", text="use pnpm", shared=True)
    same, other = shop.fly("a"), shop.fly("b")
    other.call("memory_write", text="agreed", shared=True)

    assert ("> one\n> ## two\n" in same.stdin, "> one" in other.stdin) == (True, False)
    assert all("UTC, a: use pnpm" in run.stdin for run in (same, other))
    entries = re.findall(r"UTC, (.*)", same.call("memory_read", shared=True)["text"])
    assert entries == ["a: use pnpm", "b: agreed"]
    written = [(event["append"], event["shared"]) for event in shop.events("notes.written")]
    assert written == [(False, False), (True, False), (True, True), (True, True)]


def test_a_private_logbook_is_briefed_only_to_a_run_that_is_private_already(shop):
    shop.fly("spy").call("memory_write", text="hunter2", shared=True)
    low, uncleared = shop.fly("a"), shop.fly("b")
    assert ("hunter2" in low.stdin, "There are notes" in low.stdin) == (False, True)
    assert (low.call("memory_write", text="hello", shared=True), low.label) == ({"text": "hello"}, "public")
    assert ("hunter2" in low.call("memory_read", shared=True)["text"], low.label) == (True, "private")
    assert (uncleared.call("memory_read", shared=True)["refused"], uncleared.label) == ("blocked", "public")
    assert "hunter2" in shop.fly("spy").stdin


def test_a_logbook_above_an_agents_clearance_is_not_in_its_briefing_at_any_label(shop):
    shop.fly("spy").call("memory_write", text="hunter2", shared=True)
    assert "logbook" not in shop.fly("wary").stdin


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["running", "stopped"])
def test_the_operator_shows_edits_and_clears_them(shop, engine):
    spy = shop.fly("spy")
    spy.call("memory_write", text="keep hunter2")
    spy.exit()
    if engine == "stopped":
        shop.stop()
    shop.env["VISUAL"] = "sed -i s/hunter2/this/"
    assert "as private" in shop.cli("notes", "edit", "spy").stderr
    assert "is empty" in shop.cli("notes", "edit", "spy", "--from", "-", code=2).stderr
    assert shop.cli("notes", "show", "spy").stdout == "keep this\n"
    shop.cli("notes", "edit", "--shared", "--append", "--from", "-", input="\ufeffone\r\ntwo\r\n")
    assert "did you mean" in shop.cli("notes", "clear", "spi", code=3).stderr
    shop.cli("notes", "clear", "spy")
    (logbook,) = json.loads(shop.cli("notes", "--json").stdout)
    assert (logbook["agent"], logbook["text"].partition("UTC, ")[2]) == (None, "operator: one\n  two\n")
