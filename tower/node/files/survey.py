"""Finds what a run has left on disk, so that the engine can label it."""

import os
from collections.abc import Iterator

from tower.node.files import disk
from tower.node.files.interface import FOLDER, Surveyed
from tower.node.files.run_paths import RunPaths
from tower.node.files.written import UNSURVEYED, RaisedShell, Writers
from tower.rules.taint import condensed

MOST_LABELS = 1000
"""If a run's shell changed more files than this in one folder, the folder gets one label."""


def survey(paths: RunPaths, writers: Writers) -> list[Surveyed]:
    run = paths.scope.run
    shell = writers.record.shells.get(run)
    raised = next((each for each in writers.raised if each.paths.scope.run == run), None)
    found: dict[str, Surveyed] = {}
    for path, label in writers.record.labels.items():
        if label.digest is None and label.run == run:
            digest = disk.digest(path) if disk.changed_since(path, label.at) else None
        elif label.digest not in (None, FOLDER) and shell and disk.changed_since(path, shell.since):
            digest = disk.digest(path)
        else:
            continue
        found[path] = Surveyed(paths.write(path), digest, bool(raised and writers.changed_by(raised, path)))
    if raised:
        for path, members in condensed(_changed_files(raised, writers), MOST_LABELS).items():
            write = paths.write(path, members)
            found[path] = Surveyed(write, FOLDER if write.is_folder else disk.digest(path), by_shell=True)
    return list(found.values())


def _changed_files(shell: RaisedShell, writers: Writers) -> Iterator[str]:
    """The whole tree is walked: the index leaves out dependency folders, and misses a write through a hard link."""
    for root in shell.roots:
        for entry in disk.walk(root, lambda inner: inner.name in UNSURVEYED):
            if writers.changed_by(shell, entry.path) and not os.path.islink(entry.path):
                yield entry.path
