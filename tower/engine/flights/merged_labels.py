"""Labels follow a merge: from a task's worktrees to the checkout, and from there to every later worktree.

Such a label has no digest, since the target keeps the data whatever the checkout has at the moment.
"""

import time
from dataclasses import replace

from tower.engine.core.context import Context
from tower.node.files.interface import FOLDER
from tower.protocol import gate_events
from tower.rules.records import Itinerary, LabelledFile
from tower.rules.taint import ancestors, within
from tower.rules.tasks.records import Task


def label_merged_files(context: Context, task: Task) -> None:
    """Label the places in the checkout where a task's labelled files go, in the caller's transaction."""
    store = context.store
    for key in filter(store.labelled_by, task.itineraries):
        for name in task.files:
            if (file := label_of(context, f"{context.home.worktrees}/{key}/{name}")) is None:
                continue
            path = f"{task.repository}/{name}"
            if (label := store.files.live.get(path)) is None or file.taint.exceeds(label.taint):
                label = replace(file, id=path, taint=file.taint.then(f"{task.id} merged {name}", file=path))
                store.events.add(gate_events.LabelSet(path=path, taint=label.taint.label, run=label.run))
            store.files.put(replace(label, at=time.time(), digest=None, merged=True))


def inherit_merged_labels(context: Context, itinerary: Itinerary) -> None:
    """Give a new worktree the labels that merges have left in its repository, in the caller's transaction."""
    files, repository, worktrees = context.store.files, str(itinerary.repository), context.home.worktrees
    for file in tuple(files.live.values()):
        if file.merged and within(file.id, repository) and not within(file.id, worktrees):
            path = f"{worktrees}/{itinerary.id}{file.id.removeprefix(repository)}"
            if path not in files.live or file.taint.exceeds(files.live[path].taint):
                files.put(replace(file, id=path, itinerary=itinerary.id, digest=None))


def forget_merged_labels(context: Context, itinerary: str) -> None:
    """Remove those of a closed worktree's inherited labels whose files no run wrote to."""
    files = context.store.files
    for file in [files[path] for path in context.store.labelled_by(itinerary)]:
        if file.merged and file.digest is None and within(file.id, f"{context.home.worktrees}/{itinerary}"):
            files.delete(file.id)


def label_of(context: Context, path: str) -> LabelledFile | None:
    """Return the highest of a file's own label and those of the folders that hold it."""
    highest = None
    for file in filter(None, map(context.store.files.live.get, ancestors(path))):
        if (file.id == path or file.digest == FOLDER) and (not highest or file.taint.exceeds(highest.taint)):
            highest = file
    return highest
