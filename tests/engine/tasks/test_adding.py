"""Adding, importing, finding and editing tasks. The Ground Stop or a missing engine keeps them from flying."""

import json
import subprocess
from contextlib import closing

import pytest

from tests.support.tower import COMMAND
from tests.support.waiting import until
from tower.cli import reach
from tower.client import control
from tower.client.start import is_running
from tower.engine.upkeep import KEPT_FOR
from tower.protocol import requests, task_requests
from tower.protocol.errors import BadUsage

PLAIN = '[agents.a]\n[pipelines.build]\nentry = "a"\n'


@pytest.fixture
def shop(tower):
    shop = tower(PLAIN + '[agents.b]\nenv_from = ["API_KEY"]', env={"API_KEY": "hunter2-hunter2"})
    shop.ask("ground_stop.engage")
    return shop


def add(shop, title, **fields):
    return shop.ask("tasks.add", title=title, **fields)["tasks"][0]


def listed(shop, **options):
    return reach.query(shop.home, task_requests.ListTasks(**options))["tasks"]


def lines(*items):
    return {"text": "\n".join(map(json.dumps, items)), "source": "tasks.jsonl"}


def test_a_task_is_found_by_its_id_its_key_or_a_unique_prefix(shop):
    cart, _, twelve = (add(shop, f"Fix {key}", key=key) for key in ("cart", "cart-total", "12"))
    found = [shop.ask("tasks.get", id=name)["task"]["key"] for name in (cart, "cart", "cart-", twelve[:-1])]
    assert found == ["cart", "cart", "cart-total", "12"]
    assert "cart (Fix cart), cart-total (Fix cart-total)" in shop.refusal("tasks.drop", ids=["ca"]).message
    assert [shop.refusal("tasks.get", id=name).code for name in ("1", "", "%")] == ["no_such_task"] * 3
    assert "did you mean cart?" in shop.refusal("tasks.get", id="catr").message
    assert cart in shop.refusal("tasks.add", title="Again", key="cart").message
    shop.ask("tasks.drop", ids=["cart"])
    assert add(shop, "Again", key="cart") == shop.ask("tasks.get", id="cart")["task"]["id"] != cart


def test_a_title_is_one_line_of_text_with_no_secret_and_bad_input_adds_nothing(shop):
    for wrong, said in [
        ({"title": " \x1b[2J"}, "needs a title"),
        ({"key": "two words"}, "one word"),
        ({"pipeline": "biuld"}, "did you mean build?"),
        ({"after": ["nothing"]}, "no task 'nothing'"),
        ({"priority": 2**70}, "priority"),
        ({"body": "x" * 2**21}, "at most 1 MB"),
    ]:
        assert said in shop.refusal("tasks.add", **{"title": "Fix", **wrong}).message
    assert listed(shop) == []
    add(shop, "$(touch x)\n--force \x1b[31m[b]")
    long = add(shop, f"{'x' * 190} hunter2-hunter2 and the end", body="Body")
    assert listed(shop)[0]["title"] == "$(touch x) --force [b]"
    details = shop.ask("tasks.get", id=long)
    assert "hunter" not in json.dumps(details)
    assert (len(details["task"]["title"]), details["body"][-13:]) == (200, "the end\n\nBody")


def test_an_import_is_all_or_nothing_and_a_second_adds_only_what_is_new(shop):
    old = add(shop, "Old", key="old")
    items = [
        {"title": "B", "key": "b", "after": ["a", "old"]},
        {"title": "A", "key": "a"},
        {"title": "No key"},
    ]
    for last, said in [
        ({"title": "C", "after": ["ol"]}, "tasks.jsonl, line 4: `after` names 'ol'"),
        ({"title": "C", "key": "c", "after": ["c"]}, "c (line 4) after c (line 4)"),
        ({"title": "C", "key": "tsk-1"}, "line 4: 'tsk-1' cannot be a key"),
    ]:
        assert said in shop.refusal("tasks.import", **lines(*items, last)).message
    assert len(listed(shop)) == 1
    b, a, keyless = shop.ask("tasks.import", **lines(*items))["tasks"]
    assert listed(shop)[1]["after"] == [a, old]
    shop.ask("tasks.edit", id=keyless, title="Renamed")
    shop.ask("tasks.drop", ids=[b])
    again = shop.ask(
        "tasks.import", **lines(*items, {"title": "New"}, {"title": "New"}, {"title": "X", "key": "old"})
    )
    assert (len(again["tasks"]), again["known"]) == (1, [b, a, keyless, old])
    assert again["warnings"] == [
        "tasks.jsonl, line 5: it repeats an earlier task, and was left out",
        "tasks.jsonl, line 6: its key is that of old (Old), so it was left out",
    ]


