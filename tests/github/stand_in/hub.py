"""What the stand-in knows: one repository, `acme/shop`, and what people and CI do to it."""

import itertools
import os
import subprocess
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path

HOST = "github.localhost"
"""`gh` speaks plain HTTP to this one host, and the name cannot lead off the machine."""
OWNER, NAME = "acme", "shop"
URL = f"http://{HOST}/{OWNER}/{NAME}"
LOGIN = "operator"

_MAINTAINER = {
    f"GIT_{role}_{what}": value
    for role in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Maintainer"), ("EMAIL", "maintainer@localhost"))
}


@dataclass
class Issue:
    number: int
    title: str
    body: str
    labels: tuple = ()
    state: str = "OPEN"


@dataclass
class Review:
    id: str
    author: str
    state: str
    body: str
    comments: tuple
    """Each as a path, a line and a body."""
    can_write: bool


@dataclass
class Pull:
    number: int
    branch: str
    into: str
    title: str
    body: str
    head: str
    """Follows the branch while it is open."""
    state: str = "OPEN"
    from_fork: bool = False
    merge_commit: str | None = None
    reviews: list = field(default_factory=list)

    @property
    def url(self):
        return f"{URL}/pull/{self.number}"


@dataclass
class Check:
    id: int
    name: str
    conclusion: str | None
    """`None` while it runs."""
    summary: str | None = None
    log: str | None = None
    """Only a job of GitHub Actions has one."""
    annotations: tuple = ()
    """Each as a path, a line and a message."""
    is_status: bool = False
    """A commit status, which is what older services report, and not a check run."""


class Hub:
    def __init__(self, folder):
        self.bare = Path(folder, OWNER, f"{NAME}.git")
        self.bare.mkdir(parents=True)
        self.git("init", "--quiet", "--bare", "--template=", "--initial-branch=main")
        self.issues, self.pulls, self.checks = {}, {}, {}
        self.permission, self.is_archived = "WRITE", False
        self.lock = threading.RLock()
        self._numbers, self._ids = itertools.count(1), itertools.count(1001)
        self._mergeable = {}

    def git(self, *arguments, folder=None):
        """Runs git in the bare repository."""
        done = self._git(*arguments, folder=folder)
        assert done.returncode == 0, done.stderr
        return done.stdout.rstrip("\n")

    def branches(self):
        listed = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(line.split() for line in listed.splitlines())

    def refresh(self):
        """Brings the open pull requests up to their branches, and returns those. Deleting a branch closes its own."""
        with self.lock:
            tips = self.branches()
            for pull in self.pulls.values():
                if pull.state == "OPEN" and not pull.from_fork:
                    pull.head = tips.get(pull.branch, pull.head)
                    pull.state = "OPEN" if pull.branch in tips else "CLOSED"
            return tips

    def add_issue(self, title, body="", labels=("agent",)):
        with self.lock:
            issue = Issue(next(self._numbers), title, body, labels)
            self.issues[issue.number] = issue
            return issue

    def add_pull(self, branch, into="main", title="A change", body="", from_fork=False):
        with self.lock:
            head = self.git("rev-parse", into if from_fork else branch)
            pull = Pull(next(self._numbers), branch, into, title, body, head, from_fork=from_fork)
            self.pulls[pull.number] = pull
            return pull

    def commit(self, branch, files, message="A maintainer's change"):
        """Someone else pushes to a branch, which starts from `main` if it is new."""
        with self.lock, tempfile.TemporaryDirectory() as clone:
            self.git("clone", "--quiet", ".", clone)
            start = branch if branch in self.branches() else "main"
            self.git("switch", "--quiet", "--detach", f"origin/{start}", folder=clone)
            for name, text in files.items():
                Path(clone, name).parent.mkdir(parents=True, exist_ok=True)
                Path(clone, name).write_text(text)
            self.git("add", "--all", folder=clone)
            self.git("commit", "--quiet", "--message", message, folder=clone)
            self.git("push", "--quiet", "origin", f"HEAD:refs/heads/{branch}", folder=clone)
            return self.git("rev-parse", branch)

    def merge(self, number, squash=False, delete_branch=False):
        with self.lock:
            base, pull = self.refresh()[self.pulls[number].into], self.pulls[number]
            tree = self.git("merge-tree", "--write-tree", base, pull.head)
            parents = ("-p", base) if squash else ("-p", base, "-p", pull.head)
            commit = self.git("commit-tree", *parents, "-m", f"{pull.title} (#{number})", tree)
            self.git("update-ref", f"refs/heads/{pull.into}", commit, base)
            pull.state, pull.merge_commit = "MERGED", commit
            if delete_branch:
                self.git("update-ref", "-d", f"refs/heads/{pull.branch}")
            return commit

    def close(self, number):
        with self.lock:
            self.refresh()
            (self.pulls.get(number) or self.issues[number]).state = "CLOSED"

    def check(self, number, conclusion, name="tests", **details):
        """CI reports on a pull request's present commit. `details` are the other fields of `Check`."""
        with self.lock:
            self.refresh()
            check = Check(next(self._ids), name, conclusion, **details)
            self.checks.setdefault(self.pulls[number].head, {})[name] = check
            return check

    def review(self, number, body, state="CHANGES_REQUESTED", comments=(), author="reviewer", can_write=True):
        with self.lock:
            review = Review(f"PRR_{next(self._ids)}", author, state, body, tuple(comments), can_write)
            self.pulls[number].reviews.append(review)
            return review

    def mergeable(self, base, head):
        """GitHub works this out in the background, so whoever asks first does not learn it."""
        if (base, head) in self._mergeable:
            return self._mergeable[base, head]
        conflicts = self._git("merge-tree", "--write-tree", base, head).returncode
        self._mergeable[base, head] = "CONFLICTING" if conflicts else "MERGEABLE"
        return "UNKNOWN"

    def _git(self, *arguments, folder=None):
        environment = {"PATH": os.environ["PATH"], **_MAINTAINER}
        return subprocess.run(
            ["git", *arguments], cwd=folder or self.bare, env=environment, capture_output=True, text=True
        )
