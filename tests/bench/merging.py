"""The merge queue beside verifying and merging each task in turn, and one task beside the bare git commands."""

import itertools
import os
import subprocess
import time

from tests.bench import large_repository
from tests.bench.rig import ahead, interleaved, soon, timed, within
from tests.bench.worktrees import CHANGED, git
from tests.support.backlog import Shop


def open_shop(rig, **keys):
    shop = Shop(rig.place(), **keys)
    rig.callback(shop.close)
    return shop.serve()


def settled(shop, states):
    """Wait until every task is in one of the states, asking seldom so as to take no time from the engine."""
    soon(lambda: time.sleep(0.2) or all(task["state"] in states for task in shop.tasks()), patience=600)
    return shop.tasks()


def in_turn(repository, folder, branches, check):
    """Merge as a careful script would, and return how many branches passed."""
    git(repository, "worktree", "add", "--quiet", "--detach", folder, "main")
    passed = 0
    for branch in branches:
        git(folder, "merge", "--quiet", "--squash", branch)
        git(folder, "commit", f"--message={branch}")
        if subprocess.run(check, cwd=folder).returncode == 0:
            commit = subprocess.check_output(["git", "-C", folder, "rev-parse", "HEAD"], text=True)
            git(repository, "merge", "--quiet", "--ff-only", commit.strip())
            git(repository, "branch", "--delete", "--force", branch)
            passed += 1
        else:
            git(folder, "reset", "--hard", "main")
    return passed


def ready_tasks(rig, culprit):
    """Return the seconds that each way takes. The culprit passes alone, and fails with what `main` has since."""
    count, slow = rig.size.merges, rig.place() / "slow"
    script = f"[ ! -e {slow} ] || sleep {rig.size.check_seconds}; [ ! -e work/{culprit} ] || [ ! -e newer ]"
    check = ["sh", "-c", script]
    shop = open_shop(rig, merge="review", verify=check, max_attempts=1)
    ids = [shop.add(f"task-{number}", f"write work/{number}") for number in range(count)]
    settled(shop, {"review"})
    branches = [shop.task(each)["branch"] for each in ids]
    shop.commit({"newer": ""})
    slow.touch()
    twin = rig.place() / "twin"
    subprocess.run(["cp", "-R", shop.folder, twin], check=True)

    began = time.time()
    shop.ask("tasks.approve", ids=ids)
    tasks = settled(shop, {"done", "blocked"})
    ours = max(task["changed_at"] for task in tasks) - began
    began = time.time()
    passed = in_turn(twin, twin.with_name("scratch"), branches, check)
    assert len(shop.merged()) == passed == count - (culprit is not None)
    return ours, {"verifying and merging each in turn": time.time() - began}


def queue(rig):
    work = f"merging {rig.size.merges} ready tasks, with a {rig.size.check_seconds} s check"
    yield ahead(work, *ready_tasks(rig, None), 8)
    yield ahead("the same, with one that breaks the check", *ready_tasks(rig, rig.size.merges * 2 // 3), 3)


def one_task(rig):
    """Neither side counts the agent's own work. The check is `true`, and both sides run it."""
    files = rig.size.tracked // 100
    tracked = {large_repository.tracked_file(number): f"{number}\n" for number in range(files)}
    shop, rounds = open_shop(rig, merge="auto", verify=["true"], files=tracked), itertools.count()
    marks = shop.notes / "began", shop.notes / "ended"

    def with_tower():
        key = f"task-{next(rounds)}"
        began = time.time()
        shop.add(key, f": >{marks[0]}", f"write {CHANGED}", "report done", f": >{marks[1]}")
        settled(shop, {"done"})
        working = marks[1].stat().st_mtime - marks[0].stat().st_mtime
        return shop.task(key)["changed_at"] - began - working

    def bare_commands(folder):
        git(shop.folder, "worktree", "add", "--quiet", "-b", "bench", folder)
        (folder / CHANGED).write_text("by hand\n")
        git(folder, "add", "--all")
        git(folder, "commit", "--message=Change")
        subprocess.run(["true"], cwd=folder, check=True)
        git(shop.folder, "merge", "--quiet", "--squash", "bench")
        git(shop.folder, "commit", "--message=Change")
        git(shop.folder, "worktree", "remove", "--force", folder)
        git(shop.folder, "branch", "--delete", "--force", "bench")

    def with_git():
        time.sleep(0.5)  # Tower may still be tidying up
        os.sync()
        return timed(bare_commands, rig.place() / "worktree")

    ours, theirs = interleaved(rig.size.rounds * 3, with_tower, with_git)
    work = f"Tower's own time for one task, from adding to merged, among {files:,} files"
    yield within(work, ours, "the bare git commands", theirs, 3)
