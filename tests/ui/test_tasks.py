"""The Tasks view, on a board that the test moves. `test_reviewing.py` uses the real engine."""

import pytest

from tests.support.hostile import HOSTILE, is_harmless
from tests.support.scenes import NOW
from tests.ui import backlogs, states
from tower.ui import review
from tower.ui.dialogs.gate import GatePrompt
from tower.ui.tasks import rows

pytestmark = pytest.mark.anyio


@pytest.fixture
def scene(tmp_path):
    return backlogs.morning(tmp_path)


async def open_tasks(operator):
    await operator.press("b")
    await operator.sees("# Round once")


def test_what_needs_the_operator_is_listed_first_and_waiting_tasks_as_they_will_start(scene):
    scene.task("urgent", "waiting", priority=5)
    listed = [task["id"] for group in rows.grouped(scene.board.tasks.values()).values() for task in group]
    assert listed == ["tax", "stock", "euro", "csv", "search", "urgent", "docs", "wrap"]


async def test_an_approval_is_of_the_task_and_the_commit_in_view_however_the_list_moves(screen, scene):
    async with screen(scene, (80, 24)) as operator:
        await open_tasks(operator)
        scene.update("search", state="review", changed_at=0.0, tip="other")
        await operator.sees("REVIEW 3")
        await operator.press("y")
        await operator.sees("Approved “Fix the rounding of tax”", "Task: stock")
        scene.run("run-1", "builder", "itn-1", 5, "Edit stock.py")
        scene.update("stock", state="working", itineraries=["itn-1"])
        await operator.sees("WORKING 1", "Task: stock", "● builder  Edit stock.py")
        await operator.press("y")
        await operator.burst("home", "y")
        await operator.sees("Not approved")
    assert [(change.ids, change.tip) for change in scene.changes] == [(["tax"], "tax-tip")]


async def test_a_diff_that_has_just_appeared_or_is_hidden_cannot_be_approved(screen, scene, monkeypatch):
    async with screen(scene) as operator:
        await open_tasks(operator)
        await operator.press("z")
        await operator.no_longer_sees("# Round once")
        await operator.press("y")
        await operator.sees("in view.")
        monkeypatch.setattr(review, "SEEN_AFTER", 600)
        scene.patches["newer"] = backlogs.PATCH.replace("Round once", "Round never")
        scene.update("tax", tip="newer")
        await operator.press("z")
        await operator.sees("# Round never", "has a new diff")
        await operator.press("y")
        await operator.sees("appeared.")
    assert scene.changes == []


async def test_comments_outlast_a_move_and_a_refusal_and_go_back_with_their_lines(screen, scene):
    async with screen(scene) as operator:
        await open_tasks(operator)
        await operator.burst("enter")
        await operator.burst("]", "c")
        await operator.press("A", "ctrl+s")
        await operator.burst("end", "k", "c")
        await operator.press("B", "ctrl+s")
        await operator.sees("» B", "2 unsent comments")
        await operator.press("escape", "j")
        await operator.sees("Task: stock", "»2")
        await operator.press("k", "q")
        await operator.sees("Quitting loses 2 comments")
        scene.refusal = "tax is being worked"
        await operator.press("escape", "t", "C", "ctrl+s")
        await operator.sees("✗ tax is being worked")
        scene.refusal = None
        await operator.press("escape", "t", "ctrl+s")
        await operator.no_longer_sees("»2")
    [told] = scene.changes
    quoted = "tests/test_cart.py:1\n> def test_tax_is_rounded_once():"
    assert (told.id, told.text) == ("tax", f"C\n\nlogo.png\nA\n\n{quoted}\nB")


async def test_dropping_and_reverting_ask_first_and_keep_to_their_task(screen, scene):
    async with screen(scene) as operator:
        await open_tasks(operator)
        await operator.press("x", "enter")
        await operator.burst("j", "x")
        await operator.sees("Drop “Warn when stock is low”?")
        scene.update("stock", state="merging")
        await operator.press("left", "enter", "end", "u")
        await operator.sees("Revert “Add a gift wrap option”?")
        await operator.press("left", "enter")
        await operator.until(lambda: scene.changes[1:])
    assert [(each.op, vars(each)) for each in scene.changes] == [
        ("tasks.drop", {"ids": ["stock"]}),
        ("tasks.revert", {"id": "wrap"}),
    ]


async def test_a_paused_queue_shows_its_cause_and_can_be_resumed(screen, scene):
    async with screen(scene.pause("main fails its check")) as operator:
        await operator.sees("Merging into main is paused: main fails its check")
        await open_tasks(operator)
        await operator.burst("j", "j", "j")
        await operator.sees("‖ paused", "The merge queue is paused: main fails its check", "r Retry")
        await operator.press("g", "a")
        await operator.choose("Retry")
        await operator.until(lambda: scene.changes)
    assert (scene.changes[0].op, scene.changes[0].ids) == ("tasks.retry", ["csv"])


