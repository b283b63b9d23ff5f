"""Runs git as a job, in checkouts that agents can write to."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tower.node.jobs import Job, Jobs, Limits, in_thread
from tower.node.workspaces.interface import WorkspaceError
from tower.process.record import CANNOT_START
from tower.rules.briefing import scrubbed
from tower.text import one_line

GITLINK = "160000"
"""The mode of a submodule's entry."""
NO_ENTRY = "000000"
"""The mode of a path on the side of a change that lacks it."""
_SETTINGS = (
    # None of the repository's hooks, monitors or signing programs runs.
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
    # The index records, and git compares, all that shows a file to have changed.
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.untrackedCache=false",
)
_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "LANGUAGE": "en",  # for `_UNREAD`
}
_TOWER = {
    f"GIT_{role}_{what}": value
    for role in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Tower"), ("EMAIL", "tower@localhost"))
}
_UNREAD = re.compile(
    rb"^(warning: could not open directory .*|(?!warning: ).*: Permission denied)$", re.MULTILINE
)
"""What `git add` prints, though it succeeds, when it passes over files that it cannot read."""
_BRIEF = re.compile(
    "git (cat-file|commit-tree|config|diff-index|diff-tree|ls-files|ls-tree|merge-base|rev-list|rev-parse"
    "|for-each-ref|symbolic-ref|var|worktree list|worktree remove)"
)
"""As Tower uses these, they lock nothing that others use, run no filter and change no checkout."""
_MOST_NAMES = 10
_RAW_CHANGE = re.compile(r":(\d+) (\d+) (\w+) (\w+) (?:[RC]\d*\0[^\0]*|\w+)\0([^\0]*)\0")


@dataclass(frozen=True)
class Change:
    """A path that differs. Each side is a mode and an object's name, with zeros for no entry."""

    path: str
    old: str
    new: str


class GitFailed(WorkspaceError):
    """Git ran, and exited with an error."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkspaceError(str(error)) from error


def git_environment(engine: Mapping[str, str]) -> dict[str, str]:
    """Return what git gets of the engine's environment: harmless variables, its settings and the user's name."""
    return scrubbed(engine, ["EMAIL", *_TOWER, *(name for name in engine if name.startswith("GIT_CONFIG_"))])


def command(folder: str, settings: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the words that come before a subcommand."""
    return ("git", *(word for setting in (*_SETTINGS, *settings) for word in ("-c", setting)), "-C", folder)


def variables(folder: str, environment: Mapping[str, str]) -> dict[str, str]:
    # If an agent has deleted `.git`, git must not settle on a repository further up.
    return {**environment, **_ENVIRONMENT, "GIT_CEILING_DIRECTORIES": os.path.dirname(folder)}


