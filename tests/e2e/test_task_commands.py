"""A backlog flown by `tower tasks run` and `tower run`, as processes."""

import json

import pytest

from tests.support.backlog import script
from tests.support.terminal import Terminal
from tests.support.tower import COMMAND
from tower.client.start import is_running

pytestmark = pytest.mark.slow

CHECK = ["test", "!", "-e", "broken"]
POST = """call gate '{"tool": "web", "input": {"url": "https://example.com"}}'"""


def load(shop, **steps):
    tasks = [{"title": key.title(), "key": key, "body": script(key, *each)} for key, each in steps.items()]
    shop.cli("tasks", "import", "-", input=json.dumps(tasks))


def states(shop):
    return {task["key"]: task["state"] for task in shop.tasks()}


def test_a_backlog_is_flown_reviewed_merged_and_reverted_by_commands_alone(idle_backlog):
    shop = idle_backlog(merge="review", verify=CHECK, builder={"taint": "private"})
    load(
        shop,
        cart=["write cart.py", "on 1 write broken", "on 2 rm broken"],
        tax=[f"on 1 {POST}", "on 1 report blocked 'Which rate?'", "write tax.py"],
    )
    first = shop.cli("tasks", "run", code=1)
    assert "cart, attempt 2: `test '!' -e broken` failed" in first.stderr
    assert "cart is ready for review" in first.stderr
    assert "it was denied: web to example.com" in first.stderr
    assert "Which rate?" in first.stdout
    story = shop.cli("tasks", "show", "cart").stdout
    assert story.index("Attempt 1") < story.index("Check failed") < story.index("Attempt 2")

    shop.cli("tasks", "approve", "cart")
    shop.cli("tell", "tax", "A fifth.")
    summary = json.loads(shop.cli("tasks", "run", "--json").stdout)
    assert [task["key"] for task in summary["merged"]] == ["cart"]
    assert states(shop) == {"cart": "done", "tax": "review"}

    shop.cli("tasks", "revert", "cart")
    shop.cli("tasks", "run")
    assert (len(shop.merged()), (shop.folder / "cart.py").exists()) == (2, False)
    assert not is_running(shop.home)


def test_ask_names_the_task_at_the_gate_and_ctrl_c_leaves_the_rest_waiting(idle_backlog):
    shop = idle_backlog(max_tasks=1, builder={"taint": "private"})
    load(shop, cart=[POST], tax=[])
    with Terminal([*COMMAND, "tasks", "run", "--ask"], env=shop.env, cwd=shop.folder) as terminal:
        terminal.expect("once|session|deny")
        for command in ("gate", "status"):
            assert f"{shop.task('cart')['id']}: Cart" in shop.cli(command).stdout
        terminal.press("\x03")
        assert terminal.finish() == 130
    assert states(shop) == {"cart": "blocked", "tax": "waiting"}


def test_closing_the_terminal_cancels_what_was_begun_as_ctrl_c_does(idle_backlog):
    shop = idle_backlog(max_tasks=1, verify=["sleep", "600"])
    load(shop, cart=["write cart.py"], tax=[])
    with Terminal([*COMMAND, "tasks", "run"], env=shop.env, cwd=shop.folder) as terminal:
        terminal.expect("1 waiting · checking cart")
        terminal.hang_up()
        terminal.finish()
    assert states(shop) == {"cart": "blocked", "tax": "waiting"}


def test_a_backlog_held_for_a_failing_target_stays_held_when_the_command_ends(idle_backlog):
    shop = idle_backlog(max_tasks=1, merge="review", verify=["false"])
    load(shop, cart=["write cart.py"], tax=["write tax.py"])
    shop.cli("tasks", "run", code=1)
    assert [task["attempts"] for task in shop.tasks()] == [3, 1]
    assert "fails on main itself" in shop.cli("summary").stdout


def test_run_exits_by_the_state_of_its_task_and_leaves_the_backlog_alone(idle_backlog):
    shop = idle_backlog(merge="auto", verify=CHECK, max_attempts=2)
    load(shop, later=["write later.py"])
    mended = script("cart", "write cart.py", "on 1 write broken", "on 2 rm broken", "report done")
    assert "is merged into main" in shop.cli("run", "build", mended).stderr
    failed = shop.cli("run", "build", script("tax", "write broken"), "--json", code=1)
    assert [each["state"] for each in json.loads(failed.stdout)["itineraries"]] == ["succeeded"] * 2
    assert "is blocked" in failed.stderr
    shop.put("mine.py", "unsaved")
    held = shop.cli("run", "build", script("mine", "write mine.py", "report done"), code=1)
    assert "Merging into main is paused" in held.stderr
    assert states(shop)["later"] == "waiting"
