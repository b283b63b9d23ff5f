"""The operator's everyday actions, each through the real engine."""

import pytest

from tests.support.processes import is_frozen
from tests.support.sources import Tracker, poll

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

FACTORY = """
    [agents.planner]
    [agents.coder]
    entry = true
    fuel_usd = 1.0
    [agents.tester]
    [pipelines.build]
    entry = "planner"
    flags = { slow = { description = "Run the slow tests" } }
    [[routes]]
    from = "planner"
    to = "coder"
    [templates.preview]
    command = ["{python}", "-u", "-m", "http.server", "{port}", "--bind", "127.0.0.1"]
    ready = "port"
"""


@pytest.fixture
def shop(tower):
    return tower(FACTORY)


async def test_a_new_flight_carries_its_lines_and_flags(screen, shop):
    async with screen(shop) as operator:
        await operator.press("n")
        await operator.sees("[ ] slow  Run the slow tests")
        await operator.press("enter")
        await operator.type("a\nb")
        await operator.press("tab", "space", "ctrl+s")
        await operator.sees("▾ build  a b", "1 flying")
    planner = shop.puppet("planner")
    assert planner.flights == [{"from": "operator", "body": "a\nb"}]
    assert '"slow": true' in planner.sh('cat "$TOWER_FLIGHT"')[1]


async def test_a_refused_flight_stays_in_its_form_with_the_reason(screen, shop):
    shop.ask("ground_stop.engage")
    async with screen(shop) as operator:
        await operator.press("n", "enter", "h", "i", "ctrl+s")
        await operator.until(lambda: operator.app.screen.complaint.display)
        assert "Ground Stop" in str(operator.app.screen.complaint.content)
        assert operator.app.focused.text == "hi"


async def test_a_run_is_read_cancelled_and_retried(screen, shop):
    coder = shop.fly("coder", "round the tax")
    async with screen(shop) as operator:
        await operator.sees("● coder")
        await operator.press("down", "enter")
        await operator.sees("A run of coder", "Briefing", "You are coder")
        await operator.press("escape", "x")
        await operator.sees("Cancel it")
        await operator.press("enter")
        await operator.no_longer_sees("Cancel it")
        assert coder.row["state"] == "running"
        await operator.press("x")
        await operator.choose("Cancel it")
        await operator.sees("■ coder", "r Retry")
        await operator.press("r")
        await operator.choose("Retry")
        await operator.sees("attempt 2")


async def test_an_itinerary_out_of_fuel_is_refuelled(screen, shop):
    coder = shop.fly("coder")
    coder.spend(1.5)
    async with screen(shop) as operator:
        await operator.sees("coder has spent its fuel", "held for fuel", "$1.50 of $1")
        await operator.press("g", "x", "enter")
        await operator.sees("write a number above zero")
        await operator.press("backspace", "2", "enter")
        await operator.sees("$1.50 of $3")
        await operator.until(lambda: not is_frozen(coder.row["pid"]))


async def test_a_spent_reserve_is_raised_in_the_factory_file(screen, tower):
    shop = tower(f"{FACTORY}[reserve]\nfuel_usd = 0.5\n")
    coder = shop.fly("coder")
    coder.spend(0.75)
    async with screen(shop) as operator:
        await operator.sees("has spent its reserve")
        await operator.press("g", "0", "enter")
        await operator.sees("write more than the $0.75 spent")
        await operator.press("2", "enter")
        await operator.until(lambda: not is_frozen(coder.row["pid"]))
    assert "[reserve]\nfuel_usd = 2.0\n" in shop.file.read_text()


async def test_a_live_run_is_told_something(screen, shop):
    coder = shop.fly("coder")
    async with screen(shop) as operator:
        await operator.sees("● coder", "m Tell")
        await operator.press("m", "ctrl+s")
        await operator.sees("write a message")
        await operator.press("p", "ctrl+s")
        await operator.sees("Sent.")
        assert coder.call("status")["messages"] == ["p"]
        await operator.sees("Message 1 from the operator: p")


async def test_a_question_is_answered(screen, shop):
    answer = shop.fly("coder").later("help", question="Pence or pounds?")
    async with screen(shop) as operator:
        await operator.sees("coder asks: Pence or pounds?")
        await operator.press("g", "p", "ctrl+s")
        await operator.until(answer.done)
    assert answer.result() == {"answer": "p"}


