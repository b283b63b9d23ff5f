"""A real git repository, worked on as an operator would, and a node with no engine."""

import os
import subprocess
from pathlib import Path

from tower.node.jobs import Limits
from tower.node.local import LocalNode
from tower.process.local import LocalHost

LIMITS = Limits(60)


def local_node(home, timers, environment):
    home.create()
    return LocalNode(home, LocalHost(), timers, environment, redactor=None)


class Repository:
    def __init__(self, path):
        self.path = Path(path)
        self.root = str(path)

    @classmethod
    def create(cls, path, files):
        path.mkdir()
        repository = cls(path.resolve())
        repository.git("init", "--quiet", "--template=", "--initial-branch=main")
        with (path / ".git/config").open("a") as config:
            config.write("[user]\nname = Operator\nemail = operator@example.com\n")
        repository.commit(files)
        return repository

    def git(self, *arguments, check=True):
        done = subprocess.run(["git", "-C", self.root, *arguments], capture_output=True, check=False)
        assert not (check and done.returncode), done.stderr
        return os.fsdecode(done.stdout).rstrip("\n")

    def write(self, files):
        """Write files, and delete those whose content is `None`."""
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
                if path.parent != self.path and not any(path.parent.iterdir()):
                    path.parent.rmdir()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(content)

    def commit(self, files, message="A change"):
        self.write(files)
        self.git("add", "--all", "--force")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.tip()

    def branch(self, name, files, start="main"):
        """Commit files on a new branch, and go back to `main`."""
        self.git("switch", "--quiet", "--create", name, start)
        commit = self.commit(files)
        self.git("switch", "--quiet", "main")
        return commit

    def tip(self, revision="HEAD"):
        return self.git("rev-parse", revision)

    def status(self):
        return self.git("status", "--porcelain", "--ignored", "--untracked-files=all").splitlines()

    def contents(self):
        """Return every file outside `.git`."""
        files = (path for path in self.path.rglob("*") if path.is_file() and ".git" not in path.parts)
        return {str(path.relative_to(self.path)): path.read_text() for path in files}

    def configure(self, settings):
        for name, value in settings.items():
            self.git("config", name, value)

    def add_submodule(self, name):
        """Add a submodule that holds the file `lib`, and return the checkout's copy."""
        source = Repository.create(self.path.parent / f"{name}-source", {"lib": "1\n"})
        self.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", source.root, name)
        self.commit({})
        copy = Repository(self.path / name)
        copy.configure({"user.name": "Operator", "user.email": "operator@example.com"})
        return copy

    def add_contrary_settings(self):
        """Set what would change or break a careless use of git. A hook that runs leaves the file `hooked`."""
        hooks = self.path.parent / "hooks"
        hooks.mkdir()
        for name in ("post-merge", "post-checkout", "pre-commit", "commit-msg", "reference-transaction"):
            (hooks / name).write_text(f"#!/bin/sh\ntouch {hooks.parent}/hooked\nexit 1\n")
            (hooks / name).chmod(0o755)
        with (self.path / ".git/config").open("a") as config:
            config.write(f"{_CONTRARY}[core]\nhooksPath = {hooks}\n")


_CONTRARY = """
[merge]
autoStash = true
ff = only
verifySignatures = true
[rerere]
enabled = true
autoUpdate = true
[diff]
noprefix = true
external = false
suppressBlankEmpty = true
[color]
ui = always
[core]
quotePath = true
[commit]
cleanup = strip
gpgSign = true
[status]
branch = true
renames = copies
[trailer]
separators = =
[submodule]
recurse = true
"""
