"""Flies a small factory and saves its store as the fixture of the current format.

    python -m tests.store.make_fixture

Run it once for each new format. The fixture of a released format is never made again.
"""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.puppets import SCRIPT
from tests.support.tower import Tower
from tower.store.schema import STEPS

FACTORY = """
    [agents.coder]
    entry = true
    deploy = ["db"]
    [agents.tester]
    [[routes]]
    from = "coder"
    to = "tester"
    [templates.db]
    command = ["sleep", "600"]
"""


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
    coder.call("report", summary="Fixed")
    coder.send("tester", "Test it")
    coder.exit()
    shop.puppet("tester").exit(1)
    shop.stop()


def main():
    with tempfile.TemporaryDirectory() as root:
        os.environ["TOWER_HOME"] = f"{root}/state"
        shop = Tower(Path(root), FACTORY, files={".env": ""}).start()
        fill(shop)
        with closing(sqlite3.connect(shop.home.store)) as store:
            dump = "\n".join(store.iterdump())
    dump = dump.replace(root, "/srv").replace(str(SCRIPT), "agent.sh")
    fixture = Path(__file__).with_name("fixtures") / f"v{len(STEPS)}.sql"
    fixture.write_text(f"PRAGMA journal_mode = WAL;\n{dump}\nPRAGMA user_version = {len(STEPS)};\n")


if __name__ == "__main__":
    main()
