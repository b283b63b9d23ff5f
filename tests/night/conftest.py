"""A project, its scripted model and its operator, with the steps that both nights share."""

from dataclasses import dataclass

import psutil
import pytest

from tests.agents.clis import CLAUDE, CODEX
from tests.installs.indexes import IndexServer
from tests.night.backlogs import NODE_TASKS, PYTHON_TASKS, Task
from tests.night.model import Model
from tests.night.operator import Operator
from tests.night.projects import NODE, PYTHON, REGISTRY, registry_pages
from tests.support.files import put

_EVENING = 5
"""Fewer replies than any task takes, so that none ends while the evening's screen is open."""


@dataclass
class Night:
    operator: Operator
    model: Model
    outside: IndexServer
    """The machine's proxy, which stands for the whole network."""
    tasks: list[Task]

    def begin(self):
        self.operator.install()
        assert "sandbox: on" in self.operator.sh("tower init")
        self.operator.sh("tower doctor")
        # This compresses the night, which has no ten minutes to wait.
        self.operator.edit('park_after = "10m"', 'park_after = "3s"')
        put(self.operator.root / "backlog.md", "".join(task.as_markdown() for task in self.tasks))
        self.operator.sh("tower tasks import ../backlog.md")

    def states(self):
        return {
            key: f"blocked: {task['reason']}" if task["state"] == "blocked" else task["state"]
            for key, task in self.operator.tasks().items()
        }

    def heard(self, key, text):
        """Whether the text reached the model, in a run of that task."""
        return any(text in str(request) for request in self.model.script_of(key).requests)

    def until_state(self, key, *states):
        self.operator.until(lambda: self.states()[key] in states, f"{key} to be {' or '.join(states)}")

    def until_settled(self, *, but=()):
        """Wait until each task is as the morning should find it. One that ends otherwise fails at once."""
        wanted = {task.key: task.ends for task in self.tasks if task.key not in but}

        def is_settled():
            states = self.states()
            ended = {key for key in wanted if states[key].startswith(("blocked", "done", "review"))}
            assert {key: states[key] for key in ended} == {key: wanted[key] for key in ended}
            return wanted.items() <= states.items()

        self.operator.until(is_settled, "the backlog to settle")

    def leave(self):
        """Open the screen, kill its engine, and close the terminal once it has started the next."""
        silence = self.model.go_silent(after=_EVENING)
        with self.operator.screen():
            self._until_next_engine(self._kill_engine(silence))
        silence.ended.set()

    def crash(self, silence):
        """Kill the engine while no screen is open, and start another as systemd would. Return what had merged."""
        self.operator.until(lambda: self.merged(), "the first merge")
        killed = self._kill_engine(silence)
        merged = self.merged()
        self.operator.sh("tower serve >../serve.log 2>&1 &")
        self._until_next_engine(killed)
        silence.ended.set()
        return merged

    def merged(self):
        return {key for key, state in self.states().items() if state == "done"}

    def until_parked(self, *keys):
        def are_parked():
            tasks = self.operator.tasks()
            return all((tasks[key]["detail"] or "").startswith("parked") for key in keys)

        self.operator.until(are_parked, f"{' and '.join(keys)} to be parked")

    def check_spending(self):
        """Return what Tower says that it spent, which is what the model billed."""
        spent = self.operator.ask("summary")["spent_usd"]
        assert spent == pytest.approx(self.model.billed_usd, abs=1e-4)
        assert set(self.model.billed) == {CLAUDE.model, CODEX.model}
        return spent

    def check_nothing_got_out(self):
        """The network has seen requests for packages, and nothing else."""
        assert {address.partition("/")[0] for address in self.outside.asked} <= {REGISTRY}
        assert self.outside.tunnels == []

    def check_main(self, merged):
        """The branch has one commit for each of the tasks, and passes the project's own tests."""
        sh, titles = self.operator.sh, [task.title for task in self.tasks if task.key in merged]
        assert sorted(sh("git log --format=%s main").splitlines()) == sorted(["Begin", *titles])
        assert sh("git status --short") == "?? factory.toml\n"
        sh(self.operator.project.test)

    def _kill_engine(self, silence):
        """Kill it while runs wait for the model, so that no reply is billed and then lost on its way."""
        operator = self.operator

        def all_wait():
            runs = [run for run in operator.ask("status")["runs"] if run["state"] == "running"]
            return 0 < len(runs) <= len(silence.unanswered)

        operator.until(lambda: silence.unanswered, "the model to go silent")
        operator.until(all_wait, "each run to wait for the model")
        killed = operator.ask("status")["pid"]
        psutil.Process(killed).kill()
        return killed

    def _until_next_engine(self, killed):
        self.operator.until(
            lambda: self.operator.ask("status")["pid"] not in (killed, None), "the next engine"
        )


def _night(tmp_path_factory, project, tasks):
    with Model(tasks) as model, IndexServer() as outside:
        outside.pages = registry_pages()
        operator = Operator(tmp_path_factory.mktemp(project.name), project, model.url, outside.url)
        try:
            yield Night(operator, model, outside, tasks)
        finally:
            operator.end_processes()


@pytest.fixture
def python_night(tmp_path_factory):
    yield from _night(tmp_path_factory, PYTHON, PYTHON_TASKS)


@pytest.fixture
def node_night(tmp_path_factory):
    yield from _night(tmp_path_factory, NODE, NODE_TASKS)
