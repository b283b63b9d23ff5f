"""Dialogs about the whole engine: a Ground Stop, a factory change, a paused runner or merge queue, and quitting."""

from collections.abc import Callable

from tower.amounts import count
from tower.client.board import Board
from tower.protocol import requests
from tower.protocol.task_requests import RetryTasks
from tower.protocol.task_views import MergeQueueRow
from tower.protocol.views import RunnerPauseRow
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.dialogs.base import Choice, Choices
from widgets.spans import Paragraph


class Stopped(Choices):
    """Offers to release or abort a Ground Stop. Closes if another client releases it."""

    def __init__(self, desk: Desk, *, release: bool = True, abort: bool = True) -> None:
        text, choices = [], []
        if release:
            text += words.field("Release", [("Everything thaws, and carries on from where it was.", "")])
            choices.append(Choice("Release", lambda: desk.attempt(desk.link.release)))
        if abort:
            cost = (
                "Runs are killed, queued and deferred flights cancelled, tasks that are being worked blocked, "
                "and services held. The stop stays engaged."
            )
            text += words.field("Abort", [(cost, "")])
            choices.append(Choice("Abort", lambda: desk.do(requests.AbortRuns()), harmful=True))
        super().__init__(desk, "The Ground Stop is engaged", text, *choices, nothing="Stay stopped")

    def redraw(self) -> None:
        if not self.desk.stopped:
            self.close()


class ChangeOffer(Choices):
    """Offers to apply a factory change. Closes if the file changes again, so that only what was shown is applied."""

    def __init__(self, desk: Desk, changes: list[str]) -> None:
        self._changes = changes
        why = "A run was alive when the file changed, so an agent may have changed it. Applying it would:"
        text = [*words.prose(why, "muted"), Paragraph()]
        text += [Paragraph([words.verbatim(change)], [("• ", "warn")]) for change in changes]
        apply = Choice(
            "Apply",
            lambda: desk.do(requests.ReloadFactory(expected=changes), "The change applies to new runs."),
        )
        super().__init__(desk, "The factory has changed", text, apply, nothing="Later", classes="wide urgent")

    def redraw(self) -> None:
        factory = self.desk.board.factory
        if factory and factory["waiting_change"] != self._changes:
            self.close()


class PausedQueue(Choices):
    """Says why a merge queue is paused, and offers to resume it. Closes if it resumes by itself."""

    def __init__(self, desk: Desk, queue: MergeQueueRow) -> None:
        self._queue = queue["id"]
        text = [*words.prose(queue["paused"] or ""), Paragraph()]
        text += words.field("Waiting", *(words.cell(desk.task_title(id)) for id in queue["tasks"]))
        retry = Choice("Retry", lambda: desk.do(RetryTasks(ids=queue["tasks"][:1])))
        title = f"Merging into {queue['into']} is paused"
        super().__init__(desk, title, text, retry, nothing="Later", classes="wide urgent")

    def redraw(self) -> None:
        queue = self.desk.board.merge_queues.get(self._queue)
        if not (queue and queue["paused"]):
            self.close()


class PausedRunner(Choices):
    """Says why a runner is paused, and offers to probe it. Closes if it resumes by itself."""

    def __init__(self, desk: Desk, runner: str, pause: RunnerPauseRow) -> None:
        self._runner = runner
        when = (
            f"at {words.clock(pause['until'], desk.now())}"
            if pause["until"] > desk.now()
            else "with its next flight"
        )
        text = [*words.prose(pause["why"]), Paragraph()]
        meanwhile = f"fly on {pause['fallback']}" if pause["fallback"] else "wait"
        text += words.prose(f"Its flights and tasks {meanwhile}. Tower tries it again {when}.", "muted")
        probe = Choice(
            "Try now", lambda: desk.do(requests.ProbeRunners(runner=runner), f"Trying {runner} again.")
        )
        title = f"The runner {runner} is paused"
        super().__init__(desk, title, text, probe, nothing="Later", classes="wide urgent")

    def redraw(self) -> None:
        summary = self.desk.board.summary
        if summary and self._runner not in summary["paused_runners"]:
            self.close()


def unfinished(board: Board) -> list[str]:
    """Describe the work that quitting would affect."""
    if board.summary is None:
        return []
    amounts = (
        (board.summary["flying"], "live run"),
        (
            sum(task["state"] in ("waiting", "working", "merging") for task in board.tasks.values()),
            "active task",
        ),
        (len(board.flights) - board.summary["deferred"], "waiting flight"),
        (board.summary["deferred"], "deferred flight"),
        (sum(service["running"] for service in board.services.values()), "running service"),
        (len(board.summary["next_firings"]), "schedule"),
    )
    return [count(number, name) for number, name in amounts if number]


class Leaving(Choices):
    def __init__(self, desk: Desk, leave: Callable[[], None]) -> None:
        stays = "The engine carries on without a screen; open Tower again to come back."
        text = [*words.prose(f"There is work ahead: {', '.join(unfinished(desk.board))}."), Paragraph()]
        text += words.field("Leave", [(stays, "muted")])
        choices = [Choice("Leave it flying", lambda: desk.do(requests.DetachEngine(), lambda _: leave()))]
        # Frozen runs cannot finish, so a drain would never end during a Ground Stop.
        if not desk.stopped:
            text += words.field(
                "Drain", [("Take no new work, and end when what is running has ended.", "muted")]
            )
            choices.append(Choice("Drain", lambda: desk.do(requests.StopEngine())))
        later = " Deferred work is kept." if desk.board.summary and desk.board.summary["deferred"] else ""
        if any(run["state"] == "parked" and run["held_for"] for run in desk.board.runs.values()):
            later += " Parked runs are cancelled too; the other choices keep them."
        text += words.field(
            "Stop now", [(f"End the runs and services, and cancel the queue.{later}", "muted")]
        )
        choices.append(Choice("Stop now", lambda: desk.do(requests.StopEngine(now=True)), harmful=True))
        super().__init__(desk, "Quit", text, *choices, nothing="Stay")
