"""Adds every item of a backlog file that an earlier import has not added, or none.

The file is parsed and checked in a thread. The rest is one transaction, which cannot suspend: it holds the event
loop for up to two seconds at the limit of 10,000 tasks. Smaller ones would leave part of a file after a crash.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace

from tower.engine.core.context import Context
from tower.engine.tasks import lookup
from tower.engine.tasks.backlog.adding import Backlog, Destination
from tower.protocol.task_views import AddedTasks
from tower.rules.refusal import Refusal, quoted
from tower.rules.tasks.admission import tidy
from tower.rules.tasks.dependencies import refuse_cycle
from tower.rules.tasks.importing import BacklogItem, read_backlog
from tower.rules.tasks.records import ImportedItem
from tower.rules.tasks.repeats import ItemDigests, digests_of, recognise
from tower.store.store import Store

_MOST_WARNINGS = 20

Items = dict[ItemDigests, BacklogItem]
Warn = Callable[[BacklogItem, str], None]


class Imports:
    def __init__(self, context: Context, backlog: Backlog) -> None:
        self._store = context.store
        self._secrets = context.secrets
        self._backlog = backlog

    async def add(self, text: str, source: str, to: Destination) -> AddedTasks | Refusal:
        left_out: list[tuple[int, str]] = []

        def warn(item: BacklogItem, why: str) -> None:
            left_out.append((item.line, why))

        blank = copy(self._secrets).blank  # Blanking can learn a secret, so a thread needs its own.
        if isinstance(items := await asyncio.to_thread(_read, text, source, to, blank, warn), Refusal):
            return items
        known = self._known(items, warn)
        fresh = [digests for digests in items if digests not in known]
        ids = dict(zip(fresh, self._store.tasks.new_ids("tsk", len(fresh)), strict=True))
        by_key = {items[digests].key: task for digests, task in (known | ids).items()}
        new = {task: items[digests] for digests, task in ids.items()}
        if isinstance(after := resolve_after(self._store, new, by_key, source), Refusal):
            return after
        drafts = [
            (self._backlog.draft(item, to, id=task, after=after[task]), item) for task, item in new.items()
        ]
        with self._store.transaction():
            if isinstance(added := self._backlog.commit(drafts), Refusal):
                return added
            for digests, task in ids.items():
                self._store.imports.put(ImportedItem(digests.whole, digests.heading, task))
        warnings = [f"{source}, line {line}: {why}" for line, why in sorted(left_out)]
        if len(warnings) > _MOST_WARNINGS:
            warnings[_MOST_WARNINGS:] = [f"and {len(warnings) - _MOST_WARNINGS:,} more were left out"]
        return {**added, "known": list(known.values()), "warnings": added["warnings"] + warnings}

    def _known(self, items: Items, warn: Warn) -> dict[ItemDigests, str]:
        """Return the id of each item's task, if it has one or had one that has been pruned."""
        holders = lookup.holders(self._store, [item.key for item in items.values() if item.key])
        earlier = recognise(items, self._store.imports.having("heading", [each.heading for each in items]))
        known = {}
        for digests, item in items.items():
            if holder := holders.get(item.key):
                known[digests] = holder.id
                if holder.title != item.title:
                    warn(item, f"its key is that of {lookup.describe(holder)}, so it was left out")
            elif imported := earlier.get(digests):
                known[digests] = task = imported.task
                if imported.id != digests.whole:
                    advice = f"change that with `tower tasks edit {task}`, or give this a key"
                    warn(item, f"it was left out, since {task} has its title and another body; {advice}")
        return known


def resolve_after(
    store: Store, new: Mapping[str, BacklogItem], by_key: Mapping[str | None, str], source: str
) -> Mapping[str, Sequence[str]] | Refusal:
    """Return each new task's `after`. A file must name tasks in full, since nobody sees what a prefix chose."""
    after = {}
    for task, item in new.items():
        found: dict[str, None] = {}
        for name in item.after:
            if by_key.get(name) in new:
                found[by_key[name]] = None
            elif earlier := lookup.named(store, name):
                found[earlier.id] = None
            elif name not in by_key:  # or else it was pruned, and nothing waits for it
                unknown = (
                    f"`after` names {quoted(name)}, which is no task's key or id, here or in the backlog"
                )
                return at_line(source, item, Refusal("bad_request", unknown))
        after[task] = tuple(found)
    if cycle := refuse_cycle(after, lambda task: f"{new[task].key} (line {new[task].line})"):
        return replace(cycle, message=f"{source}: {cycle.message}. Nothing was imported")
    return after


def _read(
    text: str, source: str, to: Destination, blank: Callable[[str], str], warn: Warn
) -> Items | Refusal:
    if isinstance(written := read_backlog(text, source), Refusal):
        return written
    items: Items = {}
    for given in written:
        if isinstance(item := tidy(given, blank), Refusal):
            return at_line(source, given, item)
        if items.setdefault(digests_of(item, to.pipeline), item) is not item:
            warn(item, "it repeats an earlier task, and was left out")
    return items


def at_line(source: str, item: BacklogItem, refusal: Refusal) -> Refusal:
    return replace(refusal, message=f"{source}, line {item.line}: {refusal.message}. Nothing was imported")
