"""Opening and closing a worktree of the large repository, beside git alone."""

import json
import os
import subprocess
import time
from statistics import median

from tests.bench import large_repository
from tests.bench.rig import timed, within

CHANGED = large_repository.tracked_file(0)


def git(folder, *arguments):
    who = ("-c", "user.name=Bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0")
    subprocess.run(["git", *who, "-C", folder, *arguments], check=True, capture_output=True)


def with_git(repository, folder):
    def close():
        git(folder, "add", "--all")
        git(folder, "commit", "--message=Change")
        git(repository, "worktree", "remove", "--force", folder)

    os.sync()
    opened = timed(git, repository, "worktree", "add", "--quiet", "-b", "bench", folder)
    (folder / CHANGED).write_text("changed\n")
    closed = timed(close)
    git(repository, "branch", "--delete", "--force", "bench")
    return opened, closed


def with_tower(repository, shop):
    """Timed by the engine's events: up to the start of the run, and from its end."""
    os.sync()  # a backlog would have the new files written out early, and those take far longer to delete
    key = shop.send("build")
    deadline = time.monotonic() + 600
    while not shop.itinerary(key)["ended_at"]:
        assert time.monotonic() < deadline, "a benchmark waited too long"
        time.sleep(0.25)  # seldom, so that asking takes no time from git
    at = {event["kind"]: event["at"] for event in shop.events() if event.get("itinerary") == key}
    git(repository, "branch", "--delete", "--force", shop.ended(key)["branch"])
    return at["run.started"] - at["itinerary.opened"], at["itinerary.ended"] - at["run.ended"]


def open_and_close(rig):
    repository = large_repository.large(rig.size)
    pipeline = '[pipelines.build]\nentry = "a"\nworkspace = "per-itinerary"'
    command = ["sh", "-c", f"echo changed > {CHANGED}"]
    shop = rig.flying(command, f"work_dir = {json.dumps(str(repository))}\n{pipeline}").serve()
    rounds = [
        (*with_tower(repository, shop), *with_git(repository, rig.place() / "worktree"))
        for _ in range(rig.size.rounds)
    ]
    opened, closed, git_opened, git_closed = map(median, zip(*rounds, strict=True))
    files = f"{rig.size.tracked:,} files"
    yield within(f"opening a worktree of {files}", opened, "git alone", git_opened, 1.3)
    yield within("closing it with one change", closed, "git alone", git_closed, 1.3)
