"""The pane that tells the selected task's story: its state, report, checks, description and attempts."""

import re
from collections.abc import Iterator

from tower.amounts import count, dollars
from tower.client.board import Board
from tower.client.merged import target_of
from tower.durations import brief
from tower.protocol import task_requests
from tower.protocol.task_views import AttemptRow, CheckRow, TaskDetails, TaskRow
from tower.text import one_line, plain
from tower.ui import words
from tower.ui.desk import TASK, Desk
from tower.ui.panes.base import TextPane
from tower.ui.tasks import rows
from tower.ui.tasks.task_keys import TaskKeys
from widgets.spans import Line, Paragraph, wrap
from widgets.tones import Tone

_BRIEF_COMMAND = 24
_FEWEST_END_ROWS, _MOST_END_ROWS = 3, 16
_RULE = re.compile(r"^[-=_]{4,} ?| [-=_]{4,}$", re.MULTILINE)
_OUTPUT: Line = [("│ ", "track")]
_MOST_TEXT = 20_000
"""The characters shown of one report, description or output."""


class StoryPane(TaskKeys, TextPane):
    TITLE = "Task"
    HELP = (
        "The selected task: what it waits for, the agent's report, each run of its checks, and its attempts."
    )
    TOPICS = frozenset({"tasks", "merge_queues", "itineraries", "runs", TASK})

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._details: TaskDetails | None = None
        self._shown = ""

    def redraw(self) -> None:
        task, board = self.selected, self.desk.board
        if task is None:
            self.document.when_empty([("No task is selected.", "muted")])
            self.document.show([])
            self.caption()
            return
        self.fetch(task, self._take, task_requests.GetTask(id=task["id"]))
        details = self._details if self._details and self._details["task"]["id"] == task["id"] else None
        if details is None and self.lingers():
            return
        if task["id"] != self._shown:
            self._shown = task["id"]
            self.document.scroll_to(y=0, animate=False, immediate=True)
        status = list(_status(board, task))
        if failed := _failed_check(task, details):
            status.append(_check(failed, _BRIEF_COMMAND))
            status += self._end_of(failed["output"], status)
        self.document.show([*status, *_account(task, details), *_facts(board, task, details)])
        self.caption(task["pipeline"], subject=task["key"] or task["id"])

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)

    def _end_of(self, output: str, above: list[Paragraph]) -> list[Paragraph]:
        """Return the last rows of a check's output, without rules and blank lines, that are in view below `above`."""
        width = self.document.room
        room = self.document.size.height - sum(len(wrap(each, width)) for each in above)
        said = list(filter(str.strip, _RULE.sub("", plain(output[-_MOST_TEXT:])).splitlines()))
        lines = words.prose("\n".join(said[-_MOST_END_ROWS:]))
        wrapped = [Paragraph(row) for line in lines for row in wrap(line.within(_OUTPUT), width)]
        return wrapped[-min(max(room, _FEWEST_END_ROWS), _MOST_END_ROWS) :]

    def _take(self, details: TaskDetails) -> None:
        self._details = details


def _status(board: Board, task: TaskRow) -> Iterator[Paragraph]:
    yield Paragraph([words.span(task["title"], "strong")])
    facts = (
        (task["reason"] or "").replace("_", " "),
        count(task["attempts"], "attempt") if task["attempts"] else "",
        f"on {task['node']}" if task["node"] else "",
        "" if task["spent_usd"] is None else dollars(task["spent_usd"]),
        f"into {target_of(task)}" if task["into"] else "",
    )
    state = words.state(rows.standstill(board.standstills(), task) or task["state"])
    yield Paragraph([*state, *((f" · {words.span(f)[0]}", "muted") for f in facts if f)])
    yield from _text(task["detail"] or "", "bad" if task["state"] == "blocked" else "warn")
    if task["state"] == "merging":
        yield from _text(task["pull_request"] or "", "info")
    for run in board.runs.values() if task["state"] == "working" else ():
        if run["ended_at"] is None and run["itinerary"] in task["itineraries"]:
            doing = (
                words.span("waits for you", "warn") if run["held_for"] else words.span(run["doing"], "muted")
            )
            yield Paragraph([rows.mark(run["state"]), words.span(run["agent"]), ("  ", ""), doing])
    if board.is_being_checked(task):
        yield from _text("Its attempt has ended, and Tower is checking the work.", "info")
    if queue := rows.paused_queue(board, task):
        yield from _text(f"‖ The merge queue is paused: {queue['paused']}", "warn")
    if task["flaky"]:
        yield from _text("! Flaky: its check failed once, and passed when repeated.", "warn")


