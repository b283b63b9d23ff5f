"""A takeover opens the conversation in each real CLI's own screen, driven in tmux."""

import json
import time

import pytest

from tests.agents.airfield import PATIENCE
from tests.agents.clis import CLAUDE, KEY
from tests.support.model_server import TOKENS_A_REPLY, Pause
from tests.support.processes import is_alive, working_in
from tests.support.tmux import Tmux

_BETWEEN_KEYS = 0.4
BUILD = {
    "entry": "agent",
    "workspace": "per-itinerary",
    "verify": ["test", "-e", "cart.txt"],
    "merge": "review",
}
LOGGED_IN = {
    "home/.claude.json": {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY[-20:]]}},
    "home/.codex/auth.json": {"OPENAI_API_KEY": KEY},
}
TRUST = {
    "claude": ("Yes, I trust this repository", "Down", "Enter"),
    "codex": ("Trust and continue", "Enter"),
    "gemini": ("Do you trust the files", "Enter"),
    "copilot": ("Do you trust the files", "Enter"),
}
"""How each CLI asks about a folder that is new to it, and the keys that agree."""


def task_that_is(field, state):
    def row():
        [task] = field.tasks()
        return task["state"] == state and task

    return field.until(row, f"a task that is {state}")


def insist(field, terminal, cli, condition, line=None):
    """Enter a line until it has had its effect, since a CLI drops the keys that come while it starts or restarts.

    Its question about trust may come before or after it shows the conversation.
    """
    question, *agree = TRUST[cli.name]

    def attempt():
        if question in terminal.text:
            time.sleep(_BETWEEN_KEYS)
            terminal.press(*agree)
        elif condition():
            return True
        elif line:
            terminal.press("C-u")
            terminal.press("-l", line)
            time.sleep(_BETWEEN_KEYS)
            terminal.press("Enter")
        time.sleep(_BETWEEN_KEYS)
        return False

    try:
        field.until(attempt, f"the effect of {line!r}")
    except AssertionError as error:
        error.add_note(terminal.text)
        raise


@pytest.mark.no_shortcuts
def test_the_command_and_the_screen_open_the_conversation_and_the_agent_goes_on_from_it(field, cli):
    field.put(LOGGED_IN)
    field.open(cli, pipelines={"build": BUILD})
    thinking = Pause()
    script = field.script(cli.shell("echo marmalade > cart.txt"), thinking)
    field.tower("tasks", "add", "Cart", "--key", "cart", "--body", script.cue)
    field.until(lambda: thinking.reached, "the agent to be at work")
    [worktree] = field.root.glob("state/*/worktrees/itn-*[0-9a-f]")

    with Tmux(field.root, env=field.env, cwd=field.work, patience=PATIENCE) as terminal:
        terminal.tower("takeover", "cart")
        insist(field, terminal, cli, lambda: "Working on it." in terminal.text)
        programs = working_in(worktree)
    thinking.resume()

    task = task_that_is(field, "blocked")
    assert (task["reason"], task["files"]) == ("takeover", ["cart.txt"])
    assert programs
    assert not any(map(is_alive, programs))

    with Tmux(field.root / "tmp", env=field.env, cwd=field.work, patience=PATIENCE) as terminal:
        terminal.tower()
        terminal.expect("While you were away")
        terminal.press("Escape")
        terminal.expect("O Take over")
        terminal.press("O")
        terminal.expect("Take this work over?")
        terminal.confirm()
        insist(field, terminal, cli, lambda: "Working on it." in terminal.text)
        insist(field, terminal, cli, lambda: script.heard("quince"), "Use quince")
        terminal.expect("All done.")
        insist(field, terminal, cli, lambda: "Type a, v or b" in terminal.text, "/exit")
        replies = script.replies
        terminal.type("a")
        terminal.type("Carry on.")
        terminal.expect("back to its agent")
        assert task_that_is(field, "review")["attempts"] == 1

    first, second = sorted(field.ask("status")["runs"], key=lambda run: run["started_at"])
    assert second["resumes"] == first["id"]
    assert all(words in json.dumps(script.requests[-1]) for words in ("marmalade", "quince", "Carry on."))
    assert second["tokens"] == (script.replies - replies) * TOKENS_A_REPLY


def test_a_conversation_that_the_operator_opened_goes_on_with_the_workspaces_label(field):
    field.put(LOGGED_IN)
    field.open(CLAUDE)
    run = field.fly(field.script())
    assert run["taint"] == "public"

    with Tmux(field.root, env=field.env, cwd=field.work, patience=PATIENCE) as terminal:
        terminal.tower("takeover", run["id"])
        terminal.expect("Leave claude to say where the work goes")
    field.landed(run["itinerary"])
    field.tower("tell", run["id"], "Go on.")

    later = [each for each in field.landed(run["itinerary"]) if each["resumes"] == run["id"]]
    assert [each["taint"] for each in later] == ["internal"]
