"""The dialog that sums up recent work on one screen: what it cost, what waits for the operator and what merged."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from textual.app import ComposeResult

from tower.amounts import count, dollars
from tower.client.merged import merged_by_target
from tower.protocol.task_views import TaskRow, WorkSummary
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.tasks import rows
from tower.ui.waiting.listing import Waiting
from widgets.bar import Bar, Item
from widgets.spans import Paragraph, Span, spread, width_of
from widgets.text_view import TextView

_LISTED = 100
"""The most tasks listed under one heading."""
_WIDEST, _MARGINS = 140, 6
"""The frame's width, and what its border, padding and scroll bar take. It has no size until it is shown."""
_FIXED_ROWS = 3
"""The totals, a gap and the list's heading."""


class SummaryDialog(Waiting):
    def __init__(self, desk: Desk, title: str, work: WorkSummary) -> None:
        super().__init__(desk, title)
        self._work = work
        dropped = [task for task in work["failed"] if task["state"] == "dropped"]
        sections = (*merged_by_target(work), ("Done", work["done"]), ("Dropped", dropped))
        self._sections = [(heading, tasks) for heading, tasks in sections if tasks]
        self._totals, self._ended = Bar(), TextView()

    def parts(self) -> ComposeResult:
        yield self._totals
        yield TextView(words.heading("Waiting for you"), classes="heading")
        yield self.table
        yield self._ended

    def on_mount(self) -> None:
        self.query_one(".heading").can_focus = False

    def share_room(self, wanted: int) -> int:
        """Give the list up to two thirds of the room. Ended tasks run together if a row each would not fit."""
        self._totals.show(list(_totals(self._work, len(self.waits))))
        room = self.room - _FIXED_ROWS
        ended = sum(len(tasks) + 2 for _, tasks in self._sections)
        height = min(wanted, max(room - ended, room * 2 // 3))
        width = max(min(self.app.size.width, _WIDEST) - _MARGINS, 1)
        listed = partial(_run_together if ended > room - height else _one_to_a_row, width=width)
        self._ended.show(
            [row for heading, tasks in self._sections for row in _section(heading, tasks, listed)]
        )
        self._ended.styles.max_height = room - height
        return height


def _totals(work: WorkSummary, waiting: int) -> Iterator[Item]:
    yield Item([(f"✓ {len(work['merged']):,} merged", "good-strong" if work["merged"] else "muted")], 3)
    if work["done"]:
        yield Item([(f"✓ {len(work['done']):,} done", "good-strong")], 2)
    yield Item([(f"◆ {waiting:,} for you", "warn-strong" if waiting else "muted")], 3)
    for state, size in Counter(task["state"] for task in work["open"]).items():
        yield Item([(f"{size:,} {state}", "muted")], 1)
    spent = "cost unknown" if work["spent_usd"] is None else f"{dollars(work['spent_usd'])} spent on tasks"
    yield Item([(spent, "strong")], 3, right=True)
    if work["usd_per_merged"] is not None:
        yield Item([(f"{dollars(work['usd_per_merged'])} a merge ", "muted")], right=True)


def _section(
    heading: str, tasks: Sequence[TaskRow], listed: Callable[[Sequence[TaskRow]], Iterator[Paragraph]]
) -> Iterator[Paragraph]:
    yield from (Paragraph(), Paragraph(words.cell(heading, "accent-strong")))
    yield from listed(tasks[:_LISTED])
    if more := len(tasks[_LISTED:]):
        yield Paragraph([(f" and {count(more, 'more task')}", "faint")])


def _one_to_a_row(tasks: Sequence[TaskRow], width: int) -> Iterator[Paragraph]:
    for task in tasks:
        title: list[Span] = [(" ", ""), rows.mark(task["state"]), words.span(task["title"])]
        cost = "" if task["spent_usd"] is None else dollars(task["spent_usd"])
        yield Paragraph(spread(title, [*rows.outcome(task), (cost.rjust(8), "muted")], width))


def _run_together(tasks: Sequence[TaskRow], width: int) -> Iterator[Paragraph]:
    line: list[Span] = []
    for task in tasks:
        title: list[Span] = [(" ", ""), rows.mark(task["state"]), words.span(task["title"]), (" ", "")]
        if line and width_of([*line, *title]) > width:
            yield Paragraph(line)
            line = []
        line += title
    yield Paragraph(line)
