"""The live scent field: claims by tool and by edit, marks, and what a run's end leaves behind."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from tower.engine.coordination.overlaps import Overlaps
from tower.engine.core.clock import Cancel
from tower.engine.core.context import Context, Signal
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.factory.model import ScentKind
from tower.node.files.interface import Location
from tower.rules.calls import Verdict
from tower.rules.coordination import permits
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.coordination.permits import Objection, Target
from tower.rules.coordination.scent import (
    BINDS_FROM,
    CLAIM,
    GONE_BELOW,
    MAX_SCENTS,
    Field,
    Place,
    Scent,
    sync_block,
    withheld_for_a_mark,
    withheld_unless_paths,
)
from tower.rules.files.paths import within
from tower.rules.records import OPERATOR, Run, RunState
from tower.rules.refusal import Refusal, listing
from tower.rules.taint import BLANK, Taint
from tower.rules.trust import restricts_marked_runs

_ENDED_EARLY = (RunState.TIMED_OUT, RunState.OUT_OF_FUEL, RunState.ABORTED, RunState.INTERRUPTED)
_SWEEP_FROM = 1000
_FULL = Refusal("field_full", f"the field holds {MAX_SCENTS:,} scents; let some fade, or clear them")


class Scents:
    def __init__(self, context: Context, live_runs: LiveRuns) -> None:
        self.field = Field(context.factory.half_lives, context.store.scents())
        self.rejected: int = context.store.setting("claims_rejected", 0)
        self.changed: Signal[Place] = Signal()
        self._context = context
        self._nodes = context.nodes
        self._live_runs = live_runs
        self._overlaps = Overlaps(context)
        self._alarms: dict[str, Cancel] = {}
        self._sweep_at = _SWEEP_FROM
        self._swept_at = 0.0
        signals = context.signals
        signals.run_ended.connect(self._run_ended)
        signals.run_paused.connect(lambda key, _held: self._pause_or_resume(key))
        signals.ground_stop.connect(lambda _engaged: self.pause_or_resume_all())
        signals.factory_changed.connect(self._take_half_lives)

    def recover(self, since: float) -> None:
        """Claims did not fade while no engine ran, and those of runs that have ended are settled."""
        for key in {scent.run for scent in self.field if scent.kind is ScentKind.CLAIMED}:
            run = self._context.store.runs.get(key)
            if run is not None and run.ended_at is not None:
                self._run_ended(run)
            else:
                self.field.pause(key, since)
        self._sweep()
        self._overlaps.recover(self.field)

    def claim(self, run: LiveRun, target: Target) -> Scent | Refusal:
        if objection := self._objection(run, target):
            return self._object(run, objection)
        return self._deposit(run.record, ScentKind.CLAIMED, target.name, CLAIM) or _FULL

    def edit(self, run: LiveRun, targets: Sequence[Target]) -> Verdict:
        """Claim the files that a run is about to edit: all of them, or none."""
        warnings = [permits.caution(self.field, run.record, target, self._now()) for target in targets]
        for objection in filter(None, (self._objection(run, target) for target in targets)):
            if (
                objection.signal is not FrictionSignal.CLAIM_CONFLICT
                or not self._context.factory.warn_on_conflict
            ):
                return Verdict(False, f"[blocked] {self._object(run, objection).message}.")
            self._context.friction(objection.signal, run.record)
            warnings.append(f"Take care: {objection.refusal.message.partition(';')[0]}.")
        for target in targets:
            self._deposit(run.record, ScentKind.CLAIMED, target.name, CLAIM)
            warnings.append(self._overlaps.edit(run.record, target.name))
        return Verdict(True, " ".join(filter(None, warnings)))

    async def edit_failed(self, run: LiveRun, path: str) -> None:
        self._context.friction(FrictionSignal.EDIT_FAILED, run.record)
        self._deposit(run.record, ScentKind.STUCK, (await self.target(run, path, is_path=True)).name, 1.0)

    def release(self, run: LiveRun, target: Target) -> bool:
        claim = self.field.find((run.record.project, ScentKind.CLAIMED, target.name), run.id)
        self._remove([claim] if claim else [])
        return claim is not None

    def mark(self, run: LiveRun, kind: ScentKind, target: Target, intensity: float) -> Refusal | None:
        return _FULL if target.name and not self._deposit(run.record, kind, target.name, intensity) else None

    async def sync(self, run: Run) -> tuple[str, Taint]:
        """Return the field as a run is told of it, and the mark that the run must take with it.

        A marked run's words are withheld only where the mark would restrict their reader, who did not ask for it.
        """
        readings, label = self.field.readings(self._now(), run.project), run.taint
        doubtful = withheld_unless_paths(readings, label)
        paths = await self._nodes.of(run).files.existing(run.project, doubtful) if doubtful else ()
        marked = withheld_for_a_mark(readings, label, paths.__contains__)
        mark = BLANK
        if marked and not restricts_marked_runs(self._context.factory):
            mark = self._mark_of(marked[0]).then(f"{run.agent} was shown a scent of {marked[0].agent}")
        return sync_block(readings, label.join(mark), paths.__contains__), mark

    def is_taken(self, run: LiveRun, target: Target) -> bool:
        return self.field.holder(run.record.project, target.name, self._now(), besides=run.id) is not None

    async def wait_until_free(self, run: LiveRun, target: Target) -> None:
        name = target.name
        while holder := self.field.holder(run.record.project, name, self._now(), besides=run.id):
            news = asyncio.Event()
            disconnect = self.changed.connect(partial(_tell, news, holder.place))
            lapses_at = self._now() + self.field.lapses_in(holder, self._now()) + 0.01
            try:
                await self._context.clock.wait(news, lapses_at)
            finally:
                disconnect()

    async def mark_for_operator(
        self, kind: ScentKind, written: str, project: str | None, intensity: float
    ) -> Refusal | None:
        declared = {str(agent.work_dir) for agent in self._context.factory.agents.values()}
        projects = await self._projects([project] if project else declared)
        if len(projects) != 1:
            return Refusal("bad_request", f"say which project is meant, with --project: {listing(projects)}")
        name = await self._name_in(projects[0], written)
        scent = Scent(projects[0], OPERATOR, kind, name, intensity, self._now(), OPERATOR)
        return _FULL if name and not self._put(scent) else None

    async def clear(self, written: str, project: str | None) -> int:
        """Remove every scent on a target, in one project or in all."""
        projects = await self._projects([project]) if project else {scent.project for scent in self.field}
        names = {each: (written, await self._name_in(each, written)) for each in projects}
        found = [scent for scent in self.field if scent.target in names.get(scent.project, ())]
        self._remove(found)
        return len(found)

    async def target(self, run: LiveRun, written: str, *, is_path: bool = False) -> Target:
        return await self._nodes.of(run.record).files.target(
            written, Location(run.record.work_dir, run.record.project), is_path=is_path
        )

    def pause_or_resume_all(self) -> None:
        for run in self._live_runs:
            self._pause_or_resume(run.id)

    def _mark_of(self, scent: Scent) -> Taint:
        author = self._context.store.runs.get(scent.run)
        return author.taint.mark_alone() if author else Taint.marked(f"{scent.agent} had seen untrusted text")

    async def _name_in(self, project: str, written: str) -> str:
        return (await self._nodes.at(project).files.target(written, Location(project, project))).name

    async def _projects(self, folders: Iterable[str]) -> list[str]:
        return sorted({(await self._nodes.at(folder).files.locate(folder)).project for folder in folders})

    def _objection(self, run: LiveRun, target: Target) -> Objection | None:
        record = run.record
        in_worktree = within(record.work_dir, self._context.home.worktrees)
        origin = self._context.store.itineraries[record.itinerary].repository if in_worktree else None
        return permits.objection(self.field, run.agent, record, target, self._now(), origin=origin)

    def _object(self, run: LiveRun, objection: Objection) -> Refusal:
        context = self._context
        context.friction(objection.signal, run.record)
        if objection.signal is FrictionSignal.CLAIM_CONFLICT:
            self.rejected += 1
            context.attempt(lambda: context.store.set("claims_rejected", self.rejected, durable=False))
            context.signals.changed("summary", "")
        return objection.refusal

    def _deposit(self, run: Run, kind: ScentKind, name: str, intensity: float) -> Scent | None:
        carried = run.taint.label, run.taint.untrusted
        scent = self._put(Scent(run.project, run.id, kind, name, intensity, self._now(), run.agent, *carried))
        if scent and kind is ScentKind.CLAIMED and run.id not in self._alarms:
            self._set_alarm(run.id, [scent])
        return scent

    def _put(self, scent: Scent) -> Scent | None:
        if len(self.field) >= self._sweep_at and abs(self._now() - self._swept_at) > 1.0:
            self._sweep()
        if len(self.field) >= MAX_SCENTS and not self.field.find(scent.place, scent.run):
            return None
        folded = self.field.deposit(scent)
        self._keep(put=[folded] if folded else [])
        return folded

    def _remove(self, scents: Sequence[Scent]) -> None:
        for scent in scents:
            self.field.remove(scent)
        self._keep(removed=scents)

    def _keep(self, *, put: Sequence[Scent] = (), removed: Sequence[Scent] = ()) -> None:
        """The field in memory is the one that counts, so a store that cannot be written fails no work."""
        if put or removed:
            self._context.attempt(lambda: self._context.store.change_scents(removed=removed, put=put))
        for scent in (*put, *removed):
            self.changed(scent.place)

    def _sweep(self) -> None:
        now = self._swept_at = self._now()
        self._remove([scent for scent in self.field if self.field.strength(scent, now) < GONE_BELOW])
        self._sweep_at = min(MAX_SCENTS, max(_SWEEP_FROM, 2 * len(self.field)))

    def _pause_or_resume(self, key: str) -> None:
        run = self._live_runs.runs.get(key)
        if run is not None and (self._context.stopped or run.stands_still):
            self.field.pause(key, self._now())
            self._cancel_alarm(key)
            for claim in self.field.claims_of(key):
                self.changed(claim.place)
        elif claims := self.field.resume(key, self._now()):
            self._keep(put=claims)
            self._set_alarm(key, claims)

    def _set_alarm(self, key: str, claims: Iterable[Scent]) -> None:
        self._cancel_alarm(key)
        now = self._now()
        binding = [
            self.field.lapses_in(each, now) for each in claims if self.field.strength(each, now) >= BINDS_FROM
        ]
        if binding:
            ring = partial(self._note_lapses, key, now)
            self._alarms[key] = self._context.clock.at(now + min(binding) + 0.01, ring)

    def _cancel_alarm(self, key: str) -> None:
        if cancel := self._alarms.pop(key, None):
            cancel()

    def _note_lapses(self, key: str, since: float) -> None:
        claims, strength = self.field.claims_of(key), self.field.strength
        for claim in claims:
            if strength(claim, self._now()) < BINDS_FROM <= strength(claim, since):
                self._context.friction(FrictionSignal.CLAIM_EXPIRED, self._context.store.runs[key])
        self._set_alarm(key, claims)

    def _run_ended(self, run: Run) -> None:
        self._cancel_alarm(run.id)
        self.field.resume(run.id, self._now())
        claims = self.field.claims_of(run.id)
        present = [claim for claim in claims if self.field.strength(claim, self._now()) >= GONE_BELOW]
        if run.state in _ENDED_EARLY and any(
            self.field.strength(each, self._now()) >= BINDS_FROM for each in claims
        ):
            self._context.friction(FrictionSignal.CLAIM_EXPIRED, run)
        self._remove(claims)
        if run.state is RunState.PARKED:
            return
        kind = ScentKind.DONE if run.state is RunState.SUCCEEDED else ScentKind.STUCK
        left = (
            self.field.deposit(replace(claim, kind=kind, intensity=1.0, at=self._now())) for claim in present
        )
        self._keep(put=list(filter(None, left)))

    def _take_half_lives(self) -> None:
        if self.field.half_lives != self._context.factory.half_lives:
            self.field.half_lives = self._context.factory.half_lives
            for place in {scent.place for scent in self.field}:
                self.changed(place)

    def _now(self) -> float:
        return self._context.clock.now()


def _tell(news: asyncio.Event, awaited: Place, place: Place) -> None:
    if place == awaited:
        news.set()
