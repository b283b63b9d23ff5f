"""The part of the node that looks at files. It reports facts, and the engine decides what follows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from tower.factory.model import DenyRule, Label
from tower.process.sandbox import Access
from tower.rules.calls import Call
from tower.rules.coordination.permits import Target
from tower.rules.damage.losses import Loss
from tower.rules.damage.ownership import Baseline, Footprint, Ownership
from tower.rules.files.path_labels import PathPolicy
from tower.rules.files.paths import relative, within
from tower.rules.gate import Use
from tower.rules.policy.deny import Denial
from tower.rules.shell.classing import ProgramPolicy
from tower.rules.shell.shared_git import StashUse
from tower.rules.shell_windows import Window
from tower.rules.taint import BLANK, Taint

CLOCK_SLACK = 0.02
"""A file's times come from a coarser clock than `time.time`."""
FOLDER = "folder"
"""The digest of a folder's label, which covers every file under it that has changed since the label's time."""


class TooLarge(Exception):
    """A request is past a limit that the manual states. The message names the limit and what to do."""


class FileName(NamedTuple):
    """A file, named so that the name holds on whichever node has its worktree."""

    workspace: str
    """The itinerary whose worktree holds the file, or empty for any other file on the node."""
    path: str
    """Relative to that worktree, or else to the root. On a cluster's node, that is the root `/@NODE`."""

    @property
    def node(self) -> str | None:
        """The cluster's node that has the file, if it is in no worktree."""
        return None if self.workspace or self.path[:1] != "@" else self.path[1:].partition("/")[0]

    def of_node(self, node: str) -> "FileName":
        """The engine's name for a file that a cluster's node knows by this one."""
        return self if self.workspace else FileName("", f"@{node}/{self.path}".rstrip("/"))

    def on_its_node(self) -> "FileName":
        """The inverse of `of_node`."""
        return FileName("", self.path.partition("/")[2])

    @classmethod
    def of(cls, path: str, worktrees: str) -> "FileName":
        """The name of a real path, on a machine that keeps its worktrees in the given folder."""
        if not path.startswith(f"{worktrees}/"):
            return cls("", path.removeprefix("/"))
        workspace, _, inside = relative(path, worktrees).partition("/")
        return cls(workspace, inside)

    def under(self, worktrees: str) -> str:
        """The inverse of `of`."""
        return f"{worktrees}/{self.workspace}/{self.path}".rstrip("/") if self.workspace else f"/{self.path}"


@dataclass(frozen=True)
class RunScope:
    """What a node must know of a run and its factory to say what a path means to the run."""

    run: str
    agent: str
    itinerary: str
    work_dir: str
    repository: str | None
    """The checkout that the itinerary has a worktree of."""
    declared_work_dirs: tuple[str, ...]
    factory_dir: str
    factory_files: frozenset[str]
    policy: PathPolicy
    sandboxed: bool
    sees_results: bool
    """Whether the gate is shown the result of each call before the model is."""
    deny: tuple[DenyRule, ...] = field(default=(), kw_only=True)
    """The rules for its agent."""
    read_only: bool = False
    paths: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    """The agent's keys of the same names."""
    guards_shared_git: bool = True
    """False when the gate is off."""
    programs: ProgramPolicy = field(default_factory=ProgramPolicy)
    started_at: float = math.inf
    """When its itinerary began."""
    service_ports: frozenset[int] = frozenset()
    """Those of the services that it may call. Given only with a command that may name one."""
    keys: tuple[str, ...] = ()
    """Where this machine keeps the cluster's keys, which are guarded as Tower's state is."""

    def in_worktree(self, worktrees: str) -> bool:
        return self.repository is not None and within(self.work_dir, f"{worktrees}/{self.itinerary}")


@dataclass(frozen=True)
class WrittenLabel:
    """The label that a file or folder has from the run that wrote it."""

    taint: Taint
    run: str
    at: float
    digest: str | None
    """Of the file as Tower last saw it, or `FOLDER`. `None` while the run may still be writing."""


@dataclass(frozen=True)
class ShellUse:
    """A live run that has used the shell, and so may have changed any file."""

    scope: RunScope
    since: float
    windows: tuple[Window, ...]
    """Empty while it has done so only unmarked, and with no label above the workspace's."""


