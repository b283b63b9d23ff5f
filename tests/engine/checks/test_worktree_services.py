"""Services whose template has `workspace = "caller"`."""

import pytest

from tests.support.processes import is_alive
from tests.support.waiting import until

FACTORY = """
    [agents.coder]
    entry = true
    deploy = ["preview", "database"]
    [pipelines.build]
    entry = "coder"
    workspace = "per-itinerary"
    [templates.preview]
    command = ["sh", "-c", "echo $$ > {name}.pid; exec sleep 600"]
    work_dir = "web"
    workspace = "caller"
    [templates.database]
    command = ["sh", "-c", "echo $$ > {name}.pid; exec sleep 600"]
    work_dir = "web"
"""


def start(run, template, name, folder):
    """Returns the service's id, and its pid once it runs in that folder."""
    key = run.call("register", template=template, name=name)["id"]
    assert run.call("start", id=key)["running"]
    file = folder / "web" / f"{name}.pid"
    return key, int(until(lambda: file.exists() and file.read_text(), f"{name} to start"))


@pytest.mark.slow
def test_a_service_serves_the_worktree_that_started_it_and_stops_with_it(tower):
    shop = tower(FACTORY, files={".gitignore": "*.pid", "web/index.html": ""}).commit_all()
    itinerary, first = shop.send("build"), shop.puppet("coder")
    shop.send("build")
    second = shop.puppet("coder")
    own, own_pid = start(first, "preview", "one", first.cwd)
    _, others_pid = start(second, "preview", "two", second.cwd)
    _, shared_pid = start(first, "database", "all", shop.folder)
    start(shop.fly("coder"), "preview", "main", shop.folder)

    assert {each["name"] for each in second.call("services")["services"]} == {"two", "all", "main"}
    assert second.call("stop", id=own)["refused"] == "not_now"

    shop.restart()
    first.exit()
    assert shop.ended(itinerary)["state"] == "succeeded"
    assert list(map(is_alive, (own_pid, others_pid, shared_pid))) == [False, True, True]
    stopped = next(each for each in second.call("services")["services"] if each["id"] == own)
    assert (stopped["state"], stopped["history"][-1]["note"]) == ("held", "its worktree closed")
