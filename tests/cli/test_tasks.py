"""The commands about tasks, with no engine."""

import subprocess
import time
from contextlib import closing

import pytest
from markdown_it import MarkdownIt

from tests.support.hostile import HOSTILE, is_harmless
from tests.support.tower import COMMAND
from tests.support.waiting import until
from tower.client.start import is_running
from tower.protocol.home import AbortMark
from tower.rules.tasks.records import Check, CheckResult, Reason, Task, TaskState, TaskText
from tower.store.opening import open_for_writing
from tower.store.store import Store

MARKUP = "<img src=x> ![a](http://b) | *c* `d` ~~e~~ &amp; \\"


@pytest.fixture
def shop(idle_backlog, monkeypatch):
    shop = idle_backlog(merge="review")
    monkeypatch.chdir(shop.folder)
    return shop


def task(key, state, **fields):
    """A task as an engine would have left it a moment ago."""
    now, state = time.time(), TaskState(state)
    ended_at = now if state in (TaskState.DONE, TaskState.DROPPED) else None
    fields = {"title": key.title(), "added_at": now, "changed_at": now, "ended_at": ended_at, **fields}
    return Task(f"tsk-{key}", pipeline="build", key=key, state=state, **fields)


def keep(shop, *tasks, checks=(), texts=()):
    shop.home.create()
    store = Store(open_for_writing(shop.home.store), shop.home.store, time.time)
    with closing(store), store.transaction():
        for each in tasks:
            store.tasks.put(each)
        for each in checks:
            store.checks.put(each)
        for each in texts:
            store.task_texts.put(each)


def test_a_backlog_is_added_to_edited_and_dropped_and_says_what_will_fly_it(cli, shop):
    added = cli("tasks", "add", "--key", "force", "--body", "-", "--", "--force", stdin=b"In full.")
    assert "with `tower`, or with `tower tasks run`" in added.err
    later = cli("tasks", "add", "Later", "--after", "for", "--priority", "-2", "--json").json["task"]
    assert cli("tasks").out.splitlines() == [
        f"{added.out.strip()}\tforce\twaiting\t-\t-\t--force\t-",
        f"{later}\t-\twaiting\t-\t-\tLater\tafter force",
    ]
    assert "│ In full." in cli("tasks", "show", "force").out

    [edited] = cli("tasks", "edit", later, "--no-after", "--title", "Sooner", "--json").json["tasks"]
    assert (edited["title"], edited["after"], edited["priority"]) == ("Sooner", [], -2)
    assert cli("tasks", "drop", "force").err == "Dropped force: --force\n"
    assert "cannot be approved" in cli("tasks", "approve", later, code=3).err
    assert [row["state"] for row in cli("tasks", "--json").json] == ["dropped", "waiting"]
    assert not is_running(shop.home)


def test_an_import_adds_all_or_nothing_and_nothing_twice(cli, shop):
    shop.put("TODO.md", "- [ ] One\n- [ ] Two\n  priority: high\n")
    assert "TODO.md, line 3: " in cli("tasks", "import", "TODO.md", code=2).err
    assert "(line 2)" in cli("tasks", "import", "-", stdin=b"- [ ] One\n- [ ] Caf\xe9", code=2).err
    assert "standard input holds no tasks" in cli("tasks", "import", "-", code=2).err
    assert cli("tasks", "--json").json == []

    assert (
        cli("tasks", "import", "-", stdin=b"\xef\xbb\xbf* [ ] One\r\n").out
        == "Added 1 task for the branch main.\n"
    )
    shop.put("TODO.md", "- [ ] One\n- [ ] Two\n")
    assert (
        cli("tasks", "import", "TODO.md").out
        == "Added 1 task for the branch main; 1 had been imported before.\n"
    )


def test_the_list_puts_what_needs_the_operator_first_and_counts_what_it_leaves_out(cli, shop):
    ended = [task(f"old{number}", "done") for number in range(12)]
    keep(shop, *ended, task("next", "waiting"), task("cart", "review"))
    listed = cli("tasks")
    assert [line.split("\t")[1] for line in listed.out.splitlines()[:2]] == ["cart", "next"]
    assert (listed.out.count("\n"), "2 older tasks" in listed.err) == (12, True)
    assert cli("tasks", "--all").out.count("\n") == len(cli("tasks", "--json").json) == 14
    assert "Tasks: 1 in review, 1 waiting. `tower summary`" in cli("status").out


def test_the_summary_groups_needs_by_cause_and_prices_each_merge(cli, shop):
    keep(
        shop,
        task("cart", "blocked", reason=Reason.AGENT, detail="Which currency?", spent_usd=1.0),
        task("tax", "done", commit="a" * 40, into="next", spent_usd=2.0),
        task("old", "done", commit="b" * 40, spent_usd=3.0, changed_at=time.time() - 7200),
    )
    said = cli("summary", "--since", "1h")
    headline, needs, merged = said.out.split("\n\n")[:3]
    assert headline.endswith("1 merged, 1 blocked.\nCost: $3.00, or $3.00 for each merged task.")
    assert (needs.splitlines()[0], needs.endswith("Which currency?")) == ("Needs you: agent", True)
    assert merged == "Merged into next\ntax\t-\t$2.00\tTax\t-"
    assert "tower tell cart TEXT" in said.err
    assert len(cli("summary", "--json").json["merged"]) == 2


