"""Remembers when each itinerary's calls ran, so that its own work can be told from what it must not destroy."""

import math
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from tower.engine.coordination.scents import Scents
from tower.engine.core.clock import Cancel
from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.engine.core.run_scope import scope_of
from tower.node.files.interface import Facts, TooLarge
from tower.rules.calls import DESTROY, EDIT, NET, Call
from tower.rules.damage import losses
from tower.rules.damage.ownership import Ownership, OwnWork, Span
from tower.rules.files.paths import ancestors, within
from tower.rules.records import Run

_COARSE_CLOCK = 5
"""Linux's `CLOCK_REALTIME_COARSE`, from which files get their times. It lags by a few milliseconds."""
_EDIT_TAKES = 3.0
_SAVED_AFTER = 5.0
_MOST_SPANS = 2000
_MOST_FOR_A_PATH = 4
_MOST_OPEN_COMMANDS = 4
_MOST_PATHS = 20_000
"""What is forgotten counts as another's work, which holds too much and never too little."""


@dataclass
class _Work:
    """When one itinerary's calls ran, and what they touched."""

    unnamed: list[Span] = field(default_factory=list)
    commits: list[Span] = field(default_factory=list)
    mixed: dict[str, float] = field(default_factory=dict)
    branches: set[str] = field(default_factory=set)
    first_head: str | None = None
    cancel_saving: Cancel | None = None
    """Set while it has changes that are not stored."""


@dataclass
class _Progress:
    """What is known of one live run's workspace and commands."""

    clean_before: float
    """A file that last changed before this holds no work of another's, unless it is among the mixed."""
    commands: dict[str, Span] = field(default_factory=dict)
    """Those whose results have not been seen."""
    latest: Span | None = None
    is_stale: bool = False
    """It was allowed to destroy work, so fewer files may be mixed than were."""


