"""What following open pull requests costs in calls to GitHub. The real `gh` needs a network namespace of its own."""

import json
import math
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.bench.rig import ROOT, row, soon
from tower.node.github.local import PAGE

LOOKS = 5


def following(rig):
    count = rig.size.runs
    argv = ["sh", "tests/github/offline", sys.executable, "-m", __name__, str(rig.place()), str(count)]
    calls = json.loads(subprocess.run(argv, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    if calls is None:
        print("Pull requests were not measured, as gh could not be installed.", file=sys.stderr)
        return
    pages = math.ceil(count / PAGE)
    yield row(
        f"a look at {count} open pull requests, while nothing changes",
        f"calls to GitHub: {calls:g}",
        f"pages of {PAGE}: {pages}",
        f"{calls / pages:.2f}×",
        "one for each page",
        calls <= pages,
    )


def _calls_in_a_look(folder, count):
    """An engine opens the pull requests itself. Git's requests to the remote count too."""
    from tests.github import account
    from tests.github.stand_in.server import GitHub
    from tests.support.backlog import Shop
    from tower.engine.tasks.pulls.worker import LOOK_EVERY

    if not (build := next(filter(account.is_installed, account.BUILDS), None)):
        return None
    for name in [name for name in os.environ if name.startswith(("GH_", "GITHUB_", "XDG_"))]:
        del os.environ[name]
    with GitHub(folder / "github") as github:
        os.environ |= account.log_in(github, folder / "home", build)
        with closing(Shop(folder, "[defaults]\nmax_runs = 999\n", merge="pull-request")) as shop:

            def look():
                shop.pass_time(LOOK_EVERY + 1)
                soon(lambda: shop.inside(lambda: shop.engine.lifetime.is_at_rest), 600)

            account.publish(github, shop.folder)
            shop.start()
            for number in range(count):
                shop.add(f"task-{number}", f"write file-{number}")
            soon(lambda: len(github.pulls) == count, 600)
            look()
            calls = []
            github.before = calls.append
            for _ in range(LOOKS):
                look()
            assert len(calls) >= LOOKS, "the engine did not look"
            assert all(task["state"] == "merging" for task in shop.tasks())
            return len(calls) / LOOKS


if __name__ == "__main__":
    print(json.dumps(_calls_in_a_look(Path(sys.argv[1]), int(sys.argv[2]))))
