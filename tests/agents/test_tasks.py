"""A task, from the backlog to the main branch."""

import json

from tests.agents.clis import CLAUDE, CODEX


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


def test_local_settings_stay_out_of_the_merge_when_a_task_stops_ignoring_them(field):
    field.put({"work/.gitignore": "AGENTS.override.md\n", "work/AGENTS.override.md": "Mine alone."})
    field.git("add", ".gitignore")
    field.git("commit", "--message", "Ignore")
    build = {"entry": "agent", "workspace": "per-itinerary", "verify": ["true"], "merge": "auto"}
    field.open(CODEX, pipelines={"build": build})
    script = field.script(
        CODEX.shell("echo dist > .gitignore && git add --all && git commit --message All"),
        CODEX.mcp("tower", "report", summary="Done.", outcome="done"),
    )
    field.tower("tasks", "add", "Tidy", "--body", script.cue)

    flown = field.tower("tasks", "run")

    assert flown.returncode == 0, flown
    assert script.heard("create mode 100644 AGENTS.override.md")
    assert field.git("show", "--format=%s", "--name-only").split() == ["Tidy", ".gitignore"]
