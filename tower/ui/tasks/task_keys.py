"""The keys that act on the selected task. They work in every pane of the Tasks view."""

import time
from collections.abc import Callable
from typing import ClassVar

from textual.binding import BindingType
from textual.message import Message

from tower.amounts import count
from tower.protocol import task_requests
from tower.protocol.task_views import ChangedTasks, TaskRow
from tower.ui import steering
from tower.ui.dialogs.base import confirm
from tower.ui.dialogs.tell import Tell
from tower.ui.keys import bind
from tower.ui.panes.base import Pane
from tower.ui.tasks import rows
from tower.ui.tasks.forms import BacklogImport, NewTask, SendBack, TaskEditor
from tower.ui.waits import NEEDS_OPERATOR

_VERBS = (
    *("approve", "send_back", "tell", "retry", "add", "edit", "drop", "revert", "import", "summary"),
    *("pause", "take_over"),
)
_LINGER = 0.3


class TaskKeys(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [bind(f"tasks.{verb}", verb) for verb in _VERBS]

    _awaited: str | None = None
    _awaited_until = 0.0

    class Wanted(Message):
        """Asks the main screen to select a task."""

        def __init__(self, task: str) -> None:
            super().__init__()
            self.task = task

    @property
    def selected(self) -> TaskRow | None:
        return self.desk.board.tasks.get(self.desk.task or "")

    def lingers(self) -> bool:
        """Return whether to leave the last task's content in view, since this one's is about to arrive.

        Clearing it at each key would flicker, and lay the screen out twice.
        """
        if self._awaited != self.desk.task:
            self._awaited, self._awaited_until = self.desk.task, time.monotonic() + _LINGER
            self.set_timer(_LINGER * 1.1, self.redraw)
        return time.monotonic() < self._awaited_until

    def reworded_hints(self) -> dict[str, str]:
        task = self.selected
        is_paused = task and steering.is_paused(self.desk.board, task["id"])
        hints = {"tasks.pause": "Resume"} if is_paused else {}
        return hints | ({"tasks.approve": "Approve and push"} if task and task["remote"] else {})

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        task = self.selected
        if action in ("add", "import", "summary"):
            return self.desk.board.factory is not None
        if task is None:
            return False
        match action:
            case "approve" | "send_back" | "drop":
                # Imported here, to keep the rules out of the time to the first frame.
                from tower.rules.tasks.states import TRANSITIONS, TaskEvent

                return task["commit"] is None and (task["state"], TaskEvent(action)) in TRANSITIONS
            case "retry":
                if task["state"] == "merging" and task["remote"]:
                    return True
                return task["state"] == "blocked" or rows.paused_queue(self.desk.board, task) is not None
            case "pause":
                return task["paused"] or task["state"] in ("waiting", "working", "merging")
            case "tell":
                return task["state"] == "working"
            case "take_over":
                return (
                    bool(task["itineraries"])
                    and task["state"] not in ("merging", "dropped")
                    and not task["commit"]
                )
            case "edit":
                return task["state"] not in rows.ENDED
            case "revert":
                return task["commit"] is not None
        return True

    def action_approve(self) -> None:
        if (task := self.selected) is None:
            return
        desk, name = self.desk, rows.quoted(task)
        if not desk.review.may_approve(task):
            when = "had only just appeared" if desk.review.is_shown(task) else "is not in view"
            desk.say(f"Not approved: the diff of {name} {when}.")
            return

        def approve() -> None:
            request = task_requests.ApproveTasks(ids=[task["id"]], tip=task["tip"])
            desk.do(request, self._then(task, f"Approved {name}."))

        if comments := len(desk.review.comments[task["id"]]):
            cost = f"Your {count(comments, 'comment')} on its diff will not be sent."
            dialog = confirm(desk, f"Approve {name}?", cost, "Approve", approve)
            dialog.is_numbered = True  # The key that confirms is the one that was just pressed.
            self.app.push_screen(dialog)
        else:
            approve()

    def action_send_back(self) -> None:
        if task := self.selected:
            sent = self._then(task, f"Sent {rows.quoted(task)} back.")
            self.app.push_screen(SendBack(self.desk, task, sent))

    def action_tell(self) -> None:
        if task := self.selected:
            why = rows.standstill(self.desk.board.standstills(), task)
            self.app.push_screen(Tell(self.desk, task["id"], rows.quoted(task), why))

    def action_retry(self) -> None:
        if task := self.selected:
            self.desk.do(task_requests.RetryTasks(ids=[task["id"]]), f"Retrying {rows.quoted(task)}.")

    def action_pause(self) -> None:
        if task := self.selected:
            steering.pause_or_resume(self.desk, task["id"])

    def action_take_over(self) -> None:
        if task := self.selected:
            steering.take_over(self.app, self.desk, task["id"], task["title"])

    def action_drop(self) -> None:
        if (task := self.selected) is None:
            return
        name, ends = rows.quoted(task), "Its attempt is cancelled. " * (task["state"] == "working")
        ends += "Its pull request is closed. " if task["pull_request"] else ""
        cost = f"{ends}It will not be merged, and tasks that wait for it are blocked. This cannot be undone."
        request, dropped = task_requests.DropTasks(ids=[task["id"]]), self._then(task, f"Dropped {name}.")
        self.app.push_screen(
            confirm(self.desk, f"Drop {name}?", cost, "Drop", lambda: self.desk.do(request, dropped))
        )

    def action_revert(self) -> None:
        if (task := self.selected) is None:
            return
        name, request = rows.quoted(task), task_requests.RevertTask(id=task["id"])
        cost = f"A commit that undoes it joins the merge queue, and reaches {task['into']} if it passes the checks."
        said = f"The revert of {name} is in the merge queue."
        if task["pull_request"]:
            cost = "A commit that undoes it is pushed for a new pull request, if it passes the checks."
            said = f"The revert of {name} is being checked."
        self.app.push_screen(
            confirm(self.desk, f"Revert {name}?", cost, "Revert", lambda: self.desk.do(request, said))
        )

    def action_edit(self) -> None:
        if task := self.selected:
            request = task_requests.GetTask(id=task["id"])
            self.desk.do(request, lambda details: self.app.push_screen(TaskEditor(self.desk, details)))

    def action_add(self) -> None:
        if self._has_pipelines():
            self.app.push_screen(NewTask(self.desk))

    def action_import(self) -> None:
        if self._has_pipelines():
            self.app.push_screen(BacklogImport(self.desk))

    async def action_summary(self) -> None:
        await self.run_action("screen.summary")

    def _has_pipelines(self) -> bool:
        if not (pipelines := self.desk.pipelines):
            self.desk.say("A task needs a pipeline. Declare a [pipelines.NAME] in the factory.", trouble=True)
        return bool(pipelines)

    def _then(self, task: TaskRow, words: str) -> Callable[[ChangedTasks], None]:
        """Return what follows a verdict: the next task that needs the operator is selected."""

        def go_on(_: ChangedTasks) -> None:
            self.desk.review.forget(task["id"])
            self.desk.say(words, seconds=2)  # It covers a corner of the next diff.
            is_working_through = self.desk.task == task["id"] and task["state"] in NEEDS_OPERATOR
            if is_working_through and (following := rows.next_after(self.desk.board, task)):
                self.post_message(self.Wanted(following["id"]))

        return go_on