async def test_a_task_says_that_approval_pushes_it_and_how_its_pull_request_stands(screen, scene):
    async with screen(scene, (80, 24)) as operator:
        await open_tasks(operator)
        scene.update("tax", remote="origin", taint="private", untrusted=True)
        await operator.sees("tax    private", "y Approve and push", "origin/main")
        scene.update("tax", state="merging", pull_request="https://example.com/pull/31")
        await operator.sees("#31 +", "https://example.com/pull/31")
        scene.update("tax", pull_fault="[b]HTTP 502")
        await operator.sees("! 1 pull request stalled: [b]HTTP 502")
        await operator.press("r")
        await operator.sees("Retrying")
        scene.update("tax", pull_fault=None)
        await operator.no_longer_sees("stalled")
    assert [change.ids for change in scene.changes] == [["tax"]]


async def test_unseen_work_is_summed_up_once_and_a_later_prompt_opens_over_it(screen, tmp_path):
    scene = states.unseen_work(tmp_path)
    async with screen(scene) as operator:
        await operator.sees("While you were away", "1 merged", "3 for you", "failed 3 times", "GROUND STOP")
        scene.prompt(task_title="Search by colour").update("search")
        await operator.prompt()
        await operator.sees("Task        Search by colour")
        await operator.press("l")
        await operator.until(lambda: not isinstance(operator.app.screen, GatePrompt))
        await operator.press("a")
        await operator.sees("Task: tax", "publisher wants shell", "data (on “Search by colour”)")
    scene.board.prompts.clear()
    async with screen(scene) as operator:
        await operator.sees("3 WAITING FOR YOU")
        scene.update("search", state="blocked")
        await operator.sees("“Search by colour” is blocked.")
        assert operator.app.screen is operator.app.main


async def test_an_attempt_whose_checks_failed_is_not_shown_as_a_success(screen, scene):
    for id in ("first", "second"):
        scene.itinerary(id, "Show prices in euros", 9, task="euro", state="succeeded", ended_at=NOW)
    scene.board.tasks["euro"]["itineraries"] = ["first", "second"]
    scene.scent("claimed", "prices.py", 2.0, "builder", tasks=["euro-task"])
    async with screen(scene) as operator:
        await operator.sees("✗ blocked", "○ tried again", "euro-task", "Tasks 3")
        assert "succeeded" not in operator.text


async def test_a_task_says_why_it_was_tried_again_and_that_it_is_being_checked(screen, scene):
    attempt = {"state": "succeeded", "fault": None, "reports": [], "spent_usd": None, "node": None}
    scene.attempts = [{**attempt, "cause": cause} for cause in (None, "it conflicts with [b]")]
    scene.itinerary("second", "Search by colour", 9, task="search", state="succeeded", ended_at=NOW)
    scene.board.tasks["search"]["itineraries"] = ["first", "second"]
    async with screen(scene, (160, 90)) as operator:
        await open_tasks(operator)
        await operator.burst("j", "j", "j", "j")
        await operator.sees("2. ○ finished", "Why: it conflicts with [b]", "Tower is checking the work")
        assert operator.text.count("✓ passed") == 2


async def test_a_new_task_goes_to_a_pipeline_that_merges_unless_another_is_chosen(screen, scene):
    pipelines = scene.board.factory["pipelines"]
    pipelines.insert(0, {**pipelines[0], "name": "report", "merges": False})
    async with screen(scene) as operator:
        await operator.press("b", "+", "A", "ctrl+s")
        await operator.until(lambda: scene.changes)
    assert scene.changes[0].pipeline == "build"


async def test_a_tasks_text_stays_text(screen, tmp_path):
    scene = backlogs.BacklogScene(tmp_path)
    scene.task(HOSTILE, "review", HOSTILE, detail=HOSTILE, report=HOSTILE, into=HOSTILE)
    async with screen(scene, (160, 40)) as operator:
        await open_tasks(operator)
        for key, shown in (("x", "Drop “[/bold]"), ("E", "Edit “[/bold]"), ("S", "◆ [/bold][@click")):
            await operator.press(key)
            await operator.sees(shown)
            assert is_harmless(operator.text)
            await operator.press("escape")


async def test_a_long_backlog_builds_only_the_rows_in_view(screen, scene, monkeypatch):
    built, note = set(), rows.note
    monkeypatch.setattr(rows, "note", lambda board, task: built.add(task["id"]) or note(board, task))
    for number in range(10_000):
        scene.task(f"t{number}", "waiting")
    async with screen(scene, (80, 24)) as operator:
        await operator.press("b", "end", "k")
        await operator.sees("Task: t9999", "10,006 open tasks")
    assert len(built) < 60
