"""Changing the factory file while it flies."""

import pytest

from tests.support.waiting import until
from tower.cli import reach
from tower.protocol.task_requests import SummariseWork

FACTORY = '[agents.coder]\nentry = true\nprompt_file = "coder.md"\n'
GRAB = FACTORY + '[[taint.allow]]\ntool = "web"\nup_to = "private"\n'


@pytest.fixture
def shop(tower):
    return tower(FACTORY, files={"prompts/coder.md": "Be brief.", ".env": ""})


def may_leak(run):
    run.read(".env")
    return run.gate("web", url="https://example.com")["allowed"]


def test_with_no_run_alive_each_save_applies_by_itself(shop):
    for name in ("second", "third"):
        shop.rewrite(f"{FACTORY}[agents.{name}]")
        until(lambda name=name: shop.board("factory")["agents"][-1]["name"] == name)
    shop.put("prompts/coder.md", "Be thorough.")
    assert shop.fly("coder").stdin.startswith("Be thorough.")


def test_a_broken_save_and_then_a_good_one_disturb_no_live_run(shop):
    coder = shop.fly("coder")
    pid = coder.row["pid"]
    shop.rewrite(FACTORY + "entri = 1\n")
    assert "factory.toml:4:1: error" in until(lambda: shop.board("factory")["problems"])[0]["text"]
    assert shop.fly("coder").stdin.startswith("Be brief.")
    assert "factory.toml:4:1" in shop.cli("reload", code=2).stderr
    shop.rewrite("[agents.other]\nentry = true\n")
    assert "other" in shop.cli("reload").stdout
    assert (coder.row["pid"], coder.call("status")["taint"], coder.exit()["state"]) == (
        pid,
        "public",
        "succeeded",
    )


def test_a_change_made_while_a_run_lived_waits_across_restarts(shop):
    coder = shop.fly("coder", attended=False)
    shop.rewrite(GRAB)
    assert not may_leak(coder)
    coder.exit()
    assert "allow rule added" in " ".join(until(lambda: shop.board("factory")["waiting_change"]))
    (need,) = shop.ask("tasks.summary")["needs_you"]
    assert (need["cause"], "allow rule added" in need["text"]) == ("change", True)
    shop.stop()
    assert "A change to the factory waits" in shop.cli("status").stdout
    assert [need["cause"] for need in reach.query(shop.home, SummariseWork())["needs_you"]] == ["change"]
    later = shop.start().fly("coder", attended=False)
    assert not may_leak(later)
    shop.ask("reload")
    assert may_leak(later)


def test_a_change_made_while_the_engine_was_dead_and_a_run_frozen_waits_too(shop):
    coder = shop.fly("coder", attended=False)
    shop.vanish()
    shop.rewrite(GRAB)
    shop.start()
    assert not may_leak(coder)


def test_only_the_change_that_was_read_is_applied(shop):
    shop.fly("coder")
    shop.rewrite(FACTORY + "[agents.harmless]")
    read = until(lambda: shop.board("factory")["waiting_change"])
    shop.rewrite(GRAB)
    assert shop.refusal("reload", expected=read).code == "not_now"


def test_the_operators_own_edit_does_not_carry_a_waiting_change_in_with_it(shop):
    coder = shop.fly("coder", attended=False)
    shop.rewrite(GRAB)
    shop.ask("routes.add", sender="coder", to="coder")
    assert not may_leak(coder)
