"""What an ordinary call is about to change, from which the engine later tells an itinerary's own work."""

import os
import stat
from collections.abc import Iterator, Sequence

from tower.node.checkouts import checkout_of
from tower.node.files import disk
from tower.node.files.damage.checkout import has_branch
from tower.rules.damage.ownership import Footprint
from tower.rules.shell import Analysis, Reach
from tower.rules.shell.tables import names

_MOST_NAMED = 200
_COMMITTERS = {f"git {name}" for name in names("am cherry-pick commit merge rebase revert")}
_WRITE_UNNAMED = (
    names("tar unzip patch gzip gunzip split mktemp")
    | {f"git {name}" for name in names("apply checkout init reset stash switch worktree")}
    | (_COMMITTERS - {"git commit"})
)


def of_edit(paths: Sequence[str]) -> Footprint:
    return Footprint({path: _file_changed_at(path) for path in paths})


def of_command(analysis: Analysis, written: Sequence[str], cwd: str, home: str) -> Footprint | None:
    programs = {part.program for part in analysis.parts}
    runs_code = analysis.reach is not Reach.LOCAL or len(written) > _MOST_NAMED
    root = checkout_of(cwd) if analysis.branches else None
    found = Footprint(
        {path: _file_changed_at(path) for path in written[:_MOST_NAMED]},
        unnamed=runs_code or analysis.writes_listed or not programs.isdisjoint(_WRITE_UNNAMED),
        commits=runs_code or not programs.isdisjoint(_COMMITTERS),
        branches=tuple(name for name in analysis.branches if root and not has_branch(root, name)),
        moves=tuple(_moves(analysis, cwd, home))[:_MOST_NAMED],
    )
    return found or None


def _moves(analysis: Analysis, cwd: str, home: str) -> Iterator[tuple[str, str]]:
    for old, new in analysis.moves[:_MOST_NAMED]:
        target = disk.resolve(new, cwd, home)
        for source in disk.expand(old, cwd, home):
            yield source, f"{target}/{os.path.basename(source)}" if os.path.isdir(target) else target


def _file_changed_at(path: str) -> float | None:
    found = disk.status(path)
    return found.st_ctime if found and not stat.S_ISDIR(found.st_mode) else None
