"""A failure in a listener or a background step stays where it happened."""

import pytest

from tower.protocol import events
from tower.rules.records import Notes
from tower.rules.taint import Taint

FACTORY = "[agents.a]\nentry = true"


def fail(*_):
    raise OSError("a listener failed")


@pytest.mark.parametrize("source", ["signal", "table", "journal", "after_commit"])
def test_a_failing_listener_reaches_no_other_and_repeats_no_committed_step(tower, caplog, source):
    shop, heard = tower(FACTORY), []
    context, store = shop.engine.context, shop.engine.context.store
    add = {
        "signal": context.signals.operator_needed.connect,
        "table": store.notes.listeners.append,
        "journal": store.events.listeners.append,
        "after_commit": store.after_commit,
    }[source]

    def step():
        with store.transaction():
            add(fail)
            add(lambda *_: heard.append(source))
            store.notes.put(Notes("a", "", Taint()))
            store.events.add(events.RunSilent(run="run-0"))
        context.signals.operator_needed("")

    assert shop.inside(lambda: context.attempt(step)), "insist would repeat it"
    assert (heard, context.trouble, len(shop.events("run.silent"))) == ([source], None, 1)
    assert "a listener failed" in caplog.text
    shop.stop()
    caplog.clear()


def test_a_failing_undo_leaves_no_transaction_open(tower, caplog):
    shop = tower(FACTORY)
    store = shop.engine.context.store

    def abandon():
        with store.transaction():
            store.events.add(events.RunSilent(run="lost"))
            store._database.on_rollback(fail)
            raise KeyError

    with pytest.raises(KeyError):
        shop.inside(abandon)
    shop.inside(lambda: store.events.add(events.RunSilent(run="kept")))
    assert [event["run"] for event in shop.events("run.silent")] == ["kept"]
    caplog.clear()


def test_a_bug_in_a_background_step_is_shown_and_does_not_reach_its_caller(tower, caplog):
    shop = tower(FACTORY)
    shop.inside(lambda: shop.engine.context.insist(lambda: 1 / 0))
    assert "1 internal error" in shop.ask("status")["notices"][0]
    caplog.clear()
