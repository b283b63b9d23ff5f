"""A takeover of a script's task in tmux, from the command and from the screen."""

import pytest

from tests.support.tmux import Tmux
from tests.support.waiting import until
from tower.client.start import is_running

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(idle_backlog):
    shop = idle_backlog(merge="auto", verify=["test", "-e", "mine.py"])
    shop.serve()
    shop.add("cart", "write cart.py", f"write {shop.notes}/written", "hold")
    until((shop.notes / "written").exists)
    return shop


@pytest.fixture
def terminal(shop, tmp_path):
    with Tmux(tmp_path, env=shop.env, cwd=shop.folder) as tmux:
        yield tmux


def write_a_file(terminal):
    terminal.expect("the meter are off: Tower neither")
    terminal.type("echo mine > mine.py; echo $((6 * 7)) written")
    terminal.expect("42 written")


def test_closing_the_terminal_keeps_the_work_and_a_second_takeover_finishes_it(shop, terminal, tmp_path):
    terminal.tower("takeover", "cart")
    write_a_file(terminal)
    for command in ("tasks", "summary"):
        assert "Taken over in a terminal" in shop.cli(command).stdout

    terminal.close()

    task = shop.reaches("cart", "blocked", reason="takeover", files=["cart.py", "mine.py"])
    assert shop.git("show", f"{task['branch']}:mine.py") == "mine"
    shop.stop()
    with Tmux(shop.notes, env=shop.env, cwd=shop.folder) as second:
        second.tower("takeover", "cart", "--shell")
        second.expect("You have taken over")
        second.type("exit")
        second.expect("Type a, v or b")
        second.type("v")
        second.expect("Sent cart on")
    shop.reaches("cart", "done")
    until(lambda: not is_running(shop.home), "the engine that it started to end")
    assert [event["to"] for event in shop.events("takeover.ended")] == ["lost", "verify"]


def test_the_screen_pauses_a_task_gives_way_to_a_takeover_and_comes_back(shop, terminal):
    terminal.tower()
    terminal.expect("builder")
    terminal.press("b")
    terminal.expect("WORKING 1")
    terminal.press("P")
    until(lambda: shop.runs()[0]["paused"])
    terminal.press("O")
    terminal.expect("Take this work over?")
    terminal.confirm()
    write_a_file(terminal)
    terminal.press("C-c")
    terminal.type("exit")
    terminal.expect("Type a, v or b")
    terminal.type("v")
    terminal.expect("on as finished")
    shop.reaches("cart", "done", files=["cart.py", "mine.py"])
    terminal.press("?")
    terminal.expect("Merge or push the change that is shown")
