"""The dialog that sums up recent work: what needs the operator, what merged, what failed, and the cost."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from tower.amounts import count, dollars
from tower.client.merged import merged_by_target
from tower.protocol import task_requests
from tower.protocol.task_views import TaskRow, WorkSummary
from tower.ui import words
from tower.ui.attention import NEEDS_OPERATOR
from tower.ui.desk import Desk
from tower.ui.dialogs.base import Choice, Choices
from tower.ui.tasks import rows
from widgets.spans import Paragraph
from widgets.tones import Tone

_LISTED = 20
"""The most tasks listed under one heading."""


def fetch_summary(desk: Desk, seconds: float, take: Callable[[WorkSummary], object]) -> None:
    desk.do(task_requests.SummariseWork(since=seconds), take)


class SummaryDialog(Choices):
    AUTO_FOCUS = "Button"

    def __init__(self, desk: Desk, title: str, work: WorkSummary, *choices: Choice) -> None:
        super().__init__(desk, title, [*_totals(work), *_sections(work)], *choices, classes="wide")


def _totals(work: WorkSummary) -> Iterator[Paragraph]:
    needy = {task["id"] for need in work["needs_you"] for task in need["tasks"]}
    sizes = {"merged": len(work["merged"]), "done": len(work["done"]), "for you": len(needy)}
    sizes |= Counter(task["state"] for task in work["open"] if task["id"] not in needy)
    said = " · ".join(f"{size:,} {name}" for name, size in sizes.items() if size)
    yield Paragraph([(said or "No task has moved.", "strong")])
    if work["spent_usd"] is not None:
        each = work["usd_per_merged"]
        rate = "" if each is None else f", or {dollars(each)} for each merged task"
        yield Paragraph([(f"{dollars(work['spent_usd'])} spent{rate}", "muted")])


def _sections(work: WorkSummary) -> Iterator[Paragraph]:
    for need in work["needs_you"]:
        # Advice about a task's own state names commands, for which the screen has keys.
        is_state = any(task["state"] in NEEDS_OPERATOR for task in need["tasks"])
        text = need["text"].partition(";")[0] if is_state else need["text"]
        yield from _section(text, "warn-strong", need["tasks"])
    listed = {task["id"] for need in work["needs_you"] for task in need["tasks"]}
    failed = [task for task in work["failed"] if task["id"] not in listed]
    for heading, tasks in (*merged_by_target(work), ("Done", work["done"]), ("Not finished", failed)):
        if tasks:
            yield from _section(heading, "accent-strong", tasks)


def _section(heading: str, tone: Tone, tasks: Sequence[TaskRow]) -> Iterator[Paragraph]:
    yield from (Paragraph(), Paragraph(words.cell(heading, tone)))
    for task in tasks[:_LISTED]:
        cost = "" if task["spent_usd"] is None else f"  {dollars(task['spent_usd'])}"
        note = () if task["state"] == "blocked" else [(" ", ""), *rows.outcome(task)]
        yield Paragraph([words.span(task["title"]), *note, (cost, "faint")], [rows.mark(task["state"])])
        if task["detail"] and task["state"] != "done":
            yield Paragraph(words.cell(task["detail"], "muted"), [("  ", "")])
    if more := len(tasks[_LISTED:]):
        yield Paragraph([(f"  and {count(more, 'more task')}", "faint")])
