"""Resolves the targets of scents. Each question is a few system calls."""

import os
import re
from collections.abc import Sequence

from tower.node.checkouts import project_of
from tower.node.files import disk
from tower.node.files.interface import Location
from tower.rules.coordination.permits import Target
from tower.rules.files.paths import relative
from tower.text import one_line

_LIKE_A_PATH = re.compile(r"(/|\.\.?/|~/).*|(?!\w+://)\S*[./]\S*")
_LONGEST_NAME = 1000


def locate(work_dir: str) -> Location:
    real = os.path.realpath(work_dir)
    return Location(real, project_of(real))


def of_text(written: str, where: Location, is_path: bool) -> Target:
    name = one_line(written, _LONGEST_NAME)
    if name and (is_path or _LIKE_A_PATH.fullmatch(name) or os.path.lexists(f"{where.work_dir}/{name}")):
        return of_path(disk.resolve(name, where.work_dir, os.path.expanduser("~")), where.project)
    return Target(name)


def of_path(path: str, project: str) -> Target:
    return Target(one_line(relative(path, project), _LONGEST_NAME), path)


def existing(project: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if os.path.lexists(os.path.join(project, name))]