async def test_a_refusal_shows_in_place_and_offers_its_route(screen, shop):
    coder = shop.fly("coder")
    coder.call("send", to="tester", body="")
    async with screen(shop) as operator:
        await operator.click("✗ coder → tester  no route", times=2)
        await operator.choose("Add this route")
        await operator.sees("The factory file now has coder → tester")
    assert coder.send("tester")


async def test_a_transcript_follows_keeps_colour_collapses_progress_and_is_searched(screen, shop):
    coder = shop.fly("coder")
    async with screen(shop) as operator:
        await operator.sees("t Transcript")
        await operator.press("t")
        coder.order(
            r"echo needle; seq 200; seq 10000 | tr '\n' '\r'; printf '\n\033[31mred\033[2J\033]0;x\007 end\n'"
        )
        await operator.sees("red end", "10000")
        assert "9999" not in operator.text
        assert dict(operator.app.main.deck.pane.lines.rows[-1])["red end"].color.number == 1
        await operator.type("/needle\n")
        await operator.sees("│ needle", "f follows")
        await operator.press("escape")
        await operator.sees("red end")
        await operator.press("escape")
        await operator.sees("Scent field")


async def test_scents_are_sorted_filtered_marked_and_cleared(screen, shop):
    coder = shop.fly("coder")
    coder.call("claim", target="zebra.py")
    async with screen(shop) as operator:
        await operator.sees("CLAIMED  zebra.py")
        await operator.press("tab", "m", "ctrl+u")
        await operator.type("ant.py\n")
        await operator.sees("AVOID    ant.py")
        assert operator.text.index("zebra.py") < operator.text.index("ant.py")
        await operator.press("o")
        await operator.until(lambda: operator.text.index("ant.py") < operator.text.index("zebra.py"))
        await operator.type("/zeb\n")
        await operator.no_longer_sees("ant.py")
        await operator.press("x")
        await operator.choose("Clear")
        await operator.sees("Nothing matches")
    assert shop.scents() == {("avoid", "ant.py"): 1.0}


async def test_a_scent_fades_on_the_screen_without_a_word_from_the_engine(screen, shop):
    shop.fly("coder").call("claim", target="cart.py")
    claimed_at = shop.clock.now()
    async with screen(shop) as operator:
        operator.app.desk.now = lambda: claimed_at
        await operator.sees("─ 2.0")
        operator.app.desk.now = lambda: claimed_at + 600
        await operator.sees("── 1.0")


async def test_friction_is_counted_by_signal_and_agent_over_each_window(screen, shop):
    async with screen(shop) as operator:
        shop.fly("coder").exit(1)
        await operator.sees("run failed", "│ AGENT", "1 in 15 minutes")
        await operator.press("shift+tab", "v")
        await operator.sees("1 in an hour")


async def test_choosing_an_agent_on_the_map_keeps_the_rest_to_it(screen, shop):
    shop.fly("coder", "first errand")
    shop.send("build", "second errand")
    async with screen(shop) as operator:
        await operator.sees("first errand", "second errand", "│ ● coder")
        await operator.until(lambda: operator.app.main.deck.panes["routes"].size.height > 6)
        await operator.pilot.pause()
        await operator.click("● coder")
        await operator.no_longer_sees("second errand")
        await operator.sees("only coder", "first errand", "gated only when it asks")
        await operator.press("escape", "v")
        await operator.sees("second errand", "Routes: build")
        await operator.no_longer_sees("tester")


async def test_a_service_goes_through_its_verbs(screen, shop):
    async with screen(shop) as operator:
        await operator.press("s")
        await operator.sees("No services yet.")
        await operator.press("+", "enter", "a", "enter")
        await operator.sees("preview.a", "asleep", "r Start")
        await operator.press("r")
        await operator.sees("● live", "Serving HTTP", "x Stop")
        await operator.press("x")
        await operator.choose("Stop")
        await operator.sees("◆ held", "live → held")
        await operator.press("X")
        await operator.choose("Retire")
        await operator.sees("■ retired")


async def test_the_other_views_show_spend_events_and_the_report(screen, shop):
    shop.fly("coder").spend(0.25)
    async with screen(shop) as operator:
        await operator.press("$")
        await operator.sees("(no pipeline)", "$0.25 in a day")
        await operator.click("Events")
        await operator.sees("run.started", "itinerary.opened")
        await operator.press("p")
        await operator.sees("Pipeline build", "gated only when it asks")
        await operator.press("escape")
        await operator.sees("Scent field")


