"""Each real CLI resumes its conversation: what it remembers, what it is charged, and its label."""

import json
from pathlib import Path

import psutil
import pytest

from tests.agents.clis import CLAUDE
from tests.support.model_server import TOKENS_A_REPLY, Drop, Pause, Refuse

END_OF_TURN = []
BUILD = {
    "entry": "agent",
    "workspace": "per-itinerary",
    "verify": ["test", "-e", "finished"],
    "merge": "review",
}


def runs_of(field):
    rows = sorted(field.ask("status")["runs"], key=lambda run: run["started_at"])
    return [field.details(run)["run"] for run in rows]


def the_task(field):
    [task] = field.tasks()
    return task


def task_is(field, state):
    field.until(lambda: the_task(field)["state"] in (state, "blocked", "review"), f"a task that is {state}")
    assert the_task(field)["state"] == state, the_task(field)


def lose_process(pid):
    """With its shim gone, nothing records how it ended."""
    psutil.Process(pid).parent().kill()


def remembers(script, text):
    return text in json.dumps(script.requests[-1])


@pytest.mark.parametrize("sandbox", [False, True], ids=["open", "sandboxed"])
def test_a_conversation_resumed_three_times_keeps_its_label_and_is_charged_once(field, cli, sandbox):
    field.open(cli, agent={"sandbox": sandbox}, pipelines={"build": BUILD}, taint={"private": ["plan.txt"]})
    crash = Pause(Drop())
    script = field.script(
        # A sandbox hides only the private files that exist when it starts.
        cli.shell("echo the plan is t''eal > plan.txt"),
        *(cli.shell("cat plan.txt && rm plan.txt"), Refuse(400, "Your credit balance is too low")),
        *(cli.shell("echo after the outage"), crash),
        *(cli.shell("echo after the crash | tee begun"), END_OF_TURN),
        [cli.shell("mv begun finished"), cli.mcp("tower", "report", summary="Moved.", outcome="done")],
    )
    itinerary = field.send(script, "build")
    field.until(lambda: field.events("runner.paused"), "the outage")
    script.relent()
    field.ask("probe")
    field.until(lambda: crash.reached, "the second run")
    field.until(lambda: sum(run["tokens"] or 0 for run in runs_of(field)) == 3 * TOKENS_A_REPLY, "its count")
    lose_process(field.runs(itinerary)[-1]["pid"])
    task_is(field, "review")

    runs = runs_of(field)
    assert [run["state"] for run in runs] == ["failed", "interrupted", "succeeded", "succeeded"]
    assert [event["reason"] for event in field.events("run.resumed")] == ["outage", "crash", "attempt"]
    assert [run["resumes"] for run in runs] == [None, *(run["id"] for run in runs[:-1])]
    assert {run["conversation"] for run in runs} == {runs[0]["conversation"]} != {None}
    assert remembers(script, "the plan is teal")
    assert remembers(script, "after the crash")
    assert runs[-1]["report"] == "Moved."
    assert [run["tokens"] / TOKENS_A_REPLY for run in runs] == [2, 1, 2, 2]
    assert sum(run["tokens"] for run in runs) == field.model.billed_tokens
    costs = [run["cost_usd"] for run in runs]
    assert costs == pytest.approx([costs[1] * replies for replies in (2, 1, 2, 2)])
    started_as = [event["taint"] for event in field.events("run.started")]
    assert started_as == ["public", "private", "private", "private"]
    assert {run["taint"] for run in runs} == {"private"}
    assert field.git("show", f"{the_task(field)['branch']}:finished") == "after the crash\n"


def blocked_task(field, cli, *later_steps):
    """A task whose one attempt fails its check."""
    field.open(cli, pipelines={"build": BUILD | {"max_attempts": 1}})
    script = field.script(cli.shell("echo remem''bered | tee begun"), END_OF_TURN, *later_steps)
    field.send(script, "build")
    task_is(field, "blocked")
    return script, the_task(field)["id"]


def kept_files(field):
    [run] = runs_of(field)
    places = (field.user_home, Path(field.home.conversations))
    files = (path for place in places for path in place.rglob("*.json*") if path.is_file())
    return [path for path in files if run["conversation"] in f"{path} {path.read_text(errors='replace')}"]


def assert_afresh(field, script, why):
    task_is(field, "review")
    [event], runs = field.events("run.afresh"), runs_of(field)
    assert why in event["why"]
    assert any(kind == "note" and event["why"] in text for kind, text in field.transcript(runs[-1]))
    assert runs[-1]["resumes"] is None
    assert runs[-1]["conversation"] not in (None, runs[0]["conversation"])
    assert not remembers(script, "remembered")
    assert sum(run["tokens"] or 0 for run in runs) == field.model.billed_tokens


def test_a_damaged_conversation_starts_afresh_and_says_so(field, cli):
    script, task = blocked_task(field, cli, cli.shell("touch finished"))
    for path in kept_files(field):
        path.write_text("damaged\n")
    assert field.tower("tell", task, "Finish it, please.").returncode == 0
    assert_afresh(field, script, "")
    assert remembers(script, "Finish it, please.")


def test_a_conversation_that_the_model_rejects_starts_afresh(field):
    script, task = blocked_task(field, CLAUDE, CLAUDE.shell("touch finished"))
    advance, refusal = script.advance, Refuse(400, "messages.1: malformed")
    script.advance = lambda request: refusal if "remembered" in json.dumps(request) else advance(request)
    assert field.tower("tell", task, "Finish it, please.").returncode == 0
    assert_afresh(field, script, "its CLI could not resume it")
    assert remembers(script, "Finish it, please.")
    assert [run["attempt"] for run in runs_of(field)] == [1, 1, 1]


def test_the_operator_can_ask_for_a_fresh_start(field):
    script, task = blocked_task(field, CLAUDE, CLAUDE.shell("touch finished"))
    assert field.tower("tasks", "retry", task, "--fresh").returncode == 0
    assert_afresh(field, script, "the operator asked")