@dataclass(frozen=True)
class LabelChanges:
    """What has changed in the engine's record of writes. A value of `None` removes its key."""

    labels: Mapping[FileName, WrittenLabel | None] = field(default_factory=dict)
    edits: Mapping[FileName, float | None] = field(default_factory=dict)
    """When an edit of each file was last allowed."""
    shells: Mapping[str, ShellUse | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Write:
    """A file that a run changes, or a folder in which it changes too many to label one by one."""

    file: FileName
    shown: str
    """The path as the operator would write it."""
    label: Label
    """What it has by its place alone. For a folder, the lowest among the files that it stands for."""
    is_folder: bool = False


@dataclass(frozen=True)
class Outdated:
    """A label whose file has been changed or deleted, and not by any run that the node knew of."""

    file: FileName
    label: WrittenLabel
    changed_at: float | None
    """`None` if the file has gone."""


@dataclass(frozen=True)
class Facts:
    """What a call reads, writes and reaches."""

    uses: tuple[Use, ...] = ()
    reads: Taint = BLANK
    """What the call takes in, and so might send out."""
    forbidden: str | None = None
    """Why it is denied, whatever the operator would answer."""
    writes: tuple[Write, ...] = ()
    carried: tuple[tuple[Write, Taint], ...] = ()
    """The labels of files that it moves with their folder, at their new places."""
    edited: tuple[Target, ...] = ()
    """What an edit or a command must claim."""
    stash: StashUse | None = None
    changes_files: bool = False
    """It is a command that may change files that it does not name."""
    outdated: tuple[Outdated, ...] = ()
    """These are left out of `reads`."""
    denial: Denial | None = None
    footprint: Footprint | None = None
    caution: str = ""
    """What the agent is told if the call goes ahead."""
    may_destroy: bool = False
    """Its text has a destructive step, so `Files.losses` must be asked."""


@dataclass(frozen=True)
class Surveyed:
    """A file or folder that a run may have changed, as it is after the run."""

    write: Write
    digest: str | None
    """`None` if it needs no label, because it has gone or was never written."""
    by_shell: Taint
    """What the run's shell carried, beyond the file's label by place, when it changed the file."""


@dataclass(frozen=True)
class Location:
    work_dir: str
    """With its links resolved."""
    project: str
    """The checkout that holds it, or else the same folder."""


@dataclass(frozen=True)
class MountRequest:
    scope: RunScope
    project: str
    read_only: bool
    hides_private_files: bool
    prompt_dir: str
    named: tuple[str, ...]
    """Words of the run's command line and environment, any of which may be a path that it needs."""
    created: tuple[str, ...]
    """Folders that the agent may write to, which are made if they are missing."""
    writable: tuple[str, ...]
    settings: tuple[str, ...]
    """What, among the writable, the run must not change."""
    log_in: tuple[str, ...]
    """Private files that are the CLI's own, and so are not hidden."""
    copied: tuple[str, ...] = ()
    """More that are not hidden. Links among them are not followed, since the sandbox can write these."""
    moves_branches: bool = True
    """If not, all that it may write of the repository is a linked worktree's own git folder."""
    shown: tuple[str, ...] = ()
    """Credentials and sockets that the operator gave it, which it can read even inside a hidden folder."""
    lasting: tuple[str, ...] = ()
    """The folder of its conversation, which it may write although that is in Tower's state."""


@dataclass(frozen=True)
class MountPlan:
    access: Mapping[str, Access]
    private: tuple[str, ...]
    """The private files and folders that the sandbox hides."""
    hidden: Mapping[str, int | None]
    """The inode of each, since one that is replaced shows again. `None` marks a visible place inside one."""
    replaced: Mapping[str, bytes]
    """New contents for git's files, by path, such as its list of ignored files: it cannot add a hidden one."""
    sources: Mapping[str, str]
    """For a path in `access`, what is mounted there, if that is not the same path outside."""
    links: Mapping[str, str]
    """The links to make again in the folders that the sandbox replaces, each with its text."""


class Files(Protocol):
    """Any method may raise `TooLarge`. After any other error, the engine denies the call."""

    async def update_labels(self, changes: LabelChanges) -> None:
        """Bring the node's copy of the engine's record up to date. Later requests use it."""

    async def inspect(self, scope: RunScope, label: Taint, call: Call) -> Facts:
        """Work out what a call would do, before it runs.

        Args:
            label: The run's present label. Files that could not raise it are not opened.
        """

    async def inspect_result(self, scope: RunScope, label: Taint, call: Call, result: str) -> Facts:
        """Work out what a search has read, now that its result is known."""

    async def losses(self, scope: RunScope, call: Call, ownership: Ownership) -> Sequence[Loss]:
        """List what a command would destroy that is not its itinerary's own."""

    async def baseline(self, scope: RunScope, ownership: Ownership) -> Baseline:
        """Record the uncommitted work of others in a run's checkout."""

    async def inspect_prompt(
        self, scope: RunScope, label: Taint, instructed_by: Sequence[str], prompt: str
    ) -> Facts:
        """Label what a CLI reads without a hook: its instruction files, and each `@path` in the prompt."""

    async def inspect_check(self, scope: RunScope, label: Taint, files: Sequence[str], output: str) -> Taint:
        """Return a label joined with those of some files, and of every file that a check's output shows."""

    async def survey(self, scope: RunScope) -> Sequence[Surveyed]:
        """List what a run that has ended left on disk."""

    async def outdated_labels(self, files: Sequence[FileName]) -> Sequence[Outdated]:
        """Return the labels of these files that no longer hold."""

    async def plan_mounts(self, request: MountRequest) -> MountPlan:
        """Work out what a sandbox shows, hides and lets the run change."""

    async def locate(self, work_dir: str) -> Location:
        """Resolve a working folder, and find the checkout that holds it."""

    async def target(self, written: str, where: Location, *, is_path: bool = False) -> Target:
        """Return the scent target that some text names: a path from the project's root, or else a plain label."""

    async def existing(self, project: str, names: Sequence[str]) -> Sequence[str]:
        """Return the names that are files or folders in the project."""
