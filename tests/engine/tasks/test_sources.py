"""A pipeline's source, polled by a real engine."""

import json

import pytest

from tests.support.backlog import script
from tests.support.processes import is_alive
from tests.support.sources import EVERY, Tracker, poll, recipe
from tests.support.waiting import until
from tower.engine.tasks.sources import polling
from tower.engine.upkeep import KEPT_FOR

DAY = 24 * EVERY


@pytest.fixture
def tracker(tmp_path):
    return Tracker(tmp_path / "tracker")


@pytest.fixture
def occupied(backlog, tracker):
    """Starts a shop whose only place is taken by the task `first`, so that the source's tasks wait."""

    def start(toml=None, **options):
        shop = backlog(toml or tracker.table(), max_tasks=1, timeout="999d", **options)
        shop.add("first", "hold", pipeline="build")
        shop.briefing("first")
        poll(shop)
        return shop

    return start


def states(shop):
    return {task["key"] or task["title"]: task["state"] for task in shop.tasks() if task["key"] != "first"}


def listen(shop):
    news = []
    shop.inside(lambda: shop.engine.context.signals.operator_needed.connect(news.append))
    return news


@pytest.mark.slow
@pytest.mark.parametrize(("trusted", "state"), [(False, "review"), (True, "done")])
def test_tasks_run_works_what_the_source_lists_and_merges_only_a_trusted_one(
    idle_backlog, tracker, trusted, state
):
    url = "https://tracker.test/7"
    tracker.lists(
        {"number": 7, "title": "$(touch x) [b]", "body": script("7", "write a", "report done"), "url": url}
    )
    shop = idle_backlog(tracker.table(trusted=trusted), merge="auto", verify=["true"])
    shop.cli("tasks", "run")
    assert [(task["url"], task["state"]) for task in shop.tasks()] == [(url, state)]
    assert shop.merged() == ["$(touch x) [b]"] * trusted
    shown = shop.cli("tasks", "show", "7").stdout
    assert (url in shown, "the source of build listed" in shown) == (True, not trusted)


