"""Parking on each CLI. A marker file, and a request at the test's own server, prove that a command ran."""

import psutil
import pytest

PRIVATE = {"taint": "private"}
PARKS = {"unanswered": "park", "park_after": "2s"}


def test_only_the_parked_call_that_was_allowed_passes_and_only_once(field, cli):
    field.open(cli, agent=PRIVATE, tower=PARKS)
    allowed, other = (cli.shell(field.fetch(name)) for name in ("marker-allowed", "marker-other"))
    script = field.script(allowed)
    itinerary = field.send(script)
    parked = field.run(itinerary, "parked")
    assert field.markers() == []
    assert not psutil.pid_exists(parked["pid"])

    # Only now, since a CLI that is being ended may still ask the model once more.
    script.go_on_with(other, allowed, allowed)
    # From here on a call waits for its answer, however slow the machine is.
    field.crash()
    field.open(cli, agent=PRIVATE, tower=PARKS | {"park_after": "10m"})
    field.answer("once")
    assert "marker-other" in str(field.prompt()["input"])
    field.answer("deny")
    assert "marker-allowed" in str(field.prompt()["input"])
    assert field.markers() == ["marker-allowed"]
    field.answer("deny")

    _, resumed = field.landed(itinerary)
    assert (resumed["state"], resumed["resumes"], resumed["taint"]) == ("succeeded", parked["id"], "private")
    assert script.heard("The operator allows it once")
    assert field.markers() == ["marker-allowed"]


@pytest.mark.no_shortcuts
def test_the_answer_to_a_parked_question_reaches_the_model(field, cli):
    field.open(cli, tower=PARKS)
    script = field.script(cli.mcp("tower", "help", question="Which way?"))
    itinerary = field.send(script)
    parked = field.run(itinerary, "parked")
    [question] = field.ask("status")["questions"]
    field.ask("answer", id=question["id"], text="By the river.")
    _, resumed = field.landed(itinerary)
    assert (resumed["state"], resumed["resumes"]) == ("succeeded", parked["id"])
    assert script.heard("By the river.")
