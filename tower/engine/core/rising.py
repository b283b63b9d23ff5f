"""What a run may have seen unwatched, and the events that record a rise of its label."""

from collections.abc import Iterator

from tower.engine.core.context import Context
from tower.node.files.interface import FOLDER
from tower.protocol import gate_events
from tower.protocol.events import AuditEvent
from tower.rules.files.paths import within
from tower.rules.records import Run
from tower.rules.taint import BLANK, Taint


def rise_events(run: Run, taint: Taint) -> Iterator[AuditEvent]:
    """Yield an event for each axis on which a new label is above the run's."""
    if taint.label.exceeds(run.taint.label):
        yield gate_events.LabelRose(run=run.id, agent=run.agent, taint=taint.label, trail=taint.trail)
    if taint.untrusted and not run.taint.untrusted:
        yield gate_events.LabelMarked(run=run.id, agent=run.agent, trail=taint.mark)


def mark_in_reach(context: Context, run: Run) -> Taint:
    """Return the mark of any file in a run's workspace, for when no gate sees which of them it reads."""
    worktrees = context.home.worktrees
    is_own = within(run.work_dir, worktrees)
    workspace = f"{worktrees}/{run.itinerary}" if is_own else run.project

    def is_inside(path: str) -> bool:
        return within(path, workspace) and (is_own or not within(path, worktrees))

    for file in context.store.files.live.values():
        if file.taint.untrusted and (
            is_inside(file.id) or (file.digest == FOLDER and within(workspace, file.id))
        ):
            return file.taint.mark_alone()
    for other in context.store.runs.live.values():
        if other.marked_shell_since is not None and is_inside(other.work_dir):
            return other.taint.mark_alone().then(f"{other.agent} ran a command in the workspace")
    return BLANK
