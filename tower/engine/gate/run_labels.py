"""Asks the node what a run is about to read, and raises the run's label before the data is delivered."""

import re
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from tower.engine.coordination.services import Services
from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.core.rising import mark_in_reach, rise_events
from tower.engine.core.run_scope import scope_of
from tower.engine.gate.branch_marks import mark_of_branches
from tower.engine.gate.file_labels import FileLabels
from tower.factory.clis import capabilities
from tower.factory.model import Factory, Label
from tower.node.files.interface import Facts, Files, RunScope, TooLarge
from tower.rules import shell_windows
from tower.rules.calls import NET, READ, SEND, SHELL, WEB, Call
from tower.rules.gate import Use
from tower.rules.records import Run
from tower.rules.taint import Taint
from tower.rules.uses import tool_use

_NAMES_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|0\.0\.0\.0|::1")


class RunLabels:
    def __init__(
        self, context: Context, live_runs: LiveRuns, file_labels: FileLabels, services: Services
    ) -> None:
        self._services = services
        self._context = context
        self._live_runs = live_runs
        self._file_labels = file_labels
        self._scopes: WeakKeyDictionary[LiveRun, tuple[Factory, RunScope]] = WeakKeyDictionary()

    async def inspect(self, run: LiveRun, call: Call) -> Facts:
        """Return what a call would do, without changing the run's label."""
        if call.tool == SEND and (receiver := self._context.factory.agents.get(call.destination or "")):
            return Facts((Use.flight_to(receiver),))
        if call.tool in (WEB, NET) and not (call.destination or "").lower().startswith("file:"):
            return Facts((tool_use(call),))
        try:
            facts = await self._ask(
                run,
                lambda scope, label: self._files(run).inspect(
                    self._with_ports(scope, run, call), label, call
                ),
            )
        except TooLarge as limit:
            return Facts(forbidden=f"Tower cannot check this call: {limit}")
        mark = mark_of_branches(self._context.store, run.record, call.command)
        return replace(facts, reads=facts.reads.join(mark)) if mark.untrusted else facts

    async def read_result(self, run: LiveRun, call: Call, result: str) -> None:
        """Raise the label by what a search has shown."""
        if call.tool not in (READ, SHELL) or not self._may_rise(run.record.taint):
            return
        facts = await self._ask(
            run, lambda scope, label: self._files(run).inspect_result(scope, label, call, result)
        )
        self.rise(run, [facts.reads])

    async def read_prompt(self, run: LiveRun, instructed_by: Sequence[str], prompt: str | None) -> None:
        """Raise the label by what a CLI reads as it starts.

        Args:
            prompt: Given if the CLI reads each `@path` in it without calling a hook.
        """
        facts, text = Facts(), prompt if prompt and "@" in prompt else ""
        if instructed_by or text:
            facts = await self._ask(
                run, lambda scope, label: self._files(run).inspect_prompt(scope, label, instructed_by, text)
            )
        self.rise(run, [facts.reads])
        if _is_unseen(run.record):
            step = f"{run.agent.name} can read the workspace"
            self.rise(run, [mark_in_reach(self._context, run.record).then(step)])

    def rise(self, run: LiveRun, taints: Iterable[Taint]) -> None:
        store = self._context.store
        present = store.runs[run.id]
        if (taint := present.taint.join(*taints)).exceeds(present.taint):
            with store.transaction():
                self._live_runs.update(run, taint=taint)
                for event in rise_events(present, taint):
                    store.events.add(event)
                store.after_commit(lambda: self._context.signals.label_rose(run.record))
        self._suspect_unasked_writes(run)

    def _files(self, run: LiveRun) -> Files:
        return self._context.nodes.of(run.record).files

    def _may_rise(self, taint: Taint) -> bool:
        return taint.label is not Label.PRIVATE or (not taint.untrusted and self._file_labels.may_mark())

    async def _ask(self, run: LiveRun, question: Callable[[RunScope, Taint], Awaitable[Facts]]) -> Facts:
        await self._file_labels.feed.flush(run.record.node)
        facts = await question(self._scope(run), run.record.taint)
        if not facts.outdated:
            return facts
        holding = await self._file_labels.expire(facts.outdated, run.record.node)
        return replace(facts, reads=facts.reads.join(*holding))

    def _with_ports(self, scope: RunScope, run: LiveRun, call: Call) -> RunScope:
        if scope.sandboxed or not _NAMES_LOOPBACK.search(call.command):
            return scope
        return replace(
            scope, service_ports=frozenset(self._services.ports(run.agent, run.record.node, scope.itinerary))
        )

    def _scope(self, run: LiveRun) -> RunScope:
        context, (factory, scope) = self._context, self._scopes.get(run, (None, None))
        if scope is None or factory is not context.factory or scope.factory_files != context.factory_files:
            self._scopes[run] = context.factory, (scope := scope_of(context, run.record))
        return scope

    def _suspect_unasked_writes(self, run: LiveRun) -> None:
        """A sandboxed script need not ask before it writes, so it is watched from when its label is raised.

        So is a sandboxed command, from when its run is marked: it may be saving what its connection fetches.
        """
        record = self._context.store.runs[run.id]
        if not record.sandboxed or not (_is_unseen(record) or record.shell_since is not None):
            return
        workspace = self._context.factory.taint.workspace
        taint = record.taint.beyond(workspace) if _is_unseen(record) else record.taint.mark_alone()
        if not taint.is_blank and (changes := shell_windows.opened(record, taint, workspace, time.time())):
            self._live_runs.update(run, **changes)


def _is_unseen(run: Run) -> bool:
    """Whether it is confined, but has no hook to say what it reads and writes."""
    return run.sandboxed and not capabilities(run.cli).has_hooks
