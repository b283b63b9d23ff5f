"""Tasks that are ready to merge without having been flown, and a check that a test controls."""

import subprocess

from tests.support.waiting import until
from tower.rules.tasks.records import TaskState

_CHECK = """
git rev-parse HEAD >>"$1/checked"
while [ -e "$1/hold" ]; do sleep 0.02; done
if rm "$1/flake" 2>/dev/null || [ -e "$1/down" ]; then echo "the network is down"; exit 1; fi
if [ -e broken ]; then cat broken; exit 1; fi
"""


class MergeRig:
    """Its check fails on a tree with a file `broken`, and obeys the flags `hold`, `down` and `flake`."""

    def __init__(self, idle_backlog, folder, toml="", **options):
        self.flags = folder
        self.shop = idle_backlog(toml, merge="review", **{"verify": self.check, **options}).start()

    @property
    def check(self):
        (self.flags / "check.sh").write_text(_CHECK)
        return ["sh", str(self.flags / "check.sh"), str(self.flags)]

    def set(self, flag):
        (self.flags / flag).touch()

    def clear(self, flag):
        (self.flags / flag).unlink()

    def checked(self):
        """The commits whose checks have begun."""
        path = self.flags / "checked"
        return path.read_text().split() if path.exists() else []

    def commit_to(self, branch, files, parent):
        """Commits files on a branch that is not checked out."""
        script = f"commit refs/heads/{branch}\nmark :1\n"
        script += "committer A <a@localhost> 0 +0000\n"
        script += f"data <<END\nWrite {list(files)} on {branch}\nEND\nfrom {parent}\n"
        for name, text in files.items():
            script += f"M 100644 inline {name}\ndata {len(text.encode())}\n{text}\n"
        command = ["git", "fast-import", "--quiet"]
        script += "get-mark :1\n"
        done = subprocess.run(
            command, input=script, cwd=self.shop.folder, check=True, capture_output=True, text=True
        )
        return done.stdout.strip()

    def ready(self, key, files=None, *, body="", title=None, pipeline="build", **fields):
        """Adds a task in review, whose branch writes these files, or else one named for its key."""
        shop, files = self.shop, files or {key: f"{key}\n"}
        fields = {"state": TaskState.REVIEW, "into": "main", "attempts": 1, "attempts_used": 1, **fields}
        base = shop.git("rev-parse", fields["into"])
        tip = self.commit_to(f"tower/{key}", files, base)
        place = {"repository": str(shop.folder), "branch": f"tower/{key}", "base": base, "tip": tip}
        transitions = shop.engine.transitions

        def add():
            task = transitions.draft(title or key, pipeline, key=key, files=tuple(files), **place, **fields)
            return transitions.add(task, body).id

        return shop.inside(add)

    def approve(self, *keys):
        self.shop.ask("tasks.approve", ids=list(keys))

    def approve_and_hold(self, *keys):
        """Returns once the batch's check has begun. It goes on when `hold` is cleared."""
        self.set("hold")
        before = len(self.checked())
        self.approve(*keys)
        until(lambda: len(self.checked()) > before, "the check to begin")

    def paused(self):
        """Waits until the queue rests in a pause, and returns why."""
        queues = self.shop.engine.merge_queues

        def why():
            return not queues.is_busy and next((row["paused"] for row in queues.rows()), None)

        return until(lambda: self.shop.inside(why), "the queue to pause")

    def branches(self):
        return self.shop.git("for-each-ref", "--format=%(refname:short)", "refs/heads/tower").split()
