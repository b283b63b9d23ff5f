"""One real CLI runs out of quota, and another finishes its tasks."""

import json

from tests.agents.clis import CLAUDE, CODEX
from tests.support.model_server import Refuse


def test_ten_tasks_finish_on_the_fallback_when_the_quota_runs_out_among_them(field):
    def steps(n):
        """Two tasks finish, the next two are cut off after an edit, and the rest get no reply from Claude."""
        if n < 2:
            yield CLAUDE.shell(f"echo claude > task-{n}")
            yield CLAUDE.mcp("tower", "report", summary="Done.", outcome="done")
            return
        if n < 4:
            yield CLAUDE.shell(f"echo claude > task-{n}")
        yield CODEX.shell(f"echo codex >> task-{n}")
        yield CODEX.mcp("tower", "report", summary="Done.", outcome="done")

    def with_a_quota(script, replies):
        advance = script.advance

        def metered(request):
            is_spent = request["model"] == "claude-sonnet-4-5" and script.replies >= replies
            return Refuse(400, "Your credit balance is too low") if is_spent else advance(request)

        script.advance = metered

    url = field.model.url
    claude = {"cli": "claude", "env": CLAUDE.env(url), "env_from": [CLAUDE.key_name], "fallback": "codex"}
    codex = {"cli": "codex", "env_from": [CODEX.key_name], "model": "gpt-5.2"}
    build = {
        "entry": "agent",
        "workspace": "per-itinerary",
        "verify": ["true"],
        "merge": "auto",
        "max_tasks": 2,
    }
    field.open(
        CLAUDE,
        agent={"model": "claude-sonnet-4-5"},
        runners={"claude": claude, "codex": codex},
        pipelines={"build": build},
    )
    scripts = [field.model.script(steps(n)) for n in range(10)]
    for n, script in enumerate(scripts[2:], 2):
        with_a_quota(script, replies=n < 4)
    field.put({"backlog.json": [{"title": f"Task {n}", "body": it.cue} for n, it in enumerate(scripts)]})
    assert field.tower("tasks", "import", str(field.root / "backlog.json")).returncode == 0

    flown = field.tower("tasks", "run")

    assert flown.returncode == 0, flown
    tasks = json.loads(field.tower("tasks", "--json").stdout)
    assert [(task["state"], task["attempts"]) for task in tasks] == [("done", 1)] * 10
    made = [(field.work / f"task-{n}").read_text().split() for n in range(10)]
    assert made == [["claude"]] * 2 + [["claude", "codex"]] * 2 + [["codex"]] * 6
    assert scripts[3].heard("was cut off")
    assert set(field.model.billed) == {"claude-sonnet-4-5", "gpt-5.2"}
    assert len(field.events("runner.fell_back")) == 8
