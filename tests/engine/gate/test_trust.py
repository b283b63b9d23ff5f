"""What the untrusted mark does to a run's calls and to its task. No call here is made: the gate is only asked."""

import json

import pytest

from tests.support.backlog import script
from tests.support.waiting import until

pytestmark = pytest.mark.slow

PAGE = "https://shop.test/page"
ORIGIN = "reader fetched a page from shop.test"
FETCH = f"""call gate '{{"tool": "web", "input": {{"url": "{PAGE}"}}}}'"""
INSTALL = """call gate '{"tool": "shell", "input": {"command": "pip install six"}}'"""
FACTORY = """
    [agents.reader]
    entry = true
    [agents.deployer]
    trusted_only = true
    [[routes]]
    from = "reader"
    to = "deployer"
"""


def test_a_marked_flight_waits_at_the_gate_of_an_agent_that_is_trusted_only(tower):
    shop = tower(FACTORY)
    reader = shop.fly("reader")
    reader.send("deployer")
    assert reader.gate("web", url=PAGE)["allowed"]
    assert (reader.row["taint"], reader.row["untrusted"]) == ("public", True)
    sent = reader.later("send", to="deployer", body="Deploy")
    prompt = shop.prompt()
    assert (prompt["tool"], prompt["untrusted"], prompt["untrusted_trail"]) == ("send", True, [ORIGIN])
    shown = shop.cli("gate").stdout
    assert (ORIGIN in shown, "above the clearance" in shown) == (True, False)
    assert "public, untrusted" in shop.cli("status").stdout
    shop.answer("deny")
    assert "has seen untrusted text" in json.dumps(sent.result(30))


def test_a_grant_to_an_unmarked_run_does_not_cover_a_marked_one(tower):
    shop = tower(FACTORY, files={"cart.py": ""})
    reader = shop.fly("reader")
    reader.read("cart.py")
    for untrusted in (False, True):
        verdict = reader.ask_gate("web", url=PAGE)
        shop.prompt()
        assert ("no untrusted text" in " ".join(shop.cli("gate").stdout.split())) is untrusted
        assert shop.answer("session")["untrusted"] is untrusted
        assert verdict.result(30)["allowed"]
    assert reader.gate("web", url=PAGE)["allowed"]
    grants = shop.ask("grants.list")
    assert [grant["trusted_only"] for grant in grants] == [True, False]
    shop.ask("grants.save", id=grants[0]["id"])
    assert "trusted_only = true" in (shop.folder / "factory.toml").read_text()


def test_a_task_that_fetched_waits_for_review_and_one_that_installed_merges(backlog):
    shop = backlog(
        '[[taint.allow]]\ntool = "shell"\nprograms = ["pip install"]', merge="auto", verify=["true"]
    )
    shop.add("fetched", FETCH, "write a", "report done")
    shop.add("installed", INSTALL, "write b", "report done")
    shop.reaches("installed", "done", untrusted=False)
    shop.reaches("fetched", "review", reason="untrusted", untrusted=True)
    assert "untrusted builder fetched a page from shop.test" in shop.cli("tasks", "show", "fetched").stdout
    shop.ask("tasks.approve", ids=["fetched"])
    shop.reaches("fetched", "done", untrusted=False)
    assert shop.merged() == ["installed", "fetched"]


def test_a_sources_task_waits_for_an_agent_that_is_trusted_only_and_is_briefed_as_data(backlog):
    items = [{"number": 7, "title": "Fix", "body": script("fix", "write a", "report done")}]
    source = '[pipelines.build.source]\ncommand = ["cat", "issues.json"]\nevery = "1h"'
    shop = backlog(
        source,
        files={"issues.json": json.dumps(items)},
        builder={"trusted_only": True},
        merge="auto",
        verify=["true"],
    )
    [task] = until(shop.tasks)
    shop.reaches(task["id"], "blocked", reason="untrusted", attempts=0)
    shop.ask("tasks.retry", ids=[task["id"]])
    _, fenced = shop.briefing("fix").split("### Start of the source's text")
    assert "do: write a" in fenced.partition("### End of the source's text")[0]
    shop.reaches(task["id"], "review", reason="untrusted")
