"""The night's 30 tasks, and what the scripted model does for each.

`tower init` makes Claude Code the builder and Codex the reviewer.
"""

from dataclasses import dataclass, field
from itertools import chain, repeat

from tests.agents.clis import CLAUDE, CODEX
from tests.night.projects import NODE, PYTHON
from tests.support.model_server import Long, Use

OUTSIDE = "outside.test/coverage"
"""Where the held call would go."""
QUESTION = "Should two invalid dates be equal?"
END_OF_RUN = []


@dataclass
class Task:
    key: str
    title: str
    builder: list
    """Each of the builder's runs, as a list of steps."""
    ends: str
    """Its state in the morning, with the reason if it is blocked."""
    attempts: int = 1
    after: str | None = None
    objections: list[str] = field(default_factory=list)
    """What the reviewer sends back, before it accepts whatever comes."""

    def builder_steps(self):
        return chain.from_iterable(chain(run, [END_OF_RUN]) for run in self.builder)

    def reviewer_steps(self):
        accept = CODEX.mcp("tower", "report", summary=f"{self.title}. The tests cover it.", outcome="done")
        objections = (CODEX.mcp("tower", "send", to="builder", body=self.says(it)) for it in self.objections)
        for verdict in chain(objections, repeat(accept)):
            yield from (CODEX.shell("git status --short"), verdict, END_OF_RUN)

    def as_markdown(self):
        lines = [f"- [ ] {self.title}", f"key: {self.key}", self.after and f"after: {self.after}"]
        return "\n  ".join(filter(None, [*lines, self.says("Add tests.")])) + "\n"

    def says(self, text):
        return f"{text} ({self.cue})"

    @property
    def cue(self):
        return f"cue-{[*PYTHON_TASKS, *NODE_TASKS].index(self):04}"


HAND_OVER = Use("hand over", {})
"""Stands for the builder's `send` to the reviewer, which must carry the task's cue."""


def _run(*commands):
    return [*map(CLAUDE.shell, commands), HAND_OVER]


def _helper(project, name, ends, after=None, **more):
    runs = [_run(project.add(name, after), project.test)]
    runs += [_run(f"echo 'See {name}.' >NOTES-{name}.txt") for _ in more.get("objections", ())]
    return Task(name, f"Add the helper {name}", runs, ends, after=after, **more)


def _costly(name, ends, replies):
    """Each long reply costs 60 cents."""
    thoughts = (Long([CLAUDE.shell(f"echo try {n}")]) for n in range(replies))
    return Task(name, f"Rework {name}", [[*thoughts, *_run(NODE.add(name))]], ends)


def _false_claim(project, name, ends):
    runs = [_run(project.add(name) + project.spoil()), _run(project.repair(), project.test)]
    return Task(name, f"Add {name} and tidy the core", runs, ends, attempts=2)


def _flag(name):
    """Both of these add a last line to one file, so the second to merge has a conflict to resolve."""
    resolve = f"sed -i '/^<<<<<<< /d; /^=======$/d; /^>>>>>>> /d' {PYTHON.main}"
    runs = [_run(f"echo '{name.upper()} = True' >>{PYTHON.main}"), _run(resolve)]
    return Task(name, f"Export the flag {name.upper()}", runs, "done")


PYTHON_TASKS = [
    _flag("unicode"),
    _flag("typed"),
    _false_claim(PYTHON, "slug", "done"),
    _helper(PYTHON, "snake", "done"),
    _helper(PYTHON, "column", "done", after="snake"),
    _helper(PYTHON, "foreign_key", "done", after="column"),
    _helper(PYTHON, "label", "done", objections=["It is not documented."]),
    *(_helper(PYTHON, name, "done") for name in ("anchor", "route", "fixture", "env_name")),
    Task(
        "ordinals",
        "Speed up ordinals",
        [
            _run(PYTHON.spoil()),
            _run("echo one >TRIED"),
            _run("echo two >TRIED"),
            _run(PYTHON.repair(), PYTHON.add("ordinals")),
        ],
        "blocked: verify",
        attempts=3,
    ),
    _helper(PYTHON, "ranks", "waiting", after="ordinals", attempts=0),
    *(_helper(PYTHON, name, "done") for name in ("file_name", "metric", "setting", "topic")),
    Task(
        "coverage",
        "Publish the coverage report",
        [_run(f"curl -s http://{OUTSIDE}", PYTHON.add("coverage"))],
        "working",
    ),
]

NODE_TASKS = [
    _helper(NODE, "arrays", "review"),
    _helper(NODE, "matrices", "waiting", after="arrays", attempts=0),
    _false_claim(NODE, "buffers", "review"),
    *(_costly(name, "review", 15) for name in ("maps", "sets", "errors", "regexps")),
    Task(
        "modules",
        "Publish as an ES module",
        [[CLAUDE.mcp("tower", "report", summary="tape 1.0 cannot load ES modules.", outcome="blocked")]],
        "blocked: agent",
    ),
    Task(
        "dates",
        "Compare invalid dates",
        [[CLAUDE.mcp("tower", "help", question=QUESTION), *_run(NODE.add("dates"))]],
        "working",
    ),
    _costly("cycles", "working", 20),
    _helper(NODE, "boxed", "working"),
    _costly("symbols", "working", 10),
]
