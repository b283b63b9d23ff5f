"""A task, from the backlog to the main branch."""

import json

from tests.agents.clis import CLAUDE


def test_a_false_claim_of_success_is_caught_and_the_next_attempt_is_merged(field):
    verify = ["sh", "-c", 'grep -q right cart.txt || { echo "the cart is $(cat cart.txt)"; exit 1; }']
    build = {"entry": "agent", "workspace": "per-itinerary", "verify": verify, "merge": "auto"}
    field.open(CLAUDE, pipelines={"build": build})
    done, end_of_attempt = CLAUDE.mcp("tower", "report", summary="The cart works.", outcome="done"), []
    script = field.script(
        *(CLAUDE.shell("echo wrong > cart.txt"), done, end_of_attempt),
        *(CLAUDE.shell("sed -i s/wrong/right/ cart.txt"), done),
    )
    assert field.tower("tasks", "add", "Fix the cart", "--body", script.cue).returncode == 0

    flown = field.tower("tasks", "run")

    assert flown.returncode == 0, flown
    [task] = json.loads(field.tower("tasks", "--json").stdout)
    assert (task["state"], task["attempts"]) == ("done", 2)
    assert script.heard("the cart is wrong")
    assert field.git("log", "--format=%s").splitlines() == ["Fix the cart", "Begin"]
    assert (field.work / "cart.txt").read_text() == "right\n"