def test_an_item_whose_body_was_edited_in_the_file_is_not_added_again(shop):
    first, second = ({"title": "Fix it", "body": body} for body in ("The cart", "The till"))
    cart, till = shop.ask("tasks.import", **lines(first, second))["tasks"]
    again = shop.ask("tasks.import", **lines({**second, "body": "The till, please"}, first))
    assert (again["tasks"], again["known"]) == ([], [till, cart])
    assert [warning.count(till) for warning in again["warnings"]] == [2]
    assert len(shop.ask("tasks.import", **lines(first, second, {**first, "body": "The door"}))["tasks"]) == 1


def test_an_item_whose_task_was_pruned_is_not_added_again(shop):
    items = [{"title": "A", "key": "a"}, {"title": "B"}]
    old = shop.ask("tasks.import", **lines(*items))["tasks"]
    shop.ask("tasks.drop", ids=old)
    shop.pass_time(KEPT_FOR + 1)
    until(lambda: not listed(shop), "the tasks to be pruned")
    again = shop.ask("tasks.import", **lines(*items, {"title": "C", "after": ["a"]}))
    assert (again["known"], [(row["title"], row["after"]) for row in listed(shop)]) == (old, [("C", [])])
    assert shop.ask("tasks.import", **lines({"title": "Another", "key": "a"}))["tasks"]


def test_an_edit_changes_only_what_is_given_and_a_cycle_is_refused_by_name(shop):
    a = add(shop, "A", key="a", body="Body", priority=3)
    add(shop, "B", key="b", after=["a"])
    add(shop, "C", key="c", after=["b"])
    message = shop.refusal("tasks.edit", id="a", title="Lost", after=["c"]).message
    assert all(step in message for step in ("a after c", "c after b", "b after a"))
    shop.ask("tasks.edit", id="a", body="Another")
    details = shop.ask("tasks.get", id="a")
    assert (details["task"]["title"], details["task"]["priority"], details["body"]) == ("A", 3, "Another")
    assert shop.ask("tasks.edit", id="c", after=[])["tasks"][0]["after"] == []
    shop.ask("tasks.drop", ids=["c"])
    assert "is dropped" in shop.refusal("tasks.edit", id="c", title="Late").message
    assert "is dropped" in shop.refusal("tasks.drop", ids=["a", "c"]).message
    assert shop.ask("tasks.get", id=a)["task"]["state"] == "waiting"
    listing = shop.ask("tasks.list", recent=0)
    assert ([row["key"] for row in listing["tasks"]], listing["more"]) == (["a", "b"], 1)
    assert shop.status()["tasks"] == {"waiting": 2}


def test_a_cycle_through_a_task_that_could_be_sent_back_is_refused(backlog):
    shop = backlog(workspace="shared")
    shop.add("a")
    shop.add("b", after=["a"])
    shop.reaches("b", "done")
    shop.ask("ground_stop.engage")
    shop.ask("tell", id="a", text="Again")
    assert "b after a" in shop.refusal("tasks.edit", id="a", after=["b"]).message


@pytest.mark.slow
def test_ten_thousand_tasks_import_at_once_and_then_the_board_sends_only_what_changes(shop):
    chain = [{"title": f"Step {n}", "key": f"k{n}", "after": [f"k{n + 1}"]} for n in range(10_000)]
    chain[-1]["after"] = ["k0"]
    assert len(shop.refusal("tasks.import", **lines(*chain)).message) < 500
    chain[-1]["after"] = []
    assert shop.refusal("tasks.import", **lines(*chain, {"title": "One more"})).code == "queue_full"
    added = shop.ask("tasks.import", **lines(*chain))["tasks"]
    assert len(set(added)) == len(listed(shop)) == 10_000
    assert shop.refusal("tasks.add", title="One more").code == "queue_full"
    assert shop.ask("tasks.import", **lines(*chain))["known"] == added
    with closing(control.stream(shop.home, requests.WatchBoard(topics=["tasks"]), patience=30)) as updates:
        assert list(next(updates)["tasks"]) == added
        shop.ask("tasks.edit", id="k7", priority=1)
        assert list(next(updates)["tasks"]) == [added[7]]


