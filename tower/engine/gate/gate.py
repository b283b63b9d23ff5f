"""The gate: every call of a run comes through here, and none goes on without a recorded decision."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tower.engine.coordination.scents import Scents
from tower.engine.core.context import Context, log
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.core.rising import mark_in_reach
from tower.engine.flights import late_changes
from tower.engine.gate.approvals import OUTDATED, WITHDRAWN, Approvals, Prompt, Ruling
from tower.engine.gate.call_records import CallRecords
from tower.engine.gate.damage import Damage
from tower.engine.gate.file_labels import FileLabels
from tower.engine.gate.grants import Grants
from tower.engine.gate.run_labels import RunLabels
from tower.engine.gate.stashes import Stashes
from tower.factory.model import Label
from tower.node.files.interface import Facts, TooLarge
from tower.protocol import gate_events
from tower.protocol.views import Answer
from tower.rules import shell_windows, trust
from tower.rules.calls import BOOKKEEPING, EDIT, NET, SHELL, WEB, Call, Verdict
from tower.rules.gate import Held, Passed, blocked, judge, tool_terms
from tower.rules.policy import deny
from tower.rules.records import RunState
from tower.rules.steering.parking import HeldCall
from tower.rules.taint import Taint
from tower.store.opening import StoreError
from tower.text import one_line

_OVER = Verdict(False, "[blocked] This run is ending, so nothing more is done in its name.")


class Gate:
    def __init__(
        self,
        context: Context,
        live_runs: LiveRuns,
        *,
        run_labels: RunLabels,
        file_labels: FileLabels,
        scents: Scents,
        approvals: Approvals,
        grants: Grants,
    ) -> None:
        self._context = context
        self._store = context.store
        self._live_runs = live_runs
        self._run_labels = run_labels
        self._file_labels = file_labels
        self._scents = scents
        self._approvals = approvals
        self._grants = grants
        self._records = CallRecords(context)
        self._stashes = Stashes(context)
        self._damage = Damage(context, scents)
        self._batches: dict[str, asyncio.Event] = {}
        """For each run that has a call held, what is set once the last of them is answered."""
        context.signals.factory_changed.connect(self._factory_changed)

    async def judge(self, run: LiveRun, call: Call) -> Verdict:
        """Decide a call before it runs. May wait for the operator; cancelling it withdraws the prompt."""
        if call.tool != NET:  # A connection is made by a command that still runs.
            self._stashes.end_turn(run.id)
        try:
            return await self._judge(run, call)
        except Exception as error:
            why = self._explain(error)
            self._records.flag(run, call.tool, f"the gate could not judge it: {why}")
            return Verdict(False, f"[blocked] The gate could not judge this call: {why}")

    async def review(self, run: LiveRun, call: Call, result: str) -> None:
        """Raise the run's label by what a call gave it, before the model is shown that."""
        if call.tool == SHELL:
            self._stashes.end_turn(run.id)
        self._damage.finished(run, call)
        with self._or_fail(run):
            try:
                await self._run_labels.read_result(run, call, result)
            except TooLarge as limit:
                self.assume_private(run, str(limit))

    def assume_private(self, run: LiveRun, why: str) -> None:
        """Make a run private after a result that cannot be checked. It is too late to refuse the call."""
        with self._or_fail(run):
            step = f"{run.agent.name} may have read anything: {why}"
            anything = Taint(Label.PRIVATE).join(mark_in_reach(self._context, run.record))
            self._run_labels.rise(run, [anything.then(step)])

    def decide(self, run: LiveRun, seen: Facts) -> tuple[Passed | Held, Taint]:
        """Return the rule's decision and the label that it used. Records nothing."""
        taint = run.record.taint.join(seen.reads)
        policy, grants = self._context.factory.taint, self._grants.all.values()
        return judge(policy, run.agent.name, taint.label, seen.uses, grants, untrusted=taint.untrusted), taint

    async def turn(self, run: LiveRun) -> None:
        """Wait while the Ground Stop is engaged, or any call of the run is held."""
        while self._must_wait(run):
            await self._batches.get(run.id, self._context.released).wait()

    def _factory_changed(self) -> None:
        for prompt in self._approvals.all.values():
            self._context.spawn(self._reconsider(prompt))

    async def _reconsider(self, prompt: Prompt) -> None:
        """Close a prompt whose call the factory now denies, or no longer classes as outbound."""
        run = next((run for run in self._live_runs if run.id in prompt.calls.values()), None)
        if run and prompt.call:
            seen = await self._inspect(run, prompt.call)
            if seen.denial or isinstance(self.decide(run, seen)[0], Passed):
                self._approvals.outdate(prompt)

    def _must_wait(self, run: LiveRun) -> bool:
        return self._context.stopped or run.id in self._batches

    async def _judge(self, run: LiveRun, call: Call) -> Verdict:
        if call.tool == BOOKKEEPING:
            # A call to Tower's own API waits its turn there, where it may get a prompt of its own.
            await self._context.released.wait()
            return _OVER if run.is_over else Verdict(True)
        while True:
            await self._context.released.wait()
            seen = await self._inspect(run, call)
            if seen.stash and not seen.forbidden and await self._stashes.waited(run, seen.stash):
                continue
            if run.is_over:
                return _OVER
            if why := seen.forbidden or self._stash_objection(run, seen):
                about = self._records.about(run, call, call.tool, None)
                self._records.deny(
                    run, gate_events.GateDenied(**about, by="protection", why=why), call.tool, None
                )
                return Verdict(False, f"[blocked] {why}.")
            if denial := seen.denial:
                about = self._records.about(run, call, denial.tool, denial.destination)
                blank = self._context.secrets.blank
                event = gate_events.GateDenied(**about, by="rule", why=blank(denial.why))
                self._records.deny(run, event, denial.tool, denial.destination)
                return Verdict(False, blank(denial.message))
            decision, taint = self.decide(run, seen)
            if isinstance(decision, Held):
                if verdict := await self._hold(run, call, decision, taint):
                    return verdict
                continue
            if not self._must_wait(run):
                passed = (
                    (use.tool, use.destination, clearance, by) for use, clearance, by in decision.outbound
                )
                return self._admit(run, call, seen, taint.label, list(dict.fromkeys(passed)))
            await self.turn(run)

    async def _inspect(self, run: LiveRun, call: Call) -> Facts:
        seen = await self._damage.assess(run, call, await self._run_labels.inspect(run, call))
        policy = self._context.factory.taint
        if not policy.deny:
            return seen
        denial = deny.surest(
            [seen.denial, deny.of_uses(deny.rules_for(policy.deny, run.agent.name), seen.uses)]
        )
        if denial and not denial.is_certain and policy.enabled:
            doubt = denial.as_use(call.command or call.destination or "")
            return replace(seen, uses=(*seen.uses, doubt), denial=None)
        return replace(seen, denial=denial)

    async def _hold(self, run: LiveRun, call: Call, held: Held, taint: Taint) -> Verdict | None:
        """Ask the operator. Returns `None` if the call's effects changed meanwhile, so it must be judged again."""
        about = self._records.about(run, call, held.tool, held.destination)
        ruling = Ruling(allowed=False, by="no operator")
        uses = [self._records.held_use(use) for use in held.uses]
        if earlier := self._approvals.earlier_ruling(run, call, held, taint):
            ruling = earlier
        elif self._store.itineraries[run.record.itinerary].attended:
            self._store.events.add(
                gate_events.GateHeld(
                    **about,
                    taint=taint.label,
                    clearance=held.clearance,
                    trail=taint.trail,
                    untrusted=taint.untrusted,
                    uses=uses,
                    losses=[self._context.secrets.blank(line) for line in held.losses],
                )
            )
            with self._batched(run):
                ruling = await self._approvals.ask(
                    run, call, HeldCall(call.input, about["call"], held, taint)
                )
        if ruling is WITHDRAWN:
            return _OVER
        if ruling is OUTDATED:
            return None
        if not ruling.allowed:
            denial = gate_events.GateDenied(
                **about,
                taint=taint.label,
                clearance=held.clearance,
                untrusted=taint.untrusted,
                by=ruling.by,
                uses=uses if ruling.by == "no operator" else (),
            )
            self._records.deny(run, denial, held.tool, held.destination)
        await self.turn(run)
        if not ruling.allowed:
            return Verdict(False, self._context.secrets.blank(blocked(held, taint.label, ruling.by)))
        # Files may have changed during the wait, and the run must rise by what they hold now.
        seen = await self._inspect(run, call)
        while self._must_wait(run):
            await self.turn(run)
            seen = await self._inspect(run, call)
        if run.is_over:
            return _OVER
        again, _ = self.decide(run, seen)
        if isinstance(again, Held) and any(use.losses and use not in held.uses for use in again.uses):
            return None
        if seen.forbidden or seen.denial or self._stash_objection(run, seen) or seen.reads.exceeds(taint):
            return None
        return self._admit(
            run,
            call,
            seen,
            taint.label,
            [(held.tool, held.destination, held.clearance, ruling.by)],
            ruling.answer,
        )

    def _stash_objection(self, run: LiveRun, seen: Facts) -> str | None:
        return self._stashes.objection(run, seen.stash) if seen.stash else None

    def _admit(
        self,
        run: LiveRun,
        call: Call,
        seen: Facts,
        label: Label,
        outbound: list[tuple[str, str | None, Label, str]],
        answer: Answer | None = None,
    ) -> Verdict:
        verdict = self._scents.edit(run, seen.edited) if seen.edited else Verdict(True)
        if not verdict.allowed:
            shown = (
                [write.shown for write in seen.writes]
                if call.tool == EDIT
                else [each.name for each in seen.edited]
            )
            self._records.flag(run, f"edit {', '.join(shown)}")
            return verdict
        if seen.stash:
            self._stashes.begin_turn(run, seen.stash, in_background=call.in_background)
        taint = run.record.taint.join(seen.reads, *self._results(run, seen))
        changes = {}
        if call.tool == SHELL and seen.changes_files:
            workspace = self._context.factory.taint.workspace
            changes = shell_windows.opened(run.record, taint, workspace, time.time())
        if outbound or changes or seen.writes or seen.carried or taint.exceeds(run.record.taint):
            # What only a live run needs can do without a sync, since a power cut ends the run too.
            is_durable = bool(seen.writes) and not taint.beyond(Label.INTERNAL).is_blank
            with self._store.transaction(durable=is_durable):
                for tool, destination, clearance, by in outbound:
                    about = self._records.about(run, call, tool, destination)
                    self._store.events.add(
                        gate_events.GateAllowed(
                            **about, taint=label, clearance=clearance, by=by, answer=answer
                        )
                    )
                self._run_labels.rise(run, [taint])
                if changes:
                    self._live_runs.update(run, **changes)
                self._file_labels.wrote(self._store.runs[run.id], taint, seen.writes)
                self._file_labels.carry(run.record, seen.carried)
        self._damage.allowed(run, call, seen)
        if call.tool == WEB and run.record.sandboxed:
            run.passes.update(
                (use.destination, replace(taint, label=label)) for use in seen.uses if use.destination
            )
        if seen.edited:
            late_changes.note_edit(self._context, run.record, seen.edited)
        if call.tool == EDIT:
            for write in seen.writes:
                self._file_labels.feed.note_edit(write.file)
        return replace(verdict, message=f"{seen.caution} {verdict.message}".strip())

    def _results(self, run: LiveRun, seen: Facts) -> Iterator[Taint]:
        """The label and the mark that each use of a call gives its result."""
        policy, agent = self._context.factory.taint, run.agent
        for use in seen.uses:
            terms = tool_terms(policy, use.tool)
            if terms.result is not Label.PUBLIC:
                yield Taint(terms.result).then(f"{agent.name} used {use.tool}")
            if not terms.trusted and trust.brings_untrusted(policy, agent, use, terms):
                yield Taint.marked(one_line(self._context.secrets.blank(trust.origin(agent.name, use)), 200))

    @contextmanager
    def _or_fail(self, run: LiveRun) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._live_runs.end(
                run, RunState.FAILED, f"its label could not be raised: {self._explain(error)}"
            )

    @contextmanager
    def _batched(self, run: LiveRun) -> Iterator[None]:
        self._batches.setdefault(run.id, asyncio.Event())
        try:
            with self._live_runs.holding(run, "gate"):
                yield
        finally:
            if not run.holds["gate"]:
                self._batches.pop(run.id).set()

    def _explain(self, error: Exception) -> str:
        if isinstance(error, StoreError):
            self._context.report_trouble(str(error))
        else:
            log.error("the gate failed", exc_info=error)
        return one_line(self._context.secrets.blank(str(error) or type(error).__name__), 300)