def _failed_check(task: TaskRow, details: TaskDetails | None) -> CheckRow | None:
    """Return the check that a blocked task last ran, if it did not pass."""
    last = details["checks"][-1] if details and details["checks"] else None
    return last if last and task["state"] == "blocked" and last["result"] != "passed" else None


def _account(task: TaskRow, details: TaskDetails | None) -> Iterator[Paragraph]:
    checks, report = details["checks"][::-1] if details else [], task["report"] or ""
    if report not in (task["detail"] or ""):
        if checks and not _failed_check(task, details):
            yield _check(checks[0], _BRIEF_COMMAND)  # The report may push the checks out of view.
        yield from _section("Report", report)
    if details is None:
        return
    yield from _section("The next attempt will be told", details["feedback"] * (task["state"] == "waiting"))
    if checks:
        yield from words.heading("Checks")
    for check in checks:
        yield _check(check)
        output = words.prose(check["output"][-_MOST_TEXT:].strip("\n"), "muted")
        shown = output[-1:] if check["result"] == "passed" else output
        yield from (line.within(_OUTPUT) for line in shown)
    yield from _section("Description", details["body"])
    attempts = details["attempts"]
    for branch in (branch for attempt in attempts for branch in attempt.get("set_aside", ())):
        yield from words.prose(f"Work that a node had not saved is on the branch {branch}.", "warn")
    # One attempt by one agent has been told in full above.
    if attempts[1:] or any(attempt["reports"][1:] for attempt in attempts):
        yield from words.heading("Attempts")
        for number, attempt in enumerate(attempts, 1):
            yield from _attempt(number, attempt)


def _attempt(number: int, attempt: AttemptRow) -> Iterator[Paragraph]:
    cost = "" if attempt["spent_usd"] is None else f"  {dollars(attempt['spent_usd'])}"
    where = [("  ", ""), words.span(f"on {attempt['node']}", "muted")] if attempt["node"] else []
    # Its agents may have succeeded where its check then failed.
    state = words.state("finished" if attempt["state"] == "succeeded" else attempt["state"])
    yield Paragraph([(f"{number}. ", "faint"), *state, (cost, "muted"), *where])
    fault = attempt["fault"] or ""
    said = [
        words.cell(f"{agent}: {text}", "muted") for agent, text in attempt["reports"] if text not in fault
    ]
    cause = words.maybe(attempt["cause"] and f"Why: {attempt['cause']}", "warn")
    yield from (Paragraph(line, [("   ", "")]) for line in (*cause, *said, *words.maybe(fault, "bad")))


def _check(check: CheckRow, width: int = 400) -> Paragraph:
    where = " in the merge queue" * check["in_queue"] + (f" on {check['node']}" if check["node"] else "")
    took = brief(max(check["ended_at"] - check["started_at"], 0))
    command = words.span(one_line(check["command"], width))
    return Paragraph([*words.state(check["result"]), (f"{where} · {took} · ", "muted"), command])


def _facts(board: Board, task: TaskRow, details: TaskDetails | None) -> Iterator[Paragraph]:
    def earlier(id: str) -> Line:
        other = board.tasks.get(id)
        return [rows.mark(other["state"]), words.span(other["title"])] if other else words.cell(id, "muted")

    trail = (words.cell(step, "muted") for step in (details["trail"] if details else ()))
    yield Paragraph()
    yield from words.field("URL", *words.maybe(task["url"]))
    yield from words.field("After", *map(earlier, task["after"]))
    yield from words.field("Priority", *words.maybe(task["priority"]))
    yield from words.field("Branch", *words.maybe(task["commit"] is None and task["branch"]))
    yield from words.field("Pull", *words.maybe(task["pull_request"]))
    yield from words.field("Commit", *words.maybe((task["commit"] or "")[:12]))
    yield from words.field("Label", words.label(task["taint"]), *trail)
    yield from words.untrusted(details["untrusted_trail"] if details else ())
    yield from words.field("Id", words.cell(task["id"], "muted"))


def _section(heading: str, text: str) -> list[Paragraph]:
    return [*words.heading(heading), *_text(text)] if text.strip() else []


def _text(text: str, tone: Tone = "") -> list[Paragraph]:
    rest = "\n… `tower tasks show` prints the rest." * (len(text) > _MOST_TEXT)
    return words.prose(text[:_MOST_TEXT] + rest, tone)
