"""Decides what a source's output means for the backlog.

Each item that a source has ever listed has a `SourcedItem`, which outlives its task. Comparing those with the
list gives the items that are new, edited, gone or back. A task follows its item only until it begins.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from tower.factory.model import HOUR, Pipeline
from tower.rules.refusal import Refusal
from tower.rules.taint import Taint
from tower.rules.tasks.importing import BacklogItem, read_backlog
from tower.rules.tasks.records import SourcedItem, Task, TaskState
from tower.rules.tasks.repeats import ItemDigests, digests_of, recognise
from tower.text import one_line

FOLLOWED = ("title", "body", "after", "priority", "url")
OUTPUT = "its output"
"""What messages call it, in place of a file's name."""
_LONGEST_BACK_OFF = HOUR
_ARRAY = re.compile(rb"\s*\[\s*[{\]]")


@dataclass(frozen=True)
class ListedItem:
    """An item as its source lists it now."""

    item: BacklogItem
    identity: ItemDigests
    """Its key; or else its title, and its body to tell it from others with that title."""
    fields: tuple[str, ...]
    """A digest of each of `FOLLOWED`."""

    def record(self, pipeline: str, task: str) -> SourcedItem:
        return SourcedItem(self.identity.whole, self.identity.heading, pipeline, task, self.fields)

    def edited_since(self, record: SourcedItem) -> list[str]:
        """Only these are copied to the task, so the operator's edits of its other fields stay."""
        return [
            name for name, old, new in zip(FOLLOWED, record.fields, self.fields, strict=True) if old != new
        ]


@dataclass(frozen=True)
class SourceFault:
    why: str
    is_partial: bool = False
    """The list was followed, but for some of its items."""

    @property
    def effect(self) -> str:
        return "has items that are left out" if self.is_partial else "fails"


@dataclass
class Differences:
    new: list[ListedItem] = field(default_factory=list)
    changed: list[tuple[SourcedItem, ListedItem]] = field(default_factory=list)
    """Items that are edited or back, whose tasks follow them."""
    gone: list[SourcedItem] = field(default_factory=list)
    """Items that are no longer listed, whose tasks are to be dropped."""
    forgotten: list[SourcedItem] = field(default_factory=list)
    """The records of items that came back after their tasks were pruned. The items are among `new`."""
    tasks: dict[str | None, str] = field(default_factory=dict)
    """By key, the task of each listed item that has one."""


def read_output(output: bytes) -> list[BacklogItem] | Refusal:
    try:
        return read_backlog(output.decode(), OUTPUT, is_unattended=True)
    except UnicodeDecodeError as error:
        line = output.count(b"\n", 0, error.start) + 1
        return Refusal("bad_request", f"{OUTPUT} is not UTF-8 text (line {line}); convert it to UTF-8")


def shows_its_end(output: bytes) -> bool:
    """Whether it is a JSON array, which does not parse if it is cut off. Markdown and JSON Lines may."""
    return _ARRAY.match(output) is not None


def is_cut_off(output: bytes, earlier: bytes) -> bool:
    """Whether it is the start of an earlier list, and stops within a line. Markdown would still parse."""
    rest_of_line, line_end, _ = earlier[len(output) :].partition(b"\n")
    stops_within = bool(output) and not output.endswith(b"\n") and bool(rest_of_line.strip() and line_end)
    return stops_within and earlier.startswith(output)


def listed(item: BacklogItem, pipeline: str) -> ListedItem:
    identity = digests_of(replace(item, title="") if item.key else item, pipeline)
    values = (repr(getattr(item, name)).encode() for name in FOLLOWED)
    return ListedItem(item, identity, tuple(hashlib.sha256(each).hexdigest()[:16] for each in values))


def compare(
    items: Mapping[ItemDigests, ListedItem],
    records: Iterable[SourcedItem],
    open_tasks: Mapping[str, Task],
    find: Callable[[str], Task | None],
) -> Differences:
    """Compare a list with the records of its source. `find` also knows the tasks that have ended."""

    def follows(record: SourcedItem) -> bool:
        return (task := open_tasks.get(record.task)) is not None and has_not_begun(task)

    # Of several with one title and no key, an edited item is paired with the last: one that can follow it.
    ordered = sorted(records, key=follows)
    paired, found = recognise(items, ordered), Differences()
    for identity, now in items.items():
        record = paired.get(identity)
        if record and record.is_gone and find(record.task) is None:
            found.forgotten.append(record)
            record = None
        if record is None:
            found.new.append(now)
            continue
        found.tasks[now.item.key] = record.task
        if record.is_gone or (record.fields and record.fields != now.fields and follows(record)):
            found.changed.append((record, now))
    still_listed = {record.id for record in paired.values()}
    found.gone = [each for each in ordered if each.id not in still_listed and each.fields and follows(each)]
    return found


def has_not_begun(task: Task) -> bool:
    return not task.itineraries and task.state in (TaskState.WAITING, TaskState.BLOCKED)


def taint_of(item: BacklogItem, pipeline: Pipeline) -> Taint:
    if pipeline.source and pipeline.source.trusted:
        return Taint()
    name = item.url or item.key or repr(one_line(item.title, 60))
    return Taint.marked(f"the source of {pipeline.name} listed {name}")


def wait_after(failures: int, every: float) -> float:
    """Return the seconds until the next poll. They double with each failure in a row, up to a limit."""
    return min(every * 2.0 ** min(failures, 32), max(every, _LONGEST_BACK_OFF))


def news_of_source(pipeline: str, fault: SourceFault) -> str:
    return f"The source of {pipeline} {fault.effect}: {fault.why}"
