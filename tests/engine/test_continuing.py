"""A flight that goes on with an ended run's work. A script has no conversation, so it is briefed again."""

from pathlib import Path

from tests.support.files import put
from tests.support.waiting import until
from tower.engine.upkeep import KEPT_FOR
from tower.rules.records import Resumption

FACTORY = "[defaults]\nmax_runs = 1\nmax_hops = 1\n[agents.coder]\nentry = true\n"


def follow_up(shop, run, text):
    engine = shop.engine
    return shop.inside(
        lambda: engine.retries.continue_run(engine.context.store.runs[run], text, Resumption.FOLLOW_UP)
    )


def test_a_follow_up_uses_up_no_limit_keeps_the_label_and_hears_everything_in_order(tower):
    shop = tower(FACTORY, files={".env": "KEY=1"})
    coder = shop.fly("coder", "Fix the cart.")
    first = coder.row
    coder.read(".env")
    assert "is running" in follow_up(shop, first["id"], "Too soon.").message
    for text in ("Round it.", "Test it."):
        coder.exit()
        follow_up(shop, first["id"], text)
        coder = shop.puppet("coder")

    said = [line for line in coder.stdin.splitlines() if line.endswith((" cart.", " it.", " soon."))]
    assert said[-3:] == ["Fix the cart.", "Round it.", "Test it."]
    assert (coder.row["attempt"], coder.row["taint"], coder.row["resumes"]) == (1, "private", None)
    coder.exit()
    assert shop.ended(first["itinerary"])["state"] == "succeeded"
    assert shop.events("run.afresh", "run.resumed") == []


def test_a_kept_conversation_is_pruned_with_its_runs(tower):
    shop = tower(FACTORY)
    row = shop.fly("coder").exit()
    shop.ended(row["itinerary"])
    kept = put(Path(shop.home.conversations, row["id"], "chat.json"), "{}")
    shop.pass_time(KEPT_FOR + 1)
    until(lambda: not kept.parent.exists(), "the conversation to be pruned")
    assert shop.runs() == []
