"""Labels follow a merge: from a task's worktrees to the checkout, and from there to every later worktree.

Such a label has no digest, since the target keeps the data whatever the checkout has at the moment. The untrusted
mark does not follow: marked work merges only when the operator has approved it.
"""

import time
from dataclasses import replace

from tower.engine.core.context import Context
from tower.node.files.interface import FOLDER
from tower.protocol import gate_events
from tower.rules.files.paths import ancestors, within
from tower.rules.records import Itinerary, LabelledFile
from tower.rules.taint import BLANK, Taint
from tower.rules.tasks.records import Task


def label_merged_files(context: Context, task: Task) -> None:
    """Label the places in the checkout where a task's labelled files go, in the caller's transaction."""
    store = context.store
    for key in filter(store.labelled_by, task.itineraries):
        for name in task.files:
            file = label_of(context, f"{context.home.worktrees}/{key}/{name}")
            if file is None or (taint := file.taint.unmarked()).is_blank:
                continue
            path = f"{task.repository}/{name}"
            if (label := store.files.live.get(path)) is None or taint.exceeds(label.taint):
                label = _joined(
                    replace(file, id=path, taint=taint.then(f"{task.id} merged {name}", file=path)), label
                )
                store.events.add(label_set(label))
            store.files.put(replace(label, at=time.time(), digest=None, merged=True))
        _unmark_worktree(context, key)


def mark_of_work(context: Context, task: Task) -> Taint:
    """Return the mark of any file that a task changes. It may have come with the branch that the task began on."""
    if not context.store.labelled_by(task.last_attempt):
        return BLANK
    worktree = f"{context.home.worktrees}/{task.last_attempt}"
    files = filter(None, (label_of(context, f"{worktree}/{name}") for name in task.files))
    return BLANK.join(*(file.taint.mark_alone() for file in files))


def inherit_source_labels(context: Context, itinerary: Itinerary) -> None:
    """A file is no less private for having come by way of a branch. One that has its own label keeps that too."""
    store = context.store
    source = store.itineraries.get(itinerary.source or "")
    # An attempt that ended before its worktree was made has not taken the labels over.
    while source is not None and not source.runs and source.source is not None:
        source = store.itineraries.get(source.source)
    if earlier := (source.id if source else itinerary.source):
        old, new = (f"{context.home.worktrees}/{key}" for key in (earlier, itinerary.id))
        for file in tuple(store.files.live.values()):
            if within(file.id, old):
                copy = replace(file, id=new + file.id.removeprefix(old), itinerary=itinerary.id)
                own = store.files.live.get(copy.id)
                store.files.put(_joined(own, copy) if own else copy)


def inherit_merged_labels(context: Context, itinerary: Itinerary) -> None:
    """Give a new worktree the labels that merges have left in its repository, in the caller's transaction."""
    files, repository, worktrees = context.store.files, str(itinerary.repository), context.home.worktrees
    for file in tuple(files.live.values()):
        if file.merged and within(file.id, repository) and not within(file.id, worktrees):
            path = f"{worktrees}/{itinerary.id}{file.id.removeprefix(repository)}"
            copy = replace(file, id=path, taint=file.taint.unmarked(), itinerary=itinerary.id, digest=None)
            if (own := files.live.get(path)) is None or copy.taint.exceeds(own.taint):
                files.put(_joined(copy, own))


def forget_merged_labels(context: Context, itinerary: str) -> None:
    """Remove those of a closed worktree's inherited labels whose files no run wrote to."""
    files = context.store.files
    for file in [files[path] for path in context.store.labelled_by(itinerary)]:
        if file.merged and file.digest is None and within(file.id, f"{context.home.worktrees}/{itinerary}"):
            files.delete(file.id)


def label_of(context: Context, path: str) -> LabelledFile | None:
    """Return the join of a file's own label and those of the folders that hold it."""
    highest = None
    for file in filter(None, map(context.store.files.live.get, ancestors(path))):
        if (file.id == path or file.digest == FOLDER) and (not highest or file.taint.exceeds(highest.taint)):
            highest = _joined(file, highest)
    return highest


def label_set(file: LabelledFile) -> gate_events.LabelSet:
    taint = file.taint
    return gate_events.LabelSet(path=file.id, taint=taint.label, run=file.run, untrusted=taint.untrusted)


def _joined(file: LabelledFile, other: LabelledFile | None) -> LabelledFile:
    return replace(file, taint=file.taint.join(other.taint)) if other else file


def _unmark_worktree(context: Context, itinerary: str) -> None:
    """Work that starts from this branch takes its labels over, and must not take a mark that has been cleared."""
    files = context.store.files
    for file in [files[path] for path in context.store.labelled_by(itinerary)]:
        if file.taint.untrusted and within(file.id, f"{context.home.worktrees}/{itinerary}"):
            if (taint := file.taint.unmarked()).is_blank:
                files.delete(file.id)
            else:
                files.put(replace(file, taint=taint))
