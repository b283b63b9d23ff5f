"""An id may be shortened to a unique prefix."""

from tower.cli import reach
from tower.protocol import requests


def test_requests_take_a_unique_prefix_and_an_ambiguous_one_lists_the_candidates(tower):
    shop = tower('[agents.a]\nentry = true\n[templates.db]\ncommand = ["sleep", "600"]')
    first = shop.fly("a")
    first.say("Hello")
    shop.ask("refuel", itinerary="itn", usd=1.0)
    shop.ask("services.register", template="db", name="main")
    assert shop.ask("services.retire", id="svc")["state"] == "retired"
    assert shop.refusal("cancel", id="").code == "not_found"
    first.exit(1)
    assert shop.ask("retry", run="run-")["itinerary"] == first.row["itinerary"]
    second = shop.puppet("a")
    message = shop.refusal("run", id="run-").message
    assert (first.id in message, second.id in message) == (True, True)
    shop.ask("cancel", id="run-")  # Only one can be cancelled.
    assert second.ended()["state"] == "aborted"
    shop.stop()
    assert reach.query(shop.home, requests.GetRun(id=first.id[:-1]))["run"]["id"] == first.id
    assert "Hello" in shop.cli("logs", first.id[:-1]).stdout
