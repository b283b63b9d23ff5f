"""The one list of what waits for the operator."""

import re

import pytest

from tests.support.waiting import until
from tests.ui import backlogs, states
from tower.client.board import Board
from tower.ui.waits import waits

pytestmark = pytest.mark.anyio


async def test_the_opening_screen_has_the_whole_night_and_a_letter_opens_each_wait(screen, tmp_path):
    scene = states.after_a_night(tmp_path)
    async with screen(scene, (80, 24)) as operator:
        await operator.sees("18 merged", "9 for you", "$2.10 spent", "Merged into main", "Add a gift wrap")
        await operator.sees("a  ◆ Call", "b  ◆ Question", "c  ◆ Budget", "d  ‖ Runner", "e  ‖ Merging")
        await operator.sees("f  ! Node", "g  ◆ Review", "h  ◆ Review", "i  ✗ Blocked")
        await operator.press("i")
        await operator.sees("Task: euro")
        await operator.press("r", "g", "e", "y")
        await operator.until(lambda: scene.changes[1:])
        await operator.press("g", "c")
        await operator.sees("^r Cancel the itinerary")
        await operator.press("ctrl+r")
        await operator.sees("y Cancel it")
        await operator.press("escape", "escape", "g", "f")
        await operator.sees("State: full")
    assert [change.ids for change in scene.changes] == [["euro"], ["csv"]]


async def test_a_row_keeps_its_letter_when_those_above_it_go(screen, tmp_path):
    scene = states.tasks(tmp_path)
    async with screen(scene) as operator:
        await operator.press("g")
        await operator.sees("b  ◆ Review   Fix the rounding")
        scene.update("tax", state="merging")
        await operator.no_longer_sees("b  ◆ Review")
        await operator.press("b", "c")
        await operator.sees("Task: stock")


def test_a_host_that_is_not_known_is_said_to_be(tmp_path):
    (wait,) = waits(states.empty(tmp_path).prompt(destination="?").board)
    assert wait.summary == "publisher wants shell → an unknown host with private data"


async def test_a_held_pipeline_is_listed_with_its_whole_cause_until_it_goes_on(screen, tower):
    factory = '[pipelines.build]\nentry = "a"\n[agents.a]\n'
    shop = tower(factory + 'env_from = ["NOT_SET_ANYWHERE"]')
    async with screen(shop) as operator:
        shop.ask("tasks.add", title="Fix the cart")
        await operator.sees("◆ The tasks of build wait")
        await operator.press("g")
        await operator.sees("Work cannot go on", "NOT_SET_ANYWHERE")
        await operator.press("escape")
        shop.rewrite(factory)
        await operator.no_longer_sees("The tasks of build wait")


def test_a_parked_run_that_is_answered_but_cannot_go_on_is_listed(tower):
    factory = '[tower]\nunanswered = "park"\n[agents.a]\nentry = true\n'
    shop = tower(factory)
    run = shop.fly("a")
    run.later("help", question="Which?")
    run.until(held_for="help")
    shop.hurry(601)
    run.until(state="parked")
    shop.rewrite(factory.replace("agents.a", "agents.b"))
    shop.cli("answer", shop.status()["questions"][0]["id"], "That")
    (wait,) = until(lambda: waits(Board(shop.board("summary"))))
    assert wait.summary.startswith(f"{run.id} is parked: it is answered, but cannot go on")
    shop.ask("cancel", id=run.id)
    until(lambda: not waits(Board(shop.board("summary"))))


async def test_every_row_in_view_has_a_letter_however_long_the_list_is(screen, tmp_path):
    scene = backlogs.BacklogScene(tmp_path)
    for number in range(1, 121):
        scene.task(f"job-{number}", "blocked", f"Job {number}.")
    async with screen(scene, (80, 60)) as operator:
        await operator.press("g")
        await operator.sees("1 to 48 of 120")
        await operator.press("end")
        await operator.sees("Blocked  Job 120.", "73 to 120 of 120")
        rows = dict(re.findall(r"(.)  ✗ Blocked  (Job \d+)", operator.text))
        assert len(rows) == operator.text.count("✗ Blocked  Job") == 48
        assert "".join(rows).isalpha()
        await operator.press(list(rows)[-1])
        await operator.sees("Task: job-120")


async def test_a_paused_run_and_a_paused_itinerary_are_listed_and_resumed_in_three_keys(screen, tower):
    shop = tower("[agents.a]\nentry = true\n")
    stock, hats = shop.fly("a", "Count the stock"), shop.fly("a", "Price the hats")
    shop.ask("pause", id=stock.id)
    shop.ask("pause", id=hats.row["itinerary"])
    async with screen(shop) as operator:
        await operator.press("g")
        await operator.sees("a  ‖ Paused   a: Count the stock", "b  ‖ Paused   a: Price the hats")
        await operator.press("a", "P")
        await operator.sees("1 WAITING FOR YOU")
        assert (stock.row["paused"], hats.row["paused"]) == (False, True)
        await operator.press("g", "P")
        await operator.no_longer_sees("WAITING FOR YOU")


def test_a_paused_task_is_listed_once_and_a_takeover_is_listed(tmp_path):
    scene = backlogs.BacklogScene(tmp_path)
    for key, is_paused in (("cart", True), ("till", False)):
        scene.task(key, "working", paused=is_paused)
        scene.itinerary(f"itn-{key}", key, 9, task=key, paused=True)
    scene.itinerary("itn-hats", "Price the hats", 9, taken_over=True)
    assert [wait.key for wait in waits(scene.board)] == [
        "paused cart",
        "paused_flight itn-till",
        "taken_over itn-hats",
    ]


def test_a_row_gives_the_question_or_the_cause_before_it_is_cut(tmp_path):
    scene = backlogs.BacklogScene(tmp_path)
    scene.question("coder", "Up or down?", task_title="Round tax", parked=True)
    scene.task("pay", "blocked", "Take cards", detail="coder reported blocked: no bank account")
    assert [wait.summary for wait in waits(scene.board)] == [
        "coder asks: Up or down? (on “Round tax”, parked)",
        "Take cards: no bank account",
    ]
