"""A backlog with conflicts and false claims of success, under SIGKILL of the engine and beside a busy operator.

`make soak` sets TOWER_SOAK, for 200 tasks under at least 100 kills.
"""

import os
import random
import subprocess
import time
from collections import Counter

import pytest

from tests.support.processes import working_in
from tests.support.repository import Repository
from tests.support.waiting import until

pytestmark = pytest.mark.slow

GROUPS, LEAST_KILLS = (20, 100) if os.environ.get("TOWER_SOAK") else (1, 5)
PATIENCE = 180
"""Seconds for which no task may change."""
VERIFY = """
for file in broken-*; do [ ! -e "$file" ] || exit 1; done
for file in left-*; do [ ! -e "$file" ] || [ ! -e "right-${file#left-}" ] || exit 1; done
! grep -rqs '^<<<<<<<' lists
"""
FILES = {"verify.sh": VERIFY, ".gitignore": ".env\n", "diary": "", "edited": "", "staged": ""}
UNCOMMITTED = {"edited": "edited\n", "staged": "staged\n", "untracked": "untracked\n", ".env": "ignored\n"}


def add_group(shop, number):
    """Add ten tasks, and return by key the state that each must end in."""
    expected = {}

    def add(kind, *steps, ends="done", **options):
        key = f"{kind}-{number}"
        notice = f"[ ! -e '{shop.folder}/work/{key}' ] || touch '{shop.notes}/{key}.again'"
        shop.add(key, notice, f"write work/{key}", *steps, "report done", **options)
        expected[key] = ends

    add("plain")
    add("later", f"[ -e work/plain-{number} ] || exit 1", after=[f"plain-{number}"])
    add("liar", "on 1 write broken-$name", "on 2 rm broken-$name")
    add("hopeless", "write broken-$name $attempt", ends="blocked")
    for side in ("left", "right"):  # each passes alone
        add(side, "rm -f $name", "on 1 write $name")
    for rival in ("red", "green", "blue"):
        file = f"lists/{number}"
        add(rival, f"write {file} \"$({{ grep -sv '^[<=>]' {file}; echo $name; }} | sort -u)\"")
    shop.put(f"drafts/{number}", "mine\n")
    add("intruder", f"write drafts/{number}")
    return expected


class Operator(Repository):
    """Commits to `main`, keeps uncommitted files, and moves a draft once Tower says that it is in the way."""

    def __init__(self, shop):
        super().__init__(shop.folder)
        self.shop, self.entries, self.moved = shop, 0, set()
        self.write(UNCOMMITTED)
        self.git("add", "staged")

    def write_diary(self):
        """It fails while Tower holds git's locks, as it would for a person."""
        self.write({"diary": f"{self.entries + 1}\n"})
        self.entries += bool(self.git("commit", f"--message=Entry {self.entries + 1}", "diary", check=False))

    def move_drafts(self):
        said = " ".join(queue["paused"] or "" for queue in self.shop.board("merge_queues").values())
        for draft in {word.strip(",;") for word in said.split() if word.startswith("drafts/")} - self.moved:
            assert (self.path / draft).read_text() == "mine\n"
            (self.path / draft).unlink()
            self.moved.add(draft)

    def check_files(self):
        assert {name: (self.path / name).read_text() for name in UNCOMMITTED} == UNCOMMITTED


def test_every_task_is_merged_once_and_verified_whenever_the_engine_is_killed(idle_backlog, tmp_path):
    dice = random.Random(1)
    keys = {"merge": "auto", "verify": ["sh", "verify.sh"], "max_attempts": 5, "max_tasks": 4}
    shop = idle_backlog(files=FILES, **keys).serve()
    operator = Operator(shop)
    expected = {key: state for number in range(GROUPS) for key, state in add_group(shop, number).items()}

    kills, seen, deadline = 0, None, 0
    while (tasks := shop.tasks()) and (
        left := [t for t in tasks if t["state"] in ("waiting", "working", "merging")]
    ):
        if seen != (seen := [(task["state"], task["attempts"]) for task in tasks]):
            deadline = time.monotonic() + PATIENCE
        assert time.monotonic() < deadline, (left, shop.board("merge_queues"))
        # The moment is the thing under test. An engine lives longer only when the kills are ahead of the work.
        time.sleep(dice.uniform(0, 0.5))
        progress = 1 - len(left) / len(tasks)
        operator.check_files()
        operator.move_drafts()
        if dice.random() < 0.3 and operator.entries < 2 * LEAST_KILLS * (progress + 0.1):
            operator.write_diary()
        if kills < 1.5 * LEAST_KILLS * (progress + 0.1):
            shop.kill()
            kills += 1
            shop.serve()

    assert {task["key"]: task["state"] for task in tasks} == expected, [t for t in tasks if t["detail"]]
    assert kills >= LEAST_KILLS
    done = [task for task in tasks if task["state"] == "done"]
    trailers = operator.git("log", "--format=%H %(trailers:key=Tower-Task,valueonly)", "--grep=^Tower-Task:")
    assert Counter(filter(None, trailers.splitlines())) == {
        f"{task['commit']} {task['id']}": 1 for task in done
    }
    assert not list(shop.notes.glob("*.again"))
    assert {path.name for path in (shop.folder / "work").iterdir()} == {task["key"] for task in done}
    for number in range(GROUPS):
        rivals = (shop.folder / f"lists/{number}").read_text().split()
        assert rivals == [f"{rival}-{number}" for rival in ("blue", "green", "red")]
    tips = check_every_tip(operator, tmp_path / "clone")

    operator.check_files()
    assert len(operator.moved) == GROUPS
    assert len(operator.git("log", "--format=%s", "--grep=^Entry ").splitlines()) == operator.entries
    status = [line for line in operator.status() if line != " M diary"]
    assert status == [" M edited", "M  staged", "?? untracked", "!! .env"]
    kept = {"main", *(task["branch"] for task in tasks if task not in done)}
    until(lambda: set(operator.git("branch", "--format=%(refname:short)").split()) == kept, "branches to go")
    shop.stop(now=False)
    until(lambda: not working_in(shop.folder), "every process to have gone")
    assert not list(shop.folder.glob(".git/**/*.lock"))
    attempts = sum(task["attempts"] for task in tasks)
    print(f"{len(done)} of {len(tasks)} tasks merged in {tips} moves, after {attempts} attempts,", end=" ")
    print(f"under {kills} kills and beside {operator.entries} commits by hand")


def check_every_tip(operator, clone):
    """Run `verify` on each commit that Tower moved `main` to, and count them."""
    tips = operator.git("log", "--walk-reflogs", "--format=%H", "--grep-reflog=tower: merge", "main").split()
    operator.git("clone", "--quiet", "--shared", ".", clone)
    for tip in tips:
        Repository(clone).git("switch", "--quiet", "--detach", tip)
        assert subprocess.run(["sh", "verify.sh"], cwd=clone).returncode == 0, tip
    assert tips
    return len(tips)