def test_with_no_engine_a_change_is_stored_and_nothing_flies_or_fires(idle_backlog):
    shop = idle_backlog('[pipelines.tick]\nentry = "builder"\ntrigger = "start"\nmessage = "Tick"')
    with pytest.raises(BadUsage, match="build, tick"):
        reach.change(shop.home, task_requests.AddTask(title="First"))
    shop.git("switch", "--quiet", "--create", "release")
    reach.change(shop.home, task_requests.AddTask(title="First", key="first", pipeline="build"))
    shop.git("switch", "--quiet", "main")
    later = reach.change(shop.home, task_requests.AddTask(title="Later", pipeline="build", after=["first"]))
    assert "does not merge" in later["warnings"][0]
    reach.change(shop.home, task_requests.TellTask(id="first", text="Mind the pence"))
    assert [(row["state"], row["into"]) for row in shop.tasks()] == [
        ("waiting", "release"),
        ("waiting", "main"),
    ]
    assert "Mind the pence" in shop.details("first")["feedback"]
    assert (shop.status()["itineraries"], is_running(shop.home), shop.home.live_folders()) == ([], False, [])
    shop.start()
    assert shop.reaches(later["tasks"][0], "done")["attempts"] == 1


def test_with_no_engine_a_drop_blocks_what_comes_after_and_an_edit_frees_it(idle_backlog):
    shop = idle_backlog()
    items = lines(
        {"title": "A", "key": "a"}, {"title": "B", "key": "b", "after": ["a"]}, {"title": "C", "key": "c"}
    )
    reach.change(shop.home, task_requests.ImportTasks(**items))
    reach.change(shop.home, task_requests.DropTasks(ids=["a"]))
    assert shop.task("b")["reason"] == "dependency"
    edited = reach.change(shop.home, task_requests.EditTask(id="b", after=["c"]))
    assert (edited["tasks"][0]["state"], "does not merge" in edited["warnings"][0]) == ("waiting", True)


@pytest.mark.slow
def test_a_change_leaves_the_runs_of_a_dead_engine_frozen_for_the_next_even_under_a_ground_stop(idle_backlog):
    shop = idle_backlog(merge="review").serve()
    for key in ("kept", "dropped"):
        shop.add(key, "hold", f"write {key}.py")
        shop.briefing(key)
    shop.kill()
    shop.cli("ground-stop")
    shop.cli("tasks", "add", "Later")
    shop.cli("tasks", "drop", "dropped")
    assert [run["state"] for run in shop.runs()] == ["frozen", "frozen"]
    shop.serve().ask("ground_stop.release")
    shop.release("kept")
    assert shop.reaches("kept", "review")["attempts"] == 1
    shop.reaches("dropped", "dropped", branch=None)


@pytest.mark.slow
def test_commands_that_find_no_engine_take_turns(factory):
    shop = factory(PLAIN)
    commands = [subprocess.Popen([*COMMAND, "tasks", "add", title], cwd=shop.folder) for title in "ABCD"]
    assert [command.wait(60) for command in commands] == [0] * 4
    assert sorted(row["title"] for row in listed(shop)) == list("ABCD")


def test_a_task_that_could_never_merge_is_refused(backlog):
    shop = backlog(
        '[pipelines.other]\nentry = "builder"\nworkspace = "per-itinerary"\nmerge = "review"\ninto = "next"',
        merge="review",
    )
    shop.ask("ground_stop.engage")
    assert "has no branch next" in shop.refusal("tasks.add", title="A", pipeline="other").message
    shop.git("switch", "--quiet", "--detach")
    assert "no branch is checked out" in shop.refusal("tasks.add", title="A", pipeline="build").message
    shop.git("branch", "next")
    assert shop.task(add(shop, "A", pipeline="other"))["into"] == "next"
