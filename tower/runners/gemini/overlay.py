"""Makes a folder that looks like another, but for a few paths, without copying it."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePath


def link_all(source: Path, target: Path, *, but: Iterable[PurePath]) -> None:
    """Link each entry of `source` into `target`. The folders that lead to an exception are real ones.

    An exception's lock is left out too. The CLI would wait for ever on a lock that is a link.
    """
    below: defaultdict[str, list[PurePath]] = defaultdict(list)
    for path in but:
        below[path.parts[0]].append(PurePath(*path.parts[1:]))
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    for entry in source.iterdir() if source.is_dir() else ():
        if entry.name.removesuffix(".lock") not in below:
            (target / entry.name).symlink_to(entry)
    for name, exceptions in below.items():
        if PurePath() not in exceptions:
            link_all(source / name, target / name, but=exceptions)
