"""Decides which label a file takes when it may have been changed by a run's shell.

Each axis of a label has its own window, so a file takes only what the run had seen when it could write it.
"""

from tower.factory.model import Label
from tower.rules.records import Run
from tower.rules.taint import BLANK, Taint

Window = tuple[Taint, float]
"""What a file takes if it has changed since that time."""


def opened(run: Run, taint: Taint, workspace: Label, now: float) -> dict[str, float]:
    """Return the changes to a run's record as it starts, with this label, a command that may write."""
    due = {
        "shell_since": True,
        "raised_shell_since": taint.label.exceeds(workspace),
        "marked_shell_since": taint.untrusted,
    }
    return {name: now for name, is_due in due.items() if is_due and getattr(run, name) is None}


def windows(run: Run) -> tuple[Window, ...]:
    axes = (run.taint.unmarked(), run.raised_shell_since), (run.taint.mark_alone(), run.marked_shell_since)
    return tuple((taint, since) for taint, since in axes if since is not None)


def watched(run: Run) -> Taint:
    """Return the part of a run's label that the files which its shell changes will take."""
    return BLANK.join(*(taint for taint, _ in windows(run)))


def start_of(run: Run, taint: Taint) -> float:
    """Return the earliest time at which a run's shell can have given a file any of this label."""
    return min((since for axis, since in windows(run) if not axis.exceeds(taint)), default=0.0)
