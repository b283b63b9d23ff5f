import os
import sqlite3
import stat
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.waiting import until
from tower.cli import reach
from tower.protocol import task_requests
from tower.rules.coordination.friction import FrictionSignal
from tower.store.database import Database
from tower.store.logs import FrictionLog
from tower.store.opening import StoreError, open_for_reading, open_for_writing
from tower.store.schema import STEPS

FIXTURES = Path(__file__).with_name("fixtures")
FACTORY = "[agents.coder]\nentry = true\n[agents.tester]\n"


def restore(version, path):
    with closing(sqlite3.connect(path)) as store:
        store.executescript((FIXTURES / f"v{version}.sql").read_text())
        return store.execute("SELECT max(at) FROM events").fetchone()[0]


def rows(connection):
    with closing(connection):
        names = [
            name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        ]
        return {name: connection.execute(f"SELECT * FROM {name}").fetchall() for name in names}


@pytest.mark.parametrize("version", range(1, len(STEPS) + 1))
def test_the_store_of_each_release_opens_whole_and_its_work_goes_on(factory, version):
    shop = factory(FACTORY)
    shop.home.create()
    shop.clock.ahead = restore(version, shop.home.store) - time.time()
    assert all(rows(sqlite3.connect(shop.home.store)).values()), "the fixture must have a row in every table"
    status = shop.start().status()
    runs = [
        (run["agent"], run["state"], run["cost_usd"], run["taint"], run["report"]) for run in status["runs"]
    ]
    assert runs[:2] == [
        ("coder", "succeeded", 0.25, "private", "Fixed"),
        ("tester", "failed", None, "private", None),
    ]
    assert status["itineraries"][0]["private_files"] == ["/srv/shop/notes.md"]
    assert (status["refusals"][0]["code"], shop.board("summary")["spent_usd"]) == ("no_such_agent", 0.25)
    assert (shop.scents(), shop.friction()) == (
        {("done", "notes.md"): 1.0},
        {"flight_refused": 1, "run_failed": 1} | ({"gate_denied": 1} if version > 1 else {}),
    )
    assert [service["name"] for service in shop.board("services").values()] == ["main"]
    assert shop.events("label.rose")[0]["trail"] == ["coder read .env"]
    if version > 1:
        merged = shop.ask("tasks.get", id="merged")
        assert (merged["body"], merged["task"]["files"], merged["checks"][0]["result"]) == (
            "Briefly",
            ["merged.py"],
            "passed",
        )
        tasks = shop.ask("tasks.list")["tasks"]
        assert [task["state"] for task in tasks] == ["done", "merging", "waiting", "waiting"]
        assert (tasks[-1]["url"], tasks[-1]["untrusted"]) == ("https://example.com/7", True)
        assert status["runs"][0]["denied_count"] == 1
        assert (runs[-1][:2], status["questions"][0]["question"]) == (("asker", "parked"), "Pence or pounds?")
    shop.ask("reload")
    shop.pass_time(3601)
    resumed = shop.puppet("coder")
    assert (resumed.flights[0]["body"], resumed.call("memory_read")["text"]) == (
        "Look again",
        "Remember the pence",
    )


def test_the_newest_fixture_has_the_tables_that_a_new_store_gets(tmp_path):
    restore(len(STEPS), tmp_path / "old")
    tables = "SELECT name, sql FROM sqlite_master WHERE type = 'table' ORDER BY name"
    with (
        closing(sqlite3.connect(tmp_path / "old")) as old,
        closing(open_for_writing(str(tmp_path / "new"))) as new,
    ):
        assert old.execute(tables).fetchall() == new.execute(tables).fetchall(), (
            "a change of format needs a new step"
        )


