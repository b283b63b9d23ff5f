"""Records what a pipeline's `setup` changed in a worktree, and keeps it out of Tower's commits.

The record is the file `ID.setup` beside the worktree, so it outlasts the engine.
"""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from tower.node.durable import replace_file
from tower.node.jobs import in_thread
from tower.node.workspaces.git import GITLINK, NO_ENTRY, Change, Git, GitFailed
from tower.node.workspaces.interface import WorkspaceError


@dataclass(frozen=True)
class SetupChanges:
    is_running: bool = False
    """`setup` has begun and not succeeded, so every change outside `earlier_work` is its own."""
    earlier_work: list[str] = field(default_factory=list)
    """The paths that an agent had changed before `setup` ran again in a folder that stayed."""
    entries: dict[str, str] = field(default_factory=dict)
    """By path: the mode and object that `setup` left there."""
    old_entries: dict[str, str] = field(default_factory=dict)
    """By path: the mode and object that `HEAD` had there."""
    staged: dict[str, str] = field(default_factory=dict)
    """By path: the mode and object that were staged when `setup` ended."""
    submodule_files: dict[str, str] = field(default_factory=dict)
    """By path: a digest of each file that `setup` left in a submodule which is not initialised."""

    @property
    def made(self) -> set[str]:
        """The paths that were new."""
        return {path for path, entry in self.old_entries.items() if entry.startswith(NO_ENTRY)}

    def finished(self, changes: list[Change], staged: list[Change], files: dict[str, str]) -> "SetupChanges":
        """Return the record of a `setup` after which the worktree has these changes and submodule files."""
        earlier = set(self.earlier_work)
        own = [change for change in changes if change.path not in earlier]
        return SetupChanges(
            entries={change.path: change.new for change in own},
            old_entries={change.path: change.old for change in own},
            staged={change.path: change.new for change in staged},
            submodule_files={path: digest for path, digest in files.items() if path not in earlier},
        )

    def without(self, paths: set[str]) -> "SetupChanges":
        entries = {path: entry for path, entry in self.entries.items() if path not in paths}
        return replace(self, entries=entries, old_entries={path: self.old_entries[path] for path in entries})

    def work_among(self, files: dict[str, str]) -> list[str]:
        """Return those of the files in uninitialised submodules that are not as `setup` left them."""
        own = (self.finished([], [], files) if self.is_running else self).submodule_files
        return [path for path, digest in files.items() if own.get(path) != digest]


def read(folder: str) -> SetupChanges:
    try:
        stored = dict(json.loads(_file(folder).read_bytes()))
        stored.pop("links", None)  # an earlier release wrote it
        return SetupChanges(**stored)
    except FileNotFoundError:
        return SetupChanges()
    except (ValueError, TypeError) as error:
        raise WorkspaceError(
            f"{_file(folder)} is damaged; delete it to keep what `setup` made too"
        ) from error


def write(folder: str, record: SetupChanges) -> None:
    replace_file(_file(folder), json.dumps(asdict(record)).encode(), draft=Path(f"{_file(folder)}.new"))


def delete(folder: str) -> None:
    for path in (_file(folder), Path(f"{_file(folder)}.new")):
        path.unlink(missing_ok=True)


async def staged_changes(git: Git) -> list[Change]:
    return await git.changes("diff-index", "--cached", "HEAD", "--")


async def leave_out(git: Git, index: str, record: SetupChanges) -> list[str]:
    """Undo in a private index the changes that only `setup` made. Return the repositories among them."""
    if not (record.is_running or record.entries):
        return []
    staged = set() if record.is_running else await _staged_since(git, record)
    git = git.with_index(index)
    changes = await staged_changes(git)
    if record.is_running:
        record = record.finished(changes, [], {})
    entries, old_entries = record.entries, record.old_entries
    work = {
        change.path
        for change in changes
        if change.path in staged
        or (old_entries.get(change.path), entries.get(change.path)) != (change.old, change.new)
    }
    folders = {folder for path in work for folder in _folders(path)}
    # To restore a file where the agent has made a folder, or the reverse, would drop the agent's.
    undone = [
        change
        for change in changes
        if change.path not in work and change.path not in folders and work.isdisjoint(_folders(change.path))
    ]
    lines = [f"{change.old}\t{change.path}\0" for change in undone]
    if made := record.made - work - {change.path for change in changes}:
        # An agent's `git add --all` commits these. Merging a link would replace the folder that it names.
        committed = await git("ls-files", "-z", "--stage")
        lines += await in_thread(_removals, committed, {path: entries[path] for path in made})
    if lines:
        await git("update-index", "-z", "--index-info", stdin=os.fsencode("".join(lines)))
    return [f"{git.folder}/{change.path}" for change in undone if change.new.startswith(GITLINK)]


def _removals(listing: str, entries: dict[str, str]) -> list[str]:
    """Return input for `update-index --index-info` that removes those of the entries that an index has."""
    present = set(listing.split("\0"))
    return [
        f"{NO_ENTRY} {entry.split()[1]}\t{path}\0"
        for path, entry in entries.items()
        if f"{entry} 0\t{path}" in present
    ]


async def _staged_since(git: Git, record: SetupChanges) -> set[str]:
    """Return the paths that an agent may have staged after `setup`, apart from those that `setup` made."""
    try:
        paths = {each.path for each in await staged_changes(git) if record.staged.get(each.path) != each.new}
    except GitFailed:  # the index is damaged
        paths = set(record.entries)
    return paths - record.made


def _folders(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def _file(folder: str) -> Path:
    return Path(f"{folder}.setup")