async def test_a_change_made_in_flight_is_listed_and_applied(screen, shop):
    shop.fly("coder")
    async with screen(shop) as operator:
        shop.rewrite(FACTORY + "oops")
        await operator.sees("factory.toml:", "The last good factory stays in use.")
        shop.rewrite(FACTORY + "[agents.stowaway]\n")
        await operator.sees("The factory has changed")
        await operator.press("g")
        await operator.sees("• ", "stowaway")
        await operator.choose("Apply")
        await operator.sees("○ stowaway")


async def test_typing_in_a_new_flight_goes_to_its_message_and_an_empty_one_is_questioned(screen, shop):
    async with screen(shop) as operator:
        await operator.press("n", "down", "ctrl+s")
        await operator.sees("the message is empty")
        await operator.burst(*"Fix")
        await operator.type(" it")
        await operator.press("ctrl+s")
        await operator.sees("1 flying")
    assert shop.puppet("coder").flights == [{"from": "operator", "body": "Fix it"}]


async def test_each_thing_that_waits_can_be_reached_and_an_answer_keeps_its_draft(screen, shop):
    asked = shop.fly("coder").later("help", question="Round up?")
    shop.fly("coder").spend(1.0)
    async with screen(shop) as operator:
        await operator.sees("2 WAITING")
        await operator.press("g", "down", "enter")
        await operator.sees("Dollars to add")
        await operator.press("escape", "g", "enter")
        await operator.sees("Your answer")
        await operator.press("Y", "escape", "g", "enter")
        await operator.sees("^s Answer")
        await operator.press("e", "s", "ctrl+s")
        await operator.until(asked.done)
    assert asked.result() == {"answer": "Yes"}


async def test_deferred_work_has_a_row_that_can_be_cancelled(screen, shop):
    coder = shop.fly("coder")
    coder.call("defer", after="1h", body="Look again")
    coder.exit()
    async with screen(shop) as operator:
        await operator.click("deferred until")
        await operator.press("x")
        await operator.choose("Cancel it")
        await operator.no_longer_sees("Look again")
    assert shop.status()["flights"] == []


async def test_a_failed_itinerarys_own_row_retries_what_failed(screen, shop):
    shop.fly("coder").exit(1)
    async with screen(shop) as operator:
        await operator.sees("r Retry")
        await operator.press("r")
        await operator.choose("Retry")
        await operator.sees("1 flying")
    assert shop.puppet("coder").row["attempt"] == 2


async def test_a_paused_runners_dialog_names_its_fallback(screen, tower):
    runner = '[runners.cli]\ncli = "claude"\nprogram = "./no"\nfallback = "puppet"'
    shop = tower(f'[agents.coder]\nentry = true\nrunner = "cli"\n{runner}')
    shop.fly("coder")
    async with screen(shop) as operator:
        await operator.sees("◆ The runner cli is paused, and its work flies on puppet.")
        await operator.press("g")
        await operator.sees("Its flights and tasks fly on puppet.")


async def test_a_paused_runner_is_shown_on_its_flights_and_tried_from_its_banner(screen, tower):
    shop = tower(
        '[agents.coder]\nentry = true\nrunner = "cli"\n[runners.cli]\ncli = "claude"\nprogram = "./no"'
    )
    shop.send("coder")
    async with screen(shop) as operator:
        await operator.sees("◆ The runner cli is paused. Claude Code was not found")
        await operator.until(lambda: any("○ coder" in row and "cli is" in row for row in operator.rows))
        await operator.press("g")
        await operator.choose("Try now")
        await operator.until(lambda: shop.events("runner.paused")[1:])


async def test_a_sources_task_shows_its_url_and_its_failure_shows_until_it_passes(screen, tower, tmp_path):
    tracker = Tracker(tmp_path / "tracker")
    tracker.lists({"key": "7", "title": "[b]Round[/b]", "url": "https://tracker.test/7"})
    shop = tower(f'[agents.a]\n[pipelines.build]\nentry = "a"\n{tracker.table()}')
    poll(shop)
    tracker.does("echo '[red]Bad credentials' >&2; false")
    poll(shop)
    async with screen(shop) as operator:
        await operator.press("b")
        await operator.sees("The source of build fails", "[b]Round[/b]", "https://tracker.test/7")
        await operator.sees("[red]Bad credentials")
        tracker.lists()
        poll(shop)
        await operator.no_longer_sees("The source of build fails")