@dataclass(frozen=True)
class Git:
    jobs: Jobs
    environment: Mapping[str, str]
    limits: Limits
    folder: str
    settings: tuple[str, ...] = ()
    as_user: bool = False
    """Commit under the user's own name, not Tower's."""
    detached: bool = False
    """See `Job.detached`."""

    def at(self, folder: str) -> "Git":
        return replace(self, folder=folder)

    def with_settings(self, *settings: str) -> "Git":
        return replace(self, settings=(*self.settings, *settings))

    def without_fetching(self) -> "Git":
        """Return a git that fails where a partial clone would fetch an object that it lacks."""
        return replace(self, environment={**self.environment, "GIT_ALLOW_PROTOCOL": ""})

    def with_index(self, path: str) -> "Git":
        """Return a git that uses another index file, and writes no shared index beside the real one."""
        environment = {**self.environment, "GIT_INDEX_FILE": path}
        return replace(self, environment=environment).with_settings("core.splitIndex=false")

    async def __call__(self, *arguments: str, stdin: bytes = b"", graceful: bool = False) -> str:
        return os.fsdecode(await self.raw(*arguments, stdin=stdin, graceful=graceful)).rstrip("\n")

    async def raw(self, *arguments: str, stdin: bytes = b"", graceful: bool = False) -> bytes:
        """Return what git prints. `graceful` is for a command that locks a file which others use."""
        argv = (*command(self.folder, self.settings), *arguments)
        subcommand = arguments[: 2 if arguments[0] == "worktree" else 1]
        return await self._run(" ".join(("git", *subcommand)), argv, stdin, graceful)

    async def script(self, text: str, *, stdin: bytes = b"", **values: str) -> bytes:
        """Run a shell script in which `"$@"` is git, and the values are variables."""
        git = replace(self, environment={**self.environment, **values})
        argv = ("/bin/sh", "-c", text, "sh", *command(self.folder, self.settings))
        return await git._run("git", argv, stdin)

    async def _run(
        self, name: str, argv: tuple[str, ...], stdin: bytes = b"", graceful: bool = False
    ) -> bytes:
        environment = variables(self.folder, self.environment) | ({} if self.as_user else _TOWER)
        job = Job(
            argv,
            environment,
            self.limits,
            stdin=stdin,
            whole_stdout=True,
            graceful=graceful,
            detached=self.detached,
            brief=bool(_BRIEF.fullmatch(name)),
        )
        result = await self.jobs.run(job)
        if result.timed_out:
            raise WorkspaceError(
                f"{name} timed out after {self.limits.timeout:g} s; "
                "check the repository's filters, or raise `timeout`"
            )
        if result.code == 0:
            if name == "git add" and (unread := _UNREAD.search(result.stderr)):
                raise WorkspaceError(f"{name}: {one_line(unread[0].decode(errors='replace'))}")
            return result.stdout
        complaint = one_line(result.stderr[-1000:].decode(errors="replace"))
        if result.code == CANNOT_START:
            raise WorkspaceError(f"git cannot be run: {complaint}")
        if result.code is None or result.code < 0:
            raise WorkspaceError(f"{name} was killed")
        raise GitFailed(f"{name}: {complaint}", result.code)

    async def lookup(self, *arguments: str) -> str | None:
        """Run a command that exits 1 to say that there is no such thing."""
        try:
            return await self(*arguments)
        except GitFailed as error:
            if error.code == 1:
                return None
            raise

    async def changes(self, command: str, *arguments: str) -> list[Change]:
        """Run `diff-tree` or `diff-index`."""
        listing = await self(command, "-z", "--raw", "--ignore-submodules=none", *arguments)
        return await in_thread(
            lambda: [
                Change(path, f"{old_mode} {old}", f"{new_mode} {new}")
                for old_mode, new_mode, old, new, path in _RAW_CHANGE.findall(listing)
            ]
        )

    async def tip(self, revision: str) -> str | None:
        return await self.lookup("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")

    async def is_ancestor(self, commit: str, *, of: str) -> bool:
        return await self.lookup("merge-base", "--is-ancestor", commit, of) is not None

    async def resolve(self, revisions: Sequence[str]) -> dict[str, str]:
        """Return the object that each revision names, leaving out those that name none."""
        if not (asked := [each for each in dict.fromkeys(revisions) if "\n" not in each]):
            return {}
        lines = os.fsencode("\n".join(asked) + "\n")
        answers = await self("cat-file", "--batch-check=%(objectname)", stdin=lines)
        return {each: name for each, name in zip(asked, answers.split("\n"), strict=True) if " " not in name}

    async def unmerged(self) -> list[str]:
        listing = await self("ls-files", "-z", "--unmerged")
        return sorted({line.split("\t", 1)[1] for line in listing.split("\0")[:-1]})


def readable(paths: Iterable[str]) -> tuple[str, ...]:
    """Return paths in order, as text that can be stored and shown."""
    return tuple(sorted({os.fsencode(path).decode(errors="replace") for path in paths}))


def listed(paths: Iterable[str]) -> str:
    names = readable(paths)
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
