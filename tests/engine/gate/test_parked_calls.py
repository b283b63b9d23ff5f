"""The answer `once` to a parked call covers that call only as the operator saw it. No command here is run."""

import pytest

from tests.support.parking import UPLOAD, hold, park

pytestmark = pytest.mark.slow

FACTORY = """
[tower]
unanswered = "park"
[taint]
private = ["secret"]
[agents.coder]
entry = true
"""


def allowed_while_parked(shop, command):
    coder = shop.fly("coder")
    hold(coder, command)
    park(shop, coder)
    shop.answer("once")
    return shop.puppet("coder")


def test_an_allowed_call_does_not_pass_a_deny_rule_that_was_added_since(tower):
    shop = tower(FACTORY)
    again = allowed_while_parked(shop, UPLOAD)
    shop.rewrite(FACTORY + '[[taint.deny]]\ntool = "shell"\nprograms = ["curl"]')
    shop.ask("reload")
    assert not again.gate("shell", command=UPLOAD)["allowed"]
    assert [each["by"] for each in shop.events("gate.denied")] == ["rule"]


def test_an_allowed_call_is_held_again_at_a_higher_label(tower):
    shop = tower(FACTORY, files={"secret": "hush"})
    again = allowed_while_parked(shop, UPLOAD)
    again.read("secret")
    hold(again, UPLOAD)
    assert shop.prompt()["taint"] == "private"


def test_an_allowed_call_is_held_again_if_it_would_destroy_more(tower):
    shop = tower(FACTORY, files={"README.md": "A shop."}).commit_all()
    shop.put("drafts/first", "mine")
    again = allowed_while_parked(shop, "rm -r drafts/*")
    shop.put("drafts/second", "also mine")
    hold(again, "rm -r drafts/*")
    assert "second" in str(shop.prompt()["losses"])
