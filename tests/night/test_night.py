"""A night's work on two real projects, from `tower init` to the next morning: `make night`."""

from tests.agents.clis import CLAUDE
from tests.night.backlogs import OUTSIDE, QUESTION
from tests.night.model import price
from tests.night.morning import Morning
from tests.support.model_server import LONG_OUTPUT

FUEL_USD = 10
"""What `tower init` lets one attempt spend."""
RESERVE_USD = 50
"""What it lets the factory spend in a day."""
OVERSHOOT_USD = 2 * price(CLAUDE.model, LONG_OUTPUT)
MIDNIGHT = 80
"""About half of the replies that the Python project's tasks take."""


def test_a_python_project_merges_what_passes_and_holds_the_rest(python_night):
    night, operator = python_night, python_night.operator
    night.begin()
    # `tower init` offers this edit.
    operator.edit('merge = "review"', 'merge = "auto"')
    midnight = night.model.go_silent(after=MIDNIGHT)

    night.leave()
    merged_before = night.crash(midnight)
    night.until_settled()
    night.until_parked("coverage")

    assert set() < merged_before < night.merged()
    attempts = {key: task["attempts"] for key, task in operator.tasks().items()}
    assert sorted([attempts.pop("unicode"), attempts.pop("typed")]) == [1, 2]
    assert attempts.items() <= {task.key: task.attempts for task in night.tasks}.items()
    assert night.heard("slug", "FAILED test_inflection.py")
    assert night.heard("label", "It is not documented.")
    merged = {task.key: task.title for task in night.tasks if task.ends == "done"}
    night.check_main(merged)
    operator.sh(".venv/bin/python -c 'from inflection import TYPED, UNICODE'")
    night.check_nothing_got_out()
    spent = night.check_spending()

    with operator.screen() as terminal:
        morning = Morning(operator, terminal)
        waiting = [("Call", "outside.test"), ("Blocked", "Speed up ordinals")]
        morning.check_first_screen(merged=merged.values(), waiting=waiting, spent=spent)

        morning.open("Call", "outside.test", shows=f"http://{OUTSIDE}")
        morning.decide("3")
        night.until_state("coverage", "review")
        assert operator.tasks()["coverage"]["reason"] == "denied"
        morning.until_waiting(2)

        morning.open("Review", "Publish the coverage report", shows="def coverage(word)")
        morning.decide("y")
        morning.until_waiting(1)

        morning.open("Blocked", "Speed up ordinals", shows="24 failed")
        morning.press("r")
        night.until_state("ranks", "done")

    night.check_main(night.states())
    night.check_nothing_got_out()
    night.check_spending()


def test_a_node_project_under_the_factory_as_it_was_written_waits_for_review(node_night):
    night, operator, model = node_night, node_night.operator, node_night.model
    late = {key: model.script_of(key).may_begin for key in ("boxed", "symbols")}
    for may_begin in late.values():
        may_begin.clear()
    night.begin()

    night.leave()
    night.until_settled(but=late)
    night.until_parked("dates", "cycles")
    model.reviewer_logged_in = False
    late["boxed"].set()
    operator.until(lambda: "Log in to the CLI" in str(operator.ask("status")["notices"]), "the lapsed log-in")
    late["symbols"].set()
    night.until_parked("symbols")

    tasks = operator.tasks()
    assert night.states() == {task.key: task.ends for task in night.tasks}
    assert {key: task["attempts"] for key, task in tasks.items()} == {
        it.key: it.attempts for it in night.tasks
    }
    assert FUEL_USD <= tasks["cycles"]["spent_usd"] <= FUEL_USD + OVERSHOOT_USD
    night.check_main([])
    night.check_nothing_got_out()
    spent = night.check_spending()
    assert RESERVE_USD <= spent <= RESERVE_USD + OVERSHOOT_USD

    with operator.screen() as terminal:
        morning = Morning(operator, terminal)
        waiting = [
            ("Question", QUESTION),
            ("Budget", "Rework cycles"),
            ("Budget", "reserve"),
            ("Runner", "codex"),
        ]
        waiting += [("Review", task.title) for task in night.tasks if task.ends == "review"]
        waiting += [("Blocked", "Publish as an ES module")]
        morning.check_first_screen(merged=[], waiting=waiting, spent=spent)

        model.reviewer_logged_in = True
        morning.open("Runner", "codex", shows="Log in to the CLI")
        morning.press("y")

        morning.open("Budget", "reserve", shows="New reserve")
        morning.type("80")
        morning.press("Enter")
        night.until_state("boxed", "review")
        night.until_state("symbols", "review")

        morning.open("Question", QUESTION, shows=QUESTION)
        morning.type("Yes, as NaN is.")
        morning.press("C-s")
        night.until_state("dates", "review")
        assert night.heard("dates", "Yes, as NaN is.")

        morning.open("Budget", "Rework cycles", shows="Dollars to add")
        morning.type("5")
        morning.press("Enter")
        night.until_state("cycles", "review")

        # Once `arrays` has merged, `matrices` is built and comes for review too.
        approved = [task for task in night.tasks if task.key != "modules"]
        for task in approved:
            night.until_state(task.key, "review")
            morning.open("Review", task.title, shows=f"var {task.key} = require")
            morning.decide("y")
            night.until_state(task.key, "merging", "done")
        for task in approved:
            night.until_state(task.key, "done")

    night.check_main([task.key for task in approved])
    night.check_nothing_got_out()
    night.check_spending()