def test_the_summary_does_not_deny_what_a_flight_without_a_task_has_spent(cli, tower):
    shop = tower("[agents.a]\nentry = true\n")
    shop.fly("a").spend(0.5)
    arguments = ("summary", "-f", shop.home.factory)
    assert cli(*arguments).out.splitlines()[1] == "No task reported a cost."
    assert cli(*arguments, "--json").json["spent_usd"] is None


def test_a_blocked_task_shows_the_ends_of_long_feedback_and_an_edit_says_that_it_stays_blocked(cli, shop):
    feedback = "\n".join(["It failed:", *map(str, range(200)), "Use cents."])
    keep(shop, task("cart", "blocked", reason=Reason.VERIFY), texts=[TaskText("tsk-cart", feedback=feedback)])
    said = cli("tasks", "show", "cart")
    shown = said.out
    assert "tower tasks retry cart" in said.err
    assert "It failed:\n  │ … 186 lines in --json\n  │ 186\n" in shown
    assert shown.rstrip().endswith("Use cents.")
    assert "until `tower tasks retry cart`" in cli("tasks", "edit", "cart", "--body", "In cents.").err


def test_a_suggestion_in_a_subfolder_does_not_name_the_factory_above(cli, shop, monkeypatch):
    keep(shop, task("round", "review"))
    (shop.folder / "deep").mkdir()
    monkeypatch.chdir("deep")
    assert "Next: tower tasks diff round" in cli("summary").err


def test_the_summary_has_the_warnings_of_status_too(cli, shop):
    keep(shop, task("round", "review"))
    AbortMark(shop.home.folder).set(deferred_too=False)
    assert "was aborted" in cli("summary").err


def test_the_summary_names_a_waiting_change_once(cli, tower):
    factory = "[agents.a]\nentry = true\n"
    shop = tower(factory)
    shop.fly("a")
    shop.rewrite(f"{factory}[agents.b]\n")
    until(lambda: shop.board("factory")["waiting_change"])
    said = cli("summary", "-f", shop.home.factory)
    assert ("agents.b: added" in said.out, "agents.b" in said.err) == (True, False)


def test_a_task_given_in_place_of_a_run_is_called_a_task(cli, shop):
    keep(shop, task("round", "waiting"))
    assert "round is a task; it has had no run yet" in cli("logs", "round", code=3).err
    assert "there is no run 'square'" in cli("logs", "square", code=3).err


def test_text_from_agents_stays_text(cli, shop):
    check = Check("chk-1", "tsk-cart", CheckResult.FAILED, HOSTILE, f"{HOSTILE}\nCheck passed", 0, 1)
    blocked = task("cart", "blocked", title=MARKUP, reason=Reason.AGENT, detail=f"{HOSTILE}\n# Merged")
    keep(shop, blocked, checks=[check])
    for line in ("tasks", "tasks show cart", "summary", "summary --markdown"):
        shown = cli(*line.split()).out
        assert ("bold" in shown, is_harmless(shown), "\nCheck passed" in shown) == (True, True, False), line

    page = MarkdownIt("js-default", {"html": True}).parse(cli("summary", "--markdown").out)
    parts = [(part.type, part.content) for block in page for part in block.children or ()]
    assert ("text", MARKUP) in parts
    assert all(kind in ("text", "softbreak") or words.startswith("tower ") for kind, words in parts)


def test_the_backlog_is_not_flown_under_a_ground_stop(cli, shop):
    cli("ground-stop")
    assert "nothing flies until `tower ground-stop --release`" in cli("tasks", "add", "Cart").err
    assert "refused (ground_stop)" in cli("tasks", "run", code=3).err


def test_a_diff_in_a_pipe_recreates_the_change_exactly(shop, tmp_path):
    base = shop.git("rev-parse", "HEAD")
    files = {"logo.png": bytes(range(256)), "latin.txt": b"caf\xe9\r\n\x1b[2J", "a b.txt": b"new\n"}
    for name, content in files.items():
        (shop.folder / name).write_bytes(content)
    shop.git("mv", "README.md", "READ.md")
    tip = shop.commit_all().git("rev-parse", "HEAD")
    shop.git("checkout", "--quiet", base)
    keep(shop, task("cart", "review", repository=str(shop.folder), base=base, tip=tip))

    with (tmp_path / "patch").open("wb") as patch:
        subprocess.run([*COMMAND, "tasks", "diff", "cart"], env=shop.env, stdout=patch, check=True)
    shop.git("apply", "--index", "--whitespace=nowarn", patch.name)
    assert shop.git("write-tree") == shop.git("rev-parse", f"{tip}^{{tree}}")
