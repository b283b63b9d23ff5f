"""Gives files the label of the run that wrote them, so that data cannot lose its label through the disk."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Literal, TypeVar

from tower.engine.core.context import Context, log
from tower.engine.core.live_runs import LiveRun
from tower.engine.core.run_scope import scope_of
from tower.engine.flights.merged_labels import label_set
from tower.engine.gate.label_feed import LabelFeed, written_label
from tower.factory.model import Label
from tower.node.cluster import NodeLost, NodeState
from tower.node.files.interface import CLOCK_SLACK, FOLDER, FileName, Outdated, Surveyed, Write
from tower.node.shortage import patiently
from tower.protocol import gate_events
from tower.rules import shell_windows
from tower.rules.files.paths import within
from tower.rules.records import LabelledFile, Run
from tower.rules.taint import BLANK, Taint

_AT_A_TIME = 50
"""How many labels are stored before the event loop gets a turn."""
_REVIEW_WAITS = 2.0

_T = TypeVar("_T")


class FileLabels:
    def __init__(self, context: Context) -> None:
        self.feed = LabelFeed(context)
        self._context = context
        self._store = context.store
        self._worktrees = context.home.worktrees
        self._marked = context.store.files.index(lambda file: "marked" if file.taint.untrusted else None)
        context.store.itineraries.listeners.append(self._itinerary_changed)

    def wrote(self, run: Run, taint: Taint, writes: Iterable[Write]) -> None:
        """Label what the run is about to change, as part of the caller's transaction."""
        for write in writes:
            earlier = self._store.files.live.get(write.file.under(self._worktrees))
            if not (given := taint.beyond(write.label)).is_blank:
                # The survey at the run's end looks through a folder, but only for what its shell carries.
                is_whole = write.is_folder and given.exceeds(shell_windows.watched(run))
                label = self._label(run, given, write, FOLDER if is_whole else None)
                # A file that had a label keeps it, even if this edit comes to nothing.
                is_anothers = earlier is not None and earlier.run != run.id and earlier.digest != FOLDER
                self._put(replace(label, at=0.0) if is_anothers else label)
            elif earlier is not None and earlier.digest != FOLDER:
                self._store.files.put(replace(earlier, run=run.id, at=0.0, digest=None))

    def carry(self, run: Run, carried: Iterable[tuple[Write, Taint]]) -> None:
        """Label files that are about to be renamed with their folder, which does not change their times."""
        for write, taint in carried:
            if write.is_folder or not taint.beyond(write.label).is_blank:
                self._put(
                    replace(self._label(run, taint, write, FOLDER if write.is_folder else None), at=0.0)
                )

    async def expire(self, outdated: Sequence[Outdated], node: str | None) -> list[Taint]:
        """Remove labels whose files a node found changed outside Tower. Returns those that turn out to hold."""
        holding: list[Taint] = []
        async for batch in _in_batches(outdated):
            expired = []
            for each in batch:
                file = self._store.files.live.get(each.file.under(self._worktrees))
                if file and self._still_holds(file, each, node):
                    holding.append(file.taint)
                elif file:
                    expired.append(file.id)
            self._context.attempt(partial(self._remove, expired, by="outside"))
        return holding

    async def review(self, paths: Iterable[str] | None = None) -> None:
        """Check some labelled files, or all, and remove the labels that no longer hold.

        It waits only briefly for a cluster's nodes. The labels of one that does not answer stay.
        """
        by_node: dict[str | None, list[FileName]] = {}
        async for batch in _in_batches(list(self._store.files.live if paths is None else paths)):
            for file in (FileName.of(path, self._worktrees) for path in batch):
                by_node.setdefault(self.feed.node_of(file), []).append(file)
        await asyncio.gather(*starmap(self._review_on, by_node.items()))

    async def _review_on(self, node: str | None, names: Sequence[FileName]) -> None:
        nodes = self._context.nodes
        if node not in nodes.all(NodeState.UP):
            return
        with suppress(NodeLost, TimeoutError):
            async for batch in _in_batches(names):
                async with asyncio.timeout(None if node is None else _REVIEW_WAITS):
                    await self.feed.flush(node)
                    outdated = await nodes.named(node).files.outdated_labels(batch)
                await self.expire(outdated, node)

    async def clear(self, paths: Sequence[str]) -> list[str]:
        """Remove the labels of files, or of all under a folder, for the operator."""
        cleared: list[str] = []
        async for batch in _in_batches(list(self._store.files.live)):
            present = (file for file in batch if file in self._store.files.live)
            named = [file for file in present if any(within(file, path) for path in paths)]
            self._remove(named, by="operator")
            cleared += named
        return cleared

    def may_mark(self) -> bool:
        """Whether any file at all may hold untrusted text."""
        return bool(self._marked.count("marked")) or any(
            run.marked_shell_since is not None for run in self._store.runs.live.values()
        )

    def needs_survey(self, run: LiveRun) -> bool:
        record, labelled = run.record, self._store.files.live.values()
        return bool(shell_windows.windows(record)) or any(
            record.shell_since is not None or file.run == run.id for file in labelled
        )

    async def survey(self, run: LiveRun) -> None:
        """Label what a run that has ended left on disk. Waits for as long as the store cannot be written."""
        record, known = run.record, dict(self._store.files.live)
        async for batch in _in_batches(await self._survey(record)):
            await self._context.persist(partial(self._settle_all, record, batch, known))

    async def _survey(self, run: Run) -> Sequence[Surveyed]:
        scope = scope_of(self._context, run)
        try:
            await self.feed.flush(run.node)
            return await patiently(partial(self._context.nodes.of(run).files.survey, scope))
        except Exception as error:
            log.warning("the files of %s could not be checked: %s", run.id, error)
        if (taint := shell_windows.watched(run)).is_blank:
            return []
        # Nothing is known of what it wrote, so all that has changed in its workspace takes its label.
        is_own = scope.in_worktree(self._worktrees)
        workspace = FileName(run.itinerary, "") if is_own else FileName.of(run.work_dir, self._worktrees)
        return [Surveyed(Write(workspace, ".", Label.PUBLIC, is_folder=True), FOLDER, taint)]

    def _settle_all(self, run: Run, found: Iterable[Surveyed], known: Mapping[str, LabelledFile]) -> None:
        with self._store.transaction():
            for each in found:
                path = each.write.file.under(self._worktrees)
                if each.digest == FOLDER:
                    label = self._label(run, each.by_shell, each.write, FOLDER)
                    self._put(replace(label, at=shell_windows.start_of(run, each.by_shell)))
                # If the label has changed, the operator has cleared it, or another run is writing the file.
                elif self._store.files.live.get(path) == known.get(path):
                    self._settle(run, each, known.get(path))

    def _settle(self, run: Run, found: Surveyed, current: LabelledFile | None) -> None:
        if found.digest is None:
            if current is not None:
                self._remove([current.id], by="unchanged")
        elif found.by_shell.exceeds(current.taint if current else BLANK):
            self._put(self._label(run, found.by_shell, found.write, found.digest))
        elif current is not None and (current.digest is not None or current.run == run.id):
            self._store.files.put(replace(current, digest=found.digest, at=time.time()))

    def _still_holds(self, file: LabelledFile, outdated: Outdated, node: str | None) -> bool:
        """The node judged by an earlier copy of the record, and knows nothing of branches."""
        live = self._store.runs.live
        if node != self.feed.node_of(outdated.file):  # It saw only its own copy, if it has one.
            return True
        if written_label(file) != outdated.label or (file.digest == FOLDER and file.run in live):
            return True
        if outdated.changed_at is None:
            return self._may_come_back(outdated.file)
        if node is not None and outdated.file.workspace:
            return True  # Work that has moved starts from an earlier commit of the same file.
        beside = (run for run in live.values() if run.node == node)
        shells = (run.shell_since for run in beside if run.shell_since is not None)
        return any(outdated.changed_at >= since - CLOCK_SLACK for since in shells)

    def _may_come_back(self, file: FileName) -> bool:
        """A worktree that has gone may leave its files in commits, from which later work can start."""
        itinerary = self._store.itineraries.get(file.workspace)
        return itinerary is not None and (itinerary.branch is not None or itinerary.source is not None)

    def _itinerary_changed(self, key: str) -> None:
        """Review the labels of a worktree when its itinerary ends, and again when that is pruned."""
        if key not in self._store.itineraries.live:
            worktree = f"{self._worktrees}/{key}"
            if inside := [path for path in self._store.labelled_by(key) if within(path, worktree)]:
                self._context.spawn(self.review(inside))

    def _label(self, run: Run, taint: Taint, write: Write, digest: str | None) -> LabelledFile:
        path = write.file.under(self._worktrees)
        taint = taint.written(
            run.agent, f"many files in {write.shown}" if write.is_folder else write.shown, path
        )
        return LabelledFile(path, taint, run.agent, run.id, run.itinerary, time.time(), digest)

    def _put(self, file: LabelledFile) -> None:
        earlier = self._store.files.live.get(file.id)
        if earlier is not None and earlier.merged:
            file = replace(file, merged=True)
        if earlier is not None and earlier.digest == FOLDER:
            file = replace(file, digest=FOLDER, at=min(file.at, earlier.at))
        is_news = earlier is None or file.taint.exceeds(earlier.taint)
        if earlier is not None:
            # What was written under the earlier label still counts, if this write comes to nothing.
            at = file.at if is_news and file.digest else min(file.at, earlier.at)
            file = replace(file, taint=earlier.taint.join(file.taint), at=at)
        if is_news:
            self._store.events.add(label_set(file))
        self._store.files.put(file)
        self._store.after_commit(lambda: self._context.signals.changed("itineraries", file.itinerary))

    def _remove(self, paths: Sequence[str], *, by: Literal["operator", "outside", "unchanged"]) -> None:
        with self._store.transaction(durable=False):
            for path in paths:
                changed = partial(
                    self._context.signals.changed, "itineraries", self._store.files[path].itinerary
                )
                self._store.files.delete(path)
                self._store.events.add(gate_events.LabelCleared(path=path, by=by))
                self._store.after_commit(changed)


async def _in_batches(items: Sequence[_T]) -> AsyncIterator[Sequence[_T]]:
    """Slices of the items, with a turn of the event loop between them."""
    for start in range(0, len(items), _AT_A_TIME):
        yield items[start : start + _AT_A_TIME]
        await asyncio.sleep(0)
