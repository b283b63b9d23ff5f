"""Flies a small factory and saves its store as the fixture of the current format.

    python -m tests.store.make_fixture

Run it once for each new format. The fixture of a released format is never made again.
"""

import json
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.puppets import SCRIPT
from tests.support.tower import Tower
from tests.support.waiting import until
from tower.store.schema import STEPS

FACTORY = """
    [tower]
    unanswered = "park"
    [agents.asker]
    entry = true
    [agents.coder]
    entry = true
    deploy = ["db"]
    [agents.tester]
    [[routes]]
    from = "coder"
    to = "tester"
    [templates.db]
    command = ["sleep", "600"]
    [agents.builder]
    [pipelines.build]
    entry = "builder"
    workspace = "per-itinerary"
    verify = ["true"]
    merge = "review"
    [pipelines.tracked]
    entry = "builder"
    workspace = "per-itinerary"
    source = { command = ["cat", "issues.json"], every = "1h" }
"""
ISSUE = {"key": "issue", "title": "Show pence", "url": "https://example.com/7", "after": ["held"]}


def fill(shop):
    """Something in every table, and a flight that has yet to fly."""
    coder = shop.fly("coder", "Fix the rounding")
    coder.read(".env")
    coder.edit("notes.md", "secret")
    coder.spend(0.25)
    coder.call("memory_write", text="Remember the pence")
    coder.call("register", template="db", name="main", operation="first")
    coder.call("send", to="nobody", body="")
    coder.call("defer", after="1h", body="Look again")
    denied = coder.ask_gate("web", url="https://example.com/")
    shop.answer("deny")
    denied.result()
    coder.call("report", summary="Fixed")
    coder.send("tester", "Test it")
    coder.exit()
    shop.puppet("tester").exit(1)
    fill_backlog(shop)
    shop.stop()
    shop.put("issues.json", json.dumps([ISSUE]))
    fill_parked(shop.start())
    until(lambda: len(shop.ask("tasks.list")["tasks"]) == 4, "the source's task")
    shop.vanish()  # A stop would abort the parked run.


def fill_parked(shop):
    """A run that is parked on a question, with a message that it has yet to read."""
    asker = shop.fly("asker")
    asker.later("help", question="Pence or pounds?")
    asker.until(held_for="help")
    shop.hurry(601)
    asker.until(state="parked")
    shop.ask("tell", id=asker.row["id"], text="Round half up")


def fill_backlog(shop):
    """A merged task, one whose merge an untracked file holds up, and one that waits for that."""
    shop.put("held.py", "mine")
    for key, is_settled in (
        ("merged", lambda: state(shop, "merged") == "done"),
        ("held", lambda: shop.engine.context.store.merge_queues.live),
    ):
        shop.ask("tasks.add", title=f"Write {key}.py", key=key, pipeline="build", body="Briefly")
        builder = shop.puppet("builder")
        builder.sh(f"echo pass >{key}.py")
        builder.exit()
        until(lambda key=key: state(shop, key) == "review")
        shop.ask("tasks.approve", ids=[key])
        until(is_settled)
    shop.ask(
        "tasks.import",
        text="- [ ] Go on\n  key: later\n  after: held\n",
        source="backlog.md",
        pipeline="build",
    )


def state(shop, key):
    return shop.ask("tasks.get", id=key)["task"]["state"]


def main():
    with tempfile.TemporaryDirectory() as root:
        os.environ["TOWER_HOME"] = f"{root}/state"
        shop = Tower(Path(root), FACTORY, files={".env": "", ".gitignore": ".env"}).commit_all()
        shop.git("config", "user.name", "Operator")
        shop.git("config", "user.email", "operator@localhost")
        fill(shop.start())
        with closing(sqlite3.connect(shop.home.store)) as store:
            dump = "\n".join(store.iterdump())
    dump = dump.replace(root, "/srv").replace(str(SCRIPT), "agent.sh")
    fixture = Path(__file__).with_name("fixtures") / f"v{len(STEPS)}.sql"
    fixture.write_text(f"PRAGMA journal_mode = WAL;\n{dump}\nPRAGMA user_version = {len(STEPS)};\n")


if __name__ == "__main__":
    main()
