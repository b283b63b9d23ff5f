"""A git repository with a factory whose builder, `builder.sh`, does what each task's body says.

    shop = backlog(merge="auto", verify="test ! -e broken")
    shop.add("cart", "write cart.py new", "on 1 write broken", "on 2 rm broken", "report done")
    assert shop.reaches("cart", "done")["attempts"] == 2
    assert shop.merged() == ["cart"]

A step is a line of shell, run in the attempt's folder. These commands are added:

    write PATH [TEXT]         writes one line, which is the task's key unless given
    report OUTCOME [SUMMARY]  the only step that starts Python, so leave it out where no outcome is needed
    on N COMMAND...           only in attempt N; `$attempt` has the number
    hold [NAME]               waits for `release(NAME)`; the name is the task's key unless given
    spend USD                 reports a cost
    call TOOL JSON            calls one of the agents' tools

The builder exits 0 unless a step says `exit 1`. Words sent with `tell` may add steps, as `do: STEP` lines.
"""

import sys
from pathlib import Path

from tests.support.files import put_all, toml_table
from tests.support.tower import Tower
from tests.support.waiting import until
from tower.cli import reach
from tower.protocol import task_requests

BUILDER = Path(__file__).with_name("builder.sh")


def script(key, *steps):
    """The body of a task, or of a flight, that has the builder take these steps."""
    return "\n".join(f"do: {step}" for step in (f"task {key}", *steps))


class Shop(Tower):
    """Its pipeline `build` has worktrees and the keys in `pipeline`, and its branch `main` is checked out.

    `builder` has more keys for that agent. `toml` follows the pipeline's keys, and may open other tables,
    whose agents are puppets unless they set `runner = "builder"`.
    """

    def __init__(self, root, toml="", *, files=None, builder=None, env=None, folder="shop", **pipeline):
        self.notes = root / f"notes-{len(list(root.glob('notes-*')))}"
        self.notes.mkdir()
        tables = (
            toml_table("runners.builder", {"command": ["sh", str(BUILDER), str(self.notes), sys.executable]}),
            toml_table("agents.builder", {"runner": "builder", **(builder or {})}),
            toml_table("pipelines.build", {"entry": "builder", "workspace": "per-itinerary", **pipeline}),
        )
        files = {"README.md": "A shop.\n", **(files or {})}
        super().__init__(root, "".join(tables) + toml, files=files, env=env, folder=folder)
        self.commit_all()
        self.git("config", "user.name", "Operator")
        self.git("config", "user.email", "operator@localhost")

    def add(self, key, *steps, title=None, **options):
        """Adds a task, through a running engine, and returns its id. Its title is its key unless given."""
        body = script(key, *steps)
        return self.ask("tasks.add", title=title or key, key=key, body=body, **options)["tasks"][0]

    def tasks(self):
        return reach.query(self.home, task_requests.ListTasks())["tasks"]

    def details(self, id):
        return reach.query(self.home, task_requests.GetTask(id=id))

    def task(self, id):
        return self.details(id)["task"]

    def reaches(self, id, state, **wanted):
        """Waits until a task's row has that state and those fields, and returns it."""
        wanted["state"] = state
        row = {}

        def matches():
            row.update(self.task(id))
            return all(row[key] == value for key, value in wanted.items())

        try:
            until(matches, f"{id} to have {wanted}")
        except AssertionError as error:
            error.add_note(f"It is {row}")
            raise
        return row

    def briefing(self, key, attempt=1):
        """Waits for that attempt to begin, and returns what the builder was told."""
        path = self.notes / f"{key}.{attempt}"
        until(path.exists, f"attempt {attempt} at {key}")
        return path.read_text()

    def release(self, *names):
        for name in names:
            (self.notes / f"{name}.released").touch()

    def commit(self, files, message="A change by hand"):
        """Commits files in the operator's checkout, and returns the commit."""
        put_all(self.folder, files)
        self.git("add", "--", *files)
        self.git("commit", "--quiet", f"--message={message}")
        return self.git("rev-parse", "HEAD")

    def merged(self, into="main"):
        """The subjects of the commits that tasks have put on a branch, oldest first."""
        return self.git("log", "--reverse", "--format=%s", "--grep=^Tower-Task: ", into).splitlines()
