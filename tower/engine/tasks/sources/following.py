"""Makes the backlog follow a source's list: adds, edits, drops and restores tasks, all at once or not at all."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace

from tower.engine.core.context import Context
from tower.engine.tasks import lookup
from tower.engine.tasks.backlog.adding import Backlog, Destination
from tower.engine.tasks.backlog.imports import at_line, resolve_after
from tower.engine.tasks.transitions import Transitions
from tower.factory.model import Pipeline
from tower.protocol import events, source_events
from tower.rules.records import SOURCE
from tower.rules.refusal import Refusal
from tower.rules.tasks import admission, sources
from tower.rules.tasks.dependencies import refuse_cycle, upstream
from tower.rules.tasks.records import ImportedItem, SourcedItem, Task, TaskState
from tower.rules.tasks.repeats import ItemDigests, digests_of
from tower.rules.tasks.sources import Differences, ListedItem
from tower.rules.tasks.states import TaskEvent

_GONE = "Its source no longer lists it. If the item comes back, so does this task."

After = Mapping[str, Sequence[str]]


class Following:
    def __init__(self, context: Context, transitions: Transitions) -> None:
        self._context = context
        self._store = context.store
        self._transitions = transitions
        self._backlog = Backlog(context, transitions)

    async def follow(self, pipeline: Pipeline, output: bytes) -> list[Task] | Refusal:
        """Return the tasks that hold the keys of items which had to be left out."""
        blank = copy(self._context.secrets).blank  # Blanking can learn a secret, so a thread needs its own.
        if isinstance(items := await asyncio.to_thread(_read, output, pipeline.name, blank), Refusal):
            return items
        if isinstance(to := await self._backlog.destination(pipeline.name), Refusal):
            return to
        store = self._store
        records = store.sourced.select("pipeline = ?", pipeline.name)
        found = sources.compare(items, records, store.tasks.live, store.tasks.get)
        known, in_the_way = self._take_out_known(found, pipeline.name)
        new = dict(zip(store.tasks.new_ids("tsk", len(found.new)), found.new, strict=True))
        if isinstance(after := self._refuse_overflow(found) or self._order(found, new), Refusal):
            return after
        with store.transaction():
            for record in known:
                store.sourced.put(record)
            self._apply(pipeline, to, found, new, after)
        return in_the_way

    def _take_out_known(self, found: Differences, pipeline: str) -> tuple[list[SourcedItem], list[Task]]:
        """Take out of the new items those that `tasks import` would not add.

        Returns a record for each that has a task already, and the other tasks whose keys are wanted.
        """
        store, known, in_the_way = self._store, [], []
        holders = lookup.holders(store, [each.item.key for each in found.new if each.item.key])
        owners = {
            each.task: each for each in store.sourced.having("task", [it.id for it in holders.values()])
        }
        digests = [digests_of(each.item, pipeline).whole for each in found.new]
        forgotten = {record.task for record in found.forgotten}
        imported = {each.id: each.task for each in store.imports.having("id", digests)}
        candidates, found.new = found.new, []
        for now, digest in zip(candidates, digests, strict=True):
            holder, task = holders.get(now.item.key), imported.get(digest)
            owner = holder and owners.get(holder.id)
            if holder and not (owner and owner.is_gone):
                # An item may be on its way from one source to another, which has yet to drop its task.
                if holder.title != now.item.title or (owner and sources.has_not_begun(holder)):
                    in_the_way.append(holder)
                    continue
                task = holder.id
            if task is None or task in forgotten:
                found.new.append(now)
            else:
                found.tasks[now.item.key] = task
                known.append(replace(now.record(pipeline, task), fields=()))
        back = [(record, now.item.key) for record, now in found.changed if record.is_gone and now.item.key]
        holders = lookup.holders(store, [key for _, key in back])
        taken = {record.id: holders[key] for record, key in back if holders[key].id != record.task}
        taken = {key: holder for key, holder in taken.items() if holder.state is not TaskState.DROPPED}
        found.changed = [pair for pair in found.changed if pair[0].id not in taken]
        return known, [*in_the_way, *(holder for holder in taken.values() if holder.ended_at is None)]

    def _refuse_overflow(self, found: Differences) -> Refusal | None:
        more = len(found.new) + sum(record.is_gone for record, _ in found.changed)
        return admission.refuse_overflow(len(self._store.tasks.live) - len(found.gone), more)

    def _order(self, found: Differences, new: Mapping[str, ListedItem]) -> After | Refusal:
        """Return the `after` of each task that is new, or whose item's has changed."""
        tasks = self._store.tasks
        edited = {was.task: now for was, now in found.changed if "after" in now.edited_since(was)}
        items = {task: now.item for task, now in {**new, **edited}.items()}
        by_key = found.tasks | {item.key: task for task, item in items.items()}
        if (
            isinstance(after := resolve_after(self._store, items, by_key, sources.OUTPUT), Refusal)
            or not edited
        ):
            return after
        # An edit can also close a cycle through tasks that have not changed.
        stored = filter(None, (tasks.get(key) for keys in after.values() for key in keys))
        others = upstream(stored, tasks.get)
        names = {key: task.key for key, task in others.items()} | {key: it.key for key, it in items.items()}
        graph = {**{key: task.after for key, task in others.items()}, **after}
        return refuse_cycle(graph, lambda key: names.get(key) or key) or after

    def _apply(
        self,
        pipeline: Pipeline,
        to: Destination,
        found: Differences,
        new: Mapping[str, ListedItem],
        after: After,
    ) -> None:
        store, name = self._store, pipeline.name
        for record in found.forgotten:
            store.sourced.delete(record.id)
        for record in found.gone:
            store.sourced.put(replace(record, is_gone=True, was_paused=store.tasks[record.task].paused))
            self._transitions.move(record.task, TaskEvent.DROP, detail=_GONE)
        for task, now in new.items():
            taint = sources.taint_of(now.item, pipeline)
            draft = self._backlog.draft(
                now.item, to, id=task, after=after[task], added_by=SOURCE, taint=taint
            )
            self._transitions.add(draft, now.item.body)
            store.sourced.put(now.record(name, task))
            store.imports.put(ImportedItem(*digests_of(now.item, name), task))
        for record, now in found.changed:
            self._edit(pipeline, record, now, after)
            if record.is_gone:
                self._transitions.move(record.task, TaskEvent.RESTORE, paused=record.was_paused)
            store.sourced.delete(record.id)
            store.sourced.put(now.record(name, record.task))
        if new or found.changed or found.gone:
            restored = sum(record.is_gone for record, _ in found.changed)
            store.events.add(
                source_events.SourceChanged(
                    pipeline=name,
                    added=len(new),
                    edited=len(found.changed) - restored,
                    dropped=len(found.gone),
                    restored=restored,
                )
            )

    def _edit(self, pipeline: Pipeline, record: SourcedItem, now: ListedItem, after: After) -> None:
        store, key = self._store, record.task
        if not (edited := now.edited_since(record)):
            return
        fields = {name: after[key] if name == "after" else getattr(now.item, name) for name in edited}
        if fields.pop("body", None) is not None:
            body = self._context.secrets.blank(now.item.body)
            store.task_texts.put(replace(store.task_texts[key], body=body))
        taint = store.tasks[key].taint.join(sources.taint_of(now.item, pipeline))
        self._transitions.update(key, taint=taint, admitted=False, **fields)
        store.events.add(events.TaskEdited(task=key, fields=edited))


def _read(
    output: bytes, pipeline: str, blank: Callable[[str], str]
) -> dict[ItemDigests, ListedItem] | Refusal:
    if isinstance(written := sources.read_output(output), Refusal):
        return written
    items: dict[ItemDigests, ListedItem] = {}
    for given in written:
        if isinstance(item := admission.tidy(given, blank), Refusal):
            return at_line(sources.OUTPUT, given, item)
        now = sources.listed(item, pipeline)
        items.setdefault(now.identity, now)
    return items
