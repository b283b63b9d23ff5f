"""Blocking questions to git. None takes a lock, or runs a program that the repository's settings name."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from functools import cached_property

from tower.node.checkouts import common_dir, git_dir
from tower.node.files.interface import TooLarge
from tower.text import one_line

_TIMEOUT = 120
_SETTINGS = {"core.fsmonitor": "false", "core.hooksPath": os.devnull, "core.ignoreStat": "false"}
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "none", "GIT_TERMINAL_PROMPT": "0"}


class GitError(Exception):
    """Git failed. The message is its own."""


class Checkout:
    def __init__(self, root: str, environment: Mapping[str, str]) -> None:
        self.root = root
        kept = {
            name: environment[name] for name in ("PATH", "HOME", "XDG_CONFIG_HOME") if name in environment
        }
        self._environment = kept | _ENVIRONMENT

    def status(self, folder: str, pathspecs: Sequence[str], *, untracked: bool) -> list[tuple[str, str]]:
        """Git's two letters and the real path of each entry. A folder with no tracked file is one entry."""
        others = ("-unormal", "--ignored=matching") if untracked else ("-uno",)
        options = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=all", *others)
        listed = self._run("-C", folder, "status", *options, "--", *pathspecs, settings=self._no_filters)
        return [(entry[:2], f"{self.root}/{entry[3:]}".rstrip("/")) for entry in listed.split("\0") if entry]

    def ask(self, *arguments: str) -> str:
        """What git prints, which is nothing where it would fail for the run too."""
        return self._run(*arguments, may_fail=True)

    def tracks(self, path: str) -> bool:
        return bool(self._run("ls-files", "--", f":(literal){path}"))

    def submodules(self) -> list[str]:
        if not os.path.isfile(f"{self.root}/.gitmodules"):
            return []
        found = self._run("config", "-zf", ".gitmodules", "--get-regexp", r"\.path$", may_fail=True)
        paths = (entry.partition("\n")[2] for entry in found.split("\0") if entry)
        inside = (os.path.realpath(f"{self.root}/{path}") for path in paths)
        return [
            path for path in inside if path.startswith(f"{self.root}/") and os.path.exists(f"{path}/.git")
        ]

    def commit(self, revision: str) -> str | None:
        asked = ("rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        return None if "\0" in revision else self._run(*asked, may_fail=True).strip() or None

    def commits(self, tip: str, *without: str) -> dict[str, int]:
        """The time of each commit that only `tip` leads to."""
        lines = self._run(
            "rev-list", "--timestamp", tip, *(f"^{each}" for each in without), "--"
        ).splitlines()
        return {name: int(at) for at, name in map(str.split, lines)}

    def committed_since(self, path: str, since: float) -> bool:
        asked = ("rev-list", "-1", f"--max-age={int(since) + 1}", "HEAD", "--", f":(literal){path}")
        return bool(self._run(*asked, may_fail=True))

    def current_branch(self) -> str | None:
        return (
            self._run("symbolic-ref", "-q", "HEAD", may_fail=True).strip().partition("refs/heads/")[2] or None
        )

    def branches(self) -> dict[str, str]:
        lines = self._run("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return {name: tip for name, _, tip in (line.partition(" ") for line in lines.splitlines())}

    @cached_property
    def _no_filters(self) -> dict[str, str]:
        """Settings that turn filters off. An agent may have set one, and `git status` would run it unconfined."""
        keys = self._run("config", "-z", "--name-only", "--get-regexp", r"^filter\.", may_fail=True)
        return dict.fromkeys(filter(None, keys.split("\0")), "")

    def _run(self, *arguments: str, settings: Mapping[str, str] | None = None, may_fail: bool = False) -> str:
        given = {**_SETTINGS, **(settings or {})}
        environment = self._environment | {"GIT_CONFIG_COUNT": str(len(given))}
        for number, (key, value) in enumerate(given.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.root,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise TooLarge(f"git took over {_TIMEOUT} seconds to say what it would lose; name less") from None
        except FileNotFoundError as error:
            raise GitError(f"{error.filename} was not found") from None
        if done.returncode and not may_fail:
            raise GitError(one_line(os.fsdecode(done.stderr), 200))
        return os.fsdecode(done.stdout)


def has_branch(root: str, name: str) -> bool:
    """Whether a branch may exist. It runs no git, since ordinary commands create branches and must stay fast."""
    common = common_dir(root)
    if os.path.lexists(f"{common}/refs/heads/{name}") or os.path.isdir(f"{git_dir(root)}/reftable"):
        return True
    try:
        with open(f"{common}/packed-refs", "rb") as packed:
            return os.fsencode(f" refs/heads/{name}\n") in packed.read()
    except FileNotFoundError:
        return False