class Damage:
    def __init__(self, context: Context, scents: Scents) -> None:
        self._context = context
        self._scents = scents
        self._named: dict[str, list[Span]] = {}
        self._work: dict[str, _Work] = {}
        self._runs: dict[str, _Progress] = {}
        context.signals.run_ended.connect(self._run_ended)
        context.store.itineraries.listeners.append(self._itinerary_changed)

    async def assess(self, run: LiveRun, call: Call, seen: Facts) -> Facts:
        """Add what a call would destroy to the facts about it."""
        if call.tool != NET:  # A connection comes from a command that is still running.
            self._end_latest(run.id)
        policy = self._context.factory.taint
        if seen.forbidden or not (policy.enabled or any(rule.tool == DESTROY for rule in policy.deny)):
            return seen
        try:
            if seen.footprint and (run.id not in self._runs or self._runs[run.id].is_stale):
                await self._begin(run)
            if not seen.may_destroy:
                return seen
            scope = scope_of(self._context, run.record)
            found = await self._context.nodes.of(run.record).files.losses(
                scope, call, self._ownership(run.record)
            )
        except TooLarge as limit:
            return replace(seen, forbidden=f"Tower cannot check this call: {limit}")
        if not self._context.factory.warn_on_conflict and (why := losses.refusal(found)):
            return replace(seen, forbidden=self._context.secrets.blank(why))
        return replace(seen, uses=(*losses.uses(call.command, found), *seen.uses))

    def allowed(self, run: LiveRun, call: Call, seen: Facts) -> None:
        """Note a call that is about to run."""
        progress, work = self._runs.get(run.id), self._work.get(run.record.itinerary)
        if progress is None or work is None:
            return
        # What is stashed may come back, and is no more its own then.
        progress.is_stale |= any(use.losses and use.program != "git stash" for use in seen.uses)
        if not (footprint := seen.footprint):
            return
        now = _file_time()
        span = Span(run.record.itinerary, now, now + _EDIT_TAKES if call.tool == EDIT else math.inf)
        so_far = Ownership(span.itinerary, self._named, work.unnamed)
        for path, changed_at in footprint.named.items():
            if within(path, self._context.home.worktrees):  # All that is there is its itinerary's own.
                continue
            if changed_at is None:
                work.mixed.pop(path, None)
            elif changed_at >= progress.clean_before and not so_far.made(path, changed_at):
                work.mixed[path] = now
            self._named[path] = [*self._named.pop(path, ()), span][-_MOST_FOR_A_PATH:]
            if len(self._named) > _MOST_PATHS:
                del self._named[next(iter(self._named))]
        if moved := dict(footprint.moves):
            sources = tuple(moved)
            for path in [each for each in work.mixed if each.startswith(sources)]:
                for source in moved.keys() & ancestors(path):
                    work.mixed[moved[source] + path.removeprefix(source)] = now
        for spans, is_due in ((work.unnamed, footprint.unnamed), (work.commits, footprint.commits)):
            if is_due:
                spans.append(span)
                del spans[:-_MOST_SPANS]
        work.branches.update(footprint.branches)
        self._save_soon(span.itinerary)
        if call.tool != EDIT:
            self._end_latest(run.id)
            progress.latest = progress.commands[call.command] = span
            if len(progress.commands) > _MOST_OPEN_COMMANDS:
                del progress.commands[next(iter(progress.commands))]

    def finished(self, run: LiveRun, call: Call) -> None:
        """Note a command's result. Another call, made beside it, may have been taken for its end."""
        if (progress := self._runs.get(run.id)) and (span := progress.commands.pop(call.command, None)):
            span.end = time.time()

    async def _begin(self, run: LiveRun) -> None:
        """Before a run's first change to a shared workspace, find what others have left uncommitted there."""
        record, now, clean_before = run.record, _file_time(), 0.0
        work = self._work_of(record.itinerary)
        if not within(record.work_dir, self._context.home.worktrees):
            scope = scope_of(self._context, record)
            found = await self._context.nodes.of(run.record).files.baseline(
                scope, replace(self._ownership(record), claims={})
            )
            if found.is_tracked:
                work.mixed, clean_before = dict.fromkeys(found.files, now), now
                work.first_head = work.first_head or found.head
        if not run.is_over:
            progress = self._runs.setdefault(run.id, _Progress(clean_before))
            progress.clean_before, progress.is_stale = clean_before, False

    def _ownership(self, run: Run) -> Ownership:
        context, field = self._context, self._scents.field
        work, itinerary = self._work_of(run.itinerary), context.store.itineraries[run.itinerary]
        since, now = work.unnamed[0].start if work.unnamed else math.inf, context.clock.now()
        beside = (other for other in context.store.runs.live.values() if other.project == run.project)
        others = [other for other in beside if other.id != run.id]
        sharing = {run.itinerary, *(other.itinerary for other in others)} & self._work.keys()
        return Ownership(
            run.itinerary,
            dict(self._named),
            [span for key in sharing for span in self._work[key].unnamed if span.end >= since],
            tuple(work.commits),
            dict(work.mixed),
            frozenset({*work.branches, itinerary.branch or f"tower/{itinerary.id}"}),
            work.first_head,
            {
                f"{run.project}/{claim.target}": f"{holder.agent} ({holder.run})"
                for other in others
                for claim in field.claims_of(other.id)
                if (holder := field.holder(run.project, claim.target, now, besides=run.id))
            },
        )

    def _work_of(self, key: str) -> _Work:
        if key not in self._work:
            self._work[key] = work = _Work()
            if kept := self._context.store.own_work.get(key):
                work.unnamed = [Span(key, *times) for times in kept.unnamed]
                work.commits = [Span(key, *times) for times in kept.commits]
                work.mixed, work.branches = dict(kept.mixed), set(kept.branches)
                work.first_head = kept.first_head
                for path, spans in kept.named.items():
                    self._named.setdefault(path, []).extend(Span(key, *times) for times in spans)
        return self._work[key]

    def _save_soon(self, key: str) -> None:
        clock, work = self._context.clock, self._work[key]
        if work.cancel_saving is None:
            work.cancel_saving = clock.at(clock.now() + _SAVED_AFTER, partial(self._save, key))

    def _save(self, key: str) -> None:
        store, work, now = self._context.store, self._work.get(key), time.time()
        if work is None or work.cancel_saving is None:
            return
        work.cancel_saving()
        work.cancel_saving = None

        def times(spans: Iterable[Span]) -> list[tuple[float, float]]:
            own = (span for span in spans if span.itinerary == key)
            return [(span.start, now if span.end == math.inf else span.end) for span in own]

        def put() -> None:
            with store.transaction(durable=False):
                store.own_work.put(record)

        named = {path: own for path, spans in self._named.items() if (own := times(spans))}
        record = OwnWork(
            key,
            named,
            times(work.unnamed),
            times(work.commits),
            work.mixed,
            tuple(work.branches),
            work.first_head,
        )
        self._context.attempt(put)

    def _end_latest(self, run: str) -> None:
        """A command whose result is not seen has ended by the run's next call."""
        if (progress := self._runs.get(run)) and progress.latest:
            progress.latest.end = min(progress.latest.end, time.time())
            progress.latest = None

    def _run_ended(self, run: Run) -> None:
        self._end_latest(run.id)
        if self._runs.pop(run.id, None) and run.itinerary in self._work:
            self._save_soon(run.itinerary)
            self._save(run.itinerary)

    def _itinerary_changed(self, key: str) -> None:
        if key not in self._context.store.itineraries.live:
            self._work.pop(key, None)
            if not self._work:  # An ended itinerary's calls matter only where they overlap a live one's.
                self._named.clear()


def _file_time() -> float:
    return time.clock_gettime(_COARSE_CLOCK) if sys.platform == "linux" else time.time()
