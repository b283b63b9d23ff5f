"""Finds what a run has left on disk, so that the engine can label it."""

import os
from collections.abc import Iterator

from tower.node.files import disk
from tower.node.files.interface import FOLDER, Surveyed
from tower.node.files.run_paths import RunPaths
from tower.node.files.written import UNSURVEYED, RaisedShell, Writers
from tower.rules.files.paths import condensed
from tower.rules.taint import BLANK

MOST_LABELS = 1000
"""If a run's shell changed more files than this in one folder, the folder gets one label."""


def survey(paths: RunPaths, writers: Writers) -> list[Surveyed]:
    run = paths.scope.run
    shell = writers.record.shells.get(run)
    raised = [each for each in writers.raised if each.paths.scope.run == run]
    found: dict[str, Surveyed] = {}
    for path, label in writers.record.labels.items():
        if label.digest is None and label.run == run:
            digest = disk.digest(path) if disk.changed_since(path, label.at) else None
        elif label.digest not in (None, FOLDER) and shell and disk.changed_since(path, shell.since):
            digest = disk.digest(path)
        else:
            continue
        by_shell = BLANK.join(*(each.taint for each in raised if writers.changed_by(each, path)))
        found[path] = Surveyed(paths.write(path), digest, by_shell)
    for each in raised:
        for path, members in condensed(_changed_files(each, writers), MOST_LABELS).items():
            write = paths.write(path, members)
            by_shell = each.taint.join(found[path].by_shell) if path in found else each.taint
            found[path] = Surveyed(write, FOLDER if write.is_folder else disk.digest(path), by_shell)
    return list(found.values())


def _changed_files(shell: RaisedShell, writers: Writers) -> Iterator[str]:
    """The whole tree is walked: the index leaves out dependency folders, and misses a write through a hard link."""
    for root in shell.roots:
        for entry in disk.walk(root, lambda inner: inner.name in UNSURVEYED):
            if writers.changed_by(shell, entry.path) and not os.path.islink(entry.path):
                yield entry.path