def test_a_later_step_migrates_it_keeps_a_copy_and_is_all_or_nothing(tmp_path):
    path = str(tmp_path / "tower.db")
    restore(1, path)
    before = rows(open_for_reading(path))
    later = (*STEPS, "CREATE TABLE extra (a); INSERT INTO extra VALUES (1)")
    assert rows(open_for_reading(path, later))["extra"] == [(1,)]
    with pytest.raises(StoreError):
        open_for_writing(path, (*later, "NOT SQL"))
    assert rows(open_for_reading(path)) == before
    assert rows(open_for_writing(path, later)) == {**before, "extra": [(1,)]}
    assert rows(open_for_reading(f"{path}.v1")) == before


def test_a_store_of_format_1_is_read_with_no_engine_and_left_as_it_is(factory):
    shop = factory(FACTORY)
    shop.home.create()
    restore(1, shop.home.store)
    before = Path(shop.home.store).read_bytes()
    assert ([run["agent"] for run in shop.runs()], shop.status()["tasks"]) == (["coder", "tester"], {})
    assert reach.query(shop.home, task_requests.ListTasks()) == {"tasks": [], "more": 0}
    assert reach.query(shop.home, task_requests.SummariseWork())["needs_you"] == []
    assert Path(shop.home.store).read_bytes() == before


def test_the_denied_calls_of_format_1_move_to_their_table(factory):
    shop = factory(FACTORY)
    shop.home.create()
    restore(1, shop.home.store)
    with closing(sqlite3.connect(shop.home.store, isolation_level=None)) as store:
        store.execute("""UPDATE runs SET denied = '["web","shell"]'""")
        store.execute(
            "INSERT INTO settings SELECT 'denials ' || id, ? FROM runs WHERE agent = 'coder'",
            ('{"count": 120, "calls": ["web: a", "shell: b"]}',),
        )
    assert [(run["denied_count"], run["denied_calls"]) for run in shop.runs()] == [
        (120, ["web: a", "shell: b"]),
        (2, ["web", "shell"]),
    ]
    assert not [key for key, _ in rows(open_for_writing(shop.home.store))["settings"] if "denials" in key]


def newer(path):
    with closing(sqlite3.connect(path)) as store:
        store.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (newer, "has format 99"),
        (lambda path: os.truncate(path, os.path.getsize(path) // 2), "is damaged"),
        (lambda path: os.truncate(path, 0), "is damaged"),
        (lambda path: Path(path).write_bytes(b"not a database" * 999), "is damaged"),
    ],
    ids=["newer", "truncated", "empty", "overwritten"],
)
def test_a_newer_or_damaged_store_is_named_and_left_as_it_is(factory, harm, said):
    shop = factory(FACTORY)
    shop.home.create()
    restore(1, shop.home.store)
    harm(shop.home.store)
    before = Path(shop.home.store).read_bytes()
    with pytest.raises(StoreError, match=said):
        shop.start()
    assert f"{shop.home.store} {said}" in shop.cli("status", code=1).stderr
    assert Path(shop.home.store).read_bytes() == before


def test_all_state_is_private_and_history_goes_after_ninety_days(tower):
    shop = tower(FACTORY)
    old = shop.fly("coder")
    old.say("Hello")
    old.exit(1)
    shop.pass_time(89 * 86400)
    recent = shop.fly("coder")
    recent.exit()
    paths = [
        Path(shop.home.folder),
        Path(shop.home.store),
        Path(shop.home.socket),
        Path(shop.home.transcript(old.id)),
    ]
    assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths] == [0] * 4
    shop.pass_time(2 * 86400)
    until(lambda: not paths[-1].exists())
    assert ([run["id"] for run in shop.runs()], shop.friction()) == ([recent.id], {})


def test_the_friction_log_keeps_its_newest_half_and_its_windows_are_half_open(tmp_path):
    ticks = iter(range(99))
    with closing(open_for_writing(path := str(tmp_path / "tower.db"))) as connection:
        log = FrictionLog(Database(connection, path), lambda: next(ticks), bound=10)
        for _ in range(11):
            log.add(FrictionSignal.RUN_FAILED, None, None)
        assert [event["at"] for event in log.read(0, 99)] == [6, 7, 8, 9, 10]
        assert log.read(7, 8) == [{"at": 7, "signal": "run_failed"}]
