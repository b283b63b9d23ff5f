"""Records what a pipeline's `setup` changed in a worktree, and keeps it out of Tower's commits.

The record is the file `ID.setup` beside the worktree, so it outlasts the engine.
"""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tower.node.workspaces.git import GITLINK, Change, Git
from tower.node.workspaces.interface import WorkspaceError

_ABSENT = "000000"
_LINK = "120000"


@dataclass(frozen=True)
class SetupChanges:
    is_running: bool = False
    """`setup` has begun and not succeeded, so every change outside `earlier_work` is its own."""
    earlier_work: list[str] = field(default_factory=list)
    """The paths that an agent had changed before `setup` ran again in a folder that stayed."""
    entries: dict[str, str] = field(default_factory=dict)
    """By path: the mode and object that `setup` left there."""
    links: list[str] = field(default_factory=list)
    """Those of the paths that are new symbolic links."""

    def finished(self, changes: list[Change]) -> "SetupChanges":
        """Return the record of a `setup` after which the worktree has these changes."""
        earlier = set(self.earlier_work)
        own = [change for change in changes if change.path not in earlier]
        links = [each.path for each in own if each.old.startswith(_ABSENT) and each.new.startswith(_LINK)]
        return SetupChanges(entries={change.path: change.new for change in own}, links=links)


def read(folder: str) -> SetupChanges:
    try:
        return SetupChanges(**json.loads(_file(folder).read_bytes()))
    except FileNotFoundError:
        return SetupChanges()
    except (ValueError, TypeError) as error:
        raise WorkspaceError(
            f"{_file(folder)} is damaged; delete it to keep what `setup` made too"
        ) from error


def write(folder: str, record: SetupChanges) -> None:
    draft = Path(f"{_file(folder)}.new")
    with draft.open("w") as file:
        json.dump(asdict(record), file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(_file(folder))


def delete(folder: str) -> None:
    for path in (_file(folder), Path(f"{_file(folder)}.new")):
        path.unlink(missing_ok=True)


async def leave_out(git: Git, record: SetupChanges) -> list[str]:
    """Undo in git's index the changes that are still as `setup` left them. Return the repositories among them."""
    if not (record.is_running or record.entries):
        return []
    changes = await git.changes("diff-index", "--cached", "HEAD", "--")
    entries = (record.finished(changes) if record.is_running else record).entries
    work = {change.path for change in changes if entries.get(change.path) != change.new}
    folders = {folder for path in work for folder in _folders(path)}
    # To restore a file where the agent has made a folder, or the reverse, would drop the agent's.
    undone = [
        change
        for change in changes
        if change.path not in work and change.path not in folders and work.isdisjoint(_folders(change.path))
    ]
    lines = [f"{change.old}\t{change.path}\0" for change in undone]
    if record.links:
        # An agent's `git add --all` commits such a link, and merging it would replace the folder that it names.
        for line in (await git("ls-tree", "-z", "HEAD", "--", *record.links[:1000])).split("\0")[:-1]:
            details, path = line.split("\t", 1)
            mode, _, name = details.split()
            if entries.get(path) == f"{mode} {name}" and path not in work:
                lines.append(f"{_ABSENT} {name}\t{path}\0")
    if lines:
        await git("update-index", "-z", "--index-info", stdin=os.fsencode("".join(lines)))
    return [f"{git.folder}/{change.path}" for change in undone if change.new.startswith(GITLINK)]


def _folders(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def _file(folder: str) -> Path:
    return Path(f"{folder}.setup")