@pytest.mark.slow
def test_a_thousand_items_polled_a_hundred_times_are_each_imported_once(occupied, tracker):
    shop = occupied()
    for number in range(100):
        # Every tenth list has other bytes and the same items, as when a tracker adds the time.
        tracker.lists(*({"number": n, "title": f"Fix {n}", "at": number // 10} for n in range(1000)))
        poll(shop)
        if number == 50:
            shop.ask("tasks.drop", ids=["3"])
            shop.restart()
    assert states(shop) == {str(n): "dropped" if n == 3 else "waiting" for n in range(1000)}
    kinds = ("task.added", "task.edited", "source.", "run.started")
    assert [len(shop.events(kind)) for kind in kinds] == [1001, 0, 1, 1]


@pytest.mark.slow
def test_an_item_is_not_imported_again_after_its_task_has_ended_or_been_pruned(backlog, tracker):
    item = {"key": "a", "title": "A", "body": script("a", "write a")}
    tracker.lists(item)
    shop = backlog(tracker.table())
    poll(shop)
    shop.reaches("a", "done")
    tracker.lists()
    poll(shop)
    shop.vanish()
    shop.pass_time(KEPT_FOR + DAY)
    shop.start()
    until(lambda: not shop.tasks(), "the task to be pruned")
    tracker.lists(item | {"title": "Renamed"})
    poll(shop)
    assert shop.tasks() == []


def test_a_task_follows_its_item_until_it_begins_and_keeps_the_operators_other_edits(occupied, tracker):
    shop = occupied()
    tracker.lists("a", "b")
    poll(shop)
    shop.ask("tasks.edit", id="a", priority=5, title="Mine")
    edited = {"key": "a", "title": "a", "body": script("a", "hold"), "after": "first", "url": "http://t/1"}
    tracker.lists(edited, {"key": "b", "title": "New", "after": ["c"]}, "c")
    poll(shop)
    a, b = shop.task("a"), shop.task("b")
    assert (a["title"], a["priority"], a["url"], a["after"]) == (
        "Mine",
        5,
        "http://t/1",
        [shop.task("first")["id"]],
    )
    assert (b["title"], b["after"]) == ("New", [shop.task("c")["id"]])
    tracker.lists(
        edited, {"key": "b", "title": "New", "after": ["c"]}, {"key": "c", "title": "c", "after": "b"}
    )
    poll(shop)
    assert "makes a cycle" in shop.status()["notices"][0]
    shop.release("first")
    shop.briefing("a")
    for items in ([edited | {"body": "Too late"}], []):
        tracker.lists(*items)
        poll(shop)
        assert (shop.task("a")["state"], shop.details("a")["body"]) == ("working", edited["body"])


def test_a_task_is_dropped_while_its_item_is_gone_unless_the_operator_dropped_it(occupied, tracker):
    shop = occupied()
    later = {"key": "later", "title": "later", "after": "a"}
    tracker.lists("a", later, "mine")
    poll(shop)
    ids = [task["id"] for task in shop.tasks()]
    shop.ask("tasks.drop", ids=["mine"])
    shop.ask("pause", id="a")
    tracker.lists(later)
    poll(shop)
    shop.reaches("later", "blocked", reason="dependency")
    tracker.lists()
    poll(shop)
    assert set(states(shop).values()) == {"dropped"}
    shop.restart()
    tracker.lists({"key": "a", "title": "Back"}, later, "mine")
    poll(shop)
    assert states(shop) == {"a": "waiting", "later": "waiting", "mine": "dropped"}
    assert ([task["id"] for task in shop.tasks()], shop.task("a")["title"]) == (ids, "Back")
    assert shop.task("a")["paused"]


@pytest.mark.slow
def test_an_item_that_comes_back_after_its_dropped_task_was_pruned_is_added(occupied, tracker):
    shop = occupied()
    for items in (["a"], []):
        tracker.lists(*items)
        poll(shop)
    shop.vanish()
    shop.pass_time(KEPT_FOR + DAY)
    shop.start()
    until(lambda: not states(shop), "the task to be pruned")
    tracker.lists("a")
    poll(shop)
    assert states(shop) == {"a": "waiting"}


def test_a_new_engine_asks_the_source_before_it_starts_one_of_its_tasks(occupied, tracker):
    shop = occupied()
    tracker.lists("closed")
    poll(shop)
    shop.vanish()
    tracker.does('until [ -e "$0/answer" ]; do sleep 0.01; done; echo []')
    shop.release("first")
    shop.start().reaches("first", "done")
    assert not shop.board("summary")["at_rest"]
    (tracker.folder / "answer").touch()
    shop.reaches("closed", "dropped", attempts=0)


def test_a_source_that_fails_in_any_way_changes_nothing_and_raises_one_notice(occupied, tracker, monkeypatch):
    monkeypatch.setattr(polling, "MOST_OUTPUT", 1024 * 1024)
    shop = occupied(tracker.table(env_from=["API_TOKEN"]), env={"API_TOKEN": "hunter2-hunter2"})
    tracker.lists("a", "b")
    poll(shop)
    before, news = shop.tasks(), listen(shop)
    for does, said in [
        ('echo []; echo "401 for $API_TOKEN" >&2; exit 4', "ended with code 4: 401 for [secret]"),
        ("""echo '{"key": "a", "title": "Cut"}'; kill -9 $$""", "was killed"),
        ('head -c 40 "$0/list"', "this is not JSON"),
        ("true", "it is empty"),
        ("echo '<html><h1>502 Bad Gateway</h1></html>'", "it begins '<html><h1>502"),
        (r"printf 'Error:\n- check your token\n'", "may be an error message"),
        ("""echo '{"title": "Not Found", "status": 404}'""", "may be an error message"),
        ("""echo '[{"key": "a", "title": "Edited"}, {"key": "c"}]'""", "needs a title"),
        ("""echo '[{"title": "New", "after": "nothing"}]'""", "no task's key"),
        ("head -c 2000000 /dev/zero", "printed over 1 MB"),
    ]:
        tracker.does(does)
        poll(shop)
        (notice,) = shop.status()["notices"]
        assert (said in notice, shop.tasks()) == (True, before), notice
    assert news == ["the source of build fails; see `tower status`"]
    assert shop.board("summary")["source_faults"] == [notice]
    assert shop.board("factory")["pipelines"][0]["trigger"].startswith("source every ")
    poll(shop.restart())
    tracker.lists("a", "b")
    poll(shop)
    assert (shop.status()["notices"], shop.tasks()) == ([], before)
    assert [each["kind"] for each in shop.events("source.")] == [
        "source.changed",
        "source.failed",
        "source.recovered",
    ]


def test_markdown_that_is_cut_off_within_a_line_changes_nothing(occupied, tracker):
    whole = "- [ ] Round\n- [ ] Tidy up\n- [ ] Document\n"
    shop = occupied()
    tracker.prints(whole)
    poll(shop)
    before = shop.tasks()
    tracker.prints(whole[: whole.index(" up")])
    poll(shop)
    assert ("is cut off" in shop.status()["notices"][0], shop.tasks()) == (True, before)
    tracker.prints("- [ ] Round\n- [ ] Tidy up")
    poll(shop)
    assert states(shop) == {"Round": "waiting", "Tidy up": "waiting", "Document": "dropped"}


@pytest.mark.parametrize("line", ["- [ ] {0}\n", '{{"key": "{0}", "title": "{0}"}}\n'])
def test_a_list_that_is_once_cut_off_at_the_end_of_a_line_changes_nothing(occupied, tracker, line):
    tracker.prints("".join(map(line.format, "abc")))
    shop = occupied()
    before = shop.tasks()
    tracker.does('if mkdir "$0/cut"; then head -n 1 "$0/list"; else cat "$0/list"; fi')
    poll(shop)
    assert shop.tasks() == before
    tracker.prints(line.format("a"))
    poll(shop)
    assert states(shop) == {"a": "waiting", "b": "dropped", "c": "dropped"}


def test_a_source_that_hangs_is_killed_with_its_children_and_asked_less_often(occupied, tracker):
    shop = occupied(tracker.table(every=600, timeout=60))
    tracker.lists("a")
    poll(shop)
    tracker.does('echo []; sleep 600 & echo $! > "$0/pid"; mv "$0/pid" "$0/child"; wait')
    shop.pass_time(600)
    until((tracker.folder / "child").exists)
    shop.hurry(60)
    assert "had not ended after 1m" in until(lambda: shop.status()["notices"])[0]
    assert not is_alive(int((tracker.folder / "child").read_text()))
    assert states(shop) == {"a": "waiting"}
    due = shop.inside(lambda: [when - shop.clock.now() for when, *_ in shop.clock._alarms.values()])
    assert 600 < min(due) <= 1200


@pytest.mark.slow
def test_tasks_run_fails_with_a_source_that_cannot_start_and_the_summary_says_why(idle_backlog):
    shop = idle_backlog('[pipelines.build.source]\ncommand = ["no-such-tracker"]')
    assert "no-such-tracker was not found" in shop.cli("tasks", "run", code=1).stderr
    assert [need["cause"] for need in json.loads(shop.cli("summary", "--json").stdout)["needs_you"]] == [
        "source"
    ]


@pytest.mark.slow
def test_no_poll_runs_under_a_ground_stop(occupied, tracker):
    shop = occupied()
    shop.ask("ground_stop.engage")
    polls = tracker.polls
    tracker.lists("a")
    shop.pass_time(EVERY)
    shop.restart()
    assert (tracker.polls, states(shop)) == (polls, {})
    shop.ask("ground_stop.release")
    assert until(lambda: states(shop)) == {"a": "waiting"}


def test_a_changed_source_is_polled_at_once_and_a_removed_one_leaves_its_tasks(occupied, tracker, tmp_path):
    shop, other = occupied(), Tracker(tmp_path / "other")
    other.lists("a")
    written = shop.file.read_text()
    shop.file.write_text(written.replace(tracker.table(), other.table()))
    shop.ask("reload")
    until(lambda: states(shop))
    other.does("false")
    poll(shop)
    shop.file.write_text(written.replace(tracker.table(), ""))
    shop.ask("reload")
    assert (shop.status()["notices"], states(shop)) == ([], {"a": "waiting"})


def test_the_operators_tasks_are_not_repeated_or_dropped_and_a_taken_key_is_reported(occupied, tracker):
    shop = occupied()
    shop.ask("tasks.import", text="- [ ] Plain\n- [ ] a\n  key: a\n- [ ] Other\n  key: b", source="-")
    tracker.lists({"title": "Plain"}, "a", "b", "c")
    poll(shop)
    assert [task["title"] for task in shop.tasks()] == ["first", "Plain", "a", "Other", "c"]
    assert "left out: other tasks have their keys: b (Other)" in shop.status()["notices"][0]
    tracker.lists()
    poll(shop)
    assert states(shop) == {"Plain": "waiting", "a": "waiting", "b": "waiting", "c": "dropped"}


@pytest.mark.slow
def test_an_item_moves_between_two_sources_whichever_is_polled_first(occupied, tracker, tmp_path):
    other = Tracker(tmp_path / "other")
    shop = occupied(f'{tracker.table()}[pipelines.other]\nentry = "builder"\n{other.table("other")}')
    item = {"key": "a", "title": "a", "after": "first"}

    def open_in():
        shop.pass_time(EVERY)
        return [task["pipeline"] for task in shop.tasks()[1:] if task["state"] == "waiting"]

    tracker.lists(item)
    for leaves, joins, pipeline in ((tracker, other, "other"), (other, tracker, "build")):
        until(open_in)
        joins.lists(item)
        until(lambda: len(open_in()) == 1 and shop.status()["notices"])
        leaves.lists()
        until(lambda wanted=[pipeline]: open_in() == wanted and not shop.status()["notices"])
    assert len(shop.tasks()) == 3


def test_the_markdown_recipe_follows_what_is_committed_on_the_target(occupied):
    listed = "- [ ] Round\n  Half to even.\n- [ ] Tidy\n  cart.py\n- [ ] Tidy\n  tax.py\n"
    shop = occupied(recipe("BACKLOG.md"), files={"BACKLOG.md": listed})
    shop.put("BACKLOG.md", "- [ ] Not committed\n")
    poll(shop)
    shop.commit({"BACKLOG.md": listed.replace("even", "odd").replace("[ ] Tidy", "[x] Tidy", 1)})
    poll(shop)
    assert [(shop.details(task["id"])["body"], task["state"]) for task in shop.tasks()[1:]] == [
        ("Half to odd.", "waiting"),
        ("cart.py", "dropped"),
        ("tax.py", "waiting"),
    ]


@pytest.mark.slow
def test_the_jq_recipe_reshapes_a_trackers_reply_and_fails_with_any_other(occupied, tmp_path):
    reply = tmp_path / "reply.json"
    reply.write_text(
        json.dumps({"issues": [{"key": "SHOP-1", "fields": {"summary": "Round", "description": None}}]})
    )
    shop = occupied(recipe("jq"), env={"TRACKER_SEARCH": reply.as_uri(), "TRACKER_TOKEN": "dummy-token"})
    before = shop.tasks()
    assert (before[1]["title"], before[1]["url"]) == ("Round", "https://tracker.example/browse/SHOP-1")
    for spoil in (lambda: reply.write_text('{"errors": ["Bad query"]}'), reply.unlink):
        spoil()
        poll(shop)
        assert ("ended with code" in shop.status()["notices"][0], shop.tasks()) == (True, before)


def test_an_edit_marks_a_task_once_its_source_is_no_longer_trusted(occupied, tracker):
    def marks():
        return shop.inside(
            lambda: [task.taint.mark for task in shop.engine.context.store.tasks.live.values()]
        )

    shop = occupied(tracker.table(trusted=True))
    tracker.lists("a", "b")
    poll(shop)
    shop.file.write_text(shop.file.read_text().replace("trusted = true", "trusted = false"))
    shop.ask("reload")
    tracker.lists("a", {"key": "b", "title": "Edited"}, {"title": "New", "url": "https://tracker.test/3"})
    poll(shop)
    listed = "the source of build listed"
    assert marks() == [(), (), (f"{listed} b",), (f"{listed} https://tracker.test/3",)]
