"""Runs each pipeline's source on its schedule, and tells the operator once when one fails."""

import asyncio
import os
from dataclasses import dataclass
from functools import partial

from tower import durations
from tower.engine.core.context import Context, Signal
from tower.engine.tasks.lookup import describe
from tower.engine.tasks.sources.following import Following
from tower.engine.tasks.transitions import Transitions
from tower.factory.model import Pipeline
from tower.factory.task_source import TaskSource
from tower.node.commands.interface import PipelineCommand
from tower.node.jobs import Limits
from tower.node.launches.interface import LaunchError, Variables
from tower.protocol import source_events
from tower.rules.refusal import Refusal, listing
from tower.rules.tasks.sources import SourceFault, is_cut_off, shows_its_end, wait_after
from tower.runners.launch.placeholders import expand
from tower.store.opening import StoreError
from tower.text import one_line

MOST_OUTPUT = 32 * 1024 * 1024


@dataclass
class _Poller:
    source: TaskSource
    loop: asyncio.Task[None] | None = None
    has_polled: bool = False
    followed: bytes | None = None
    """The output that the backlog agrees with. If it comes again, it is not even parsed."""


class SourcePolling:
    def __init__(self, context: Context, transitions: Transitions) -> None:
        self.polled: Signal[str] = Signal()
        """A pipeline's source has been run, whatever came of it."""
        self._context = context
        self._store = context.store
        self._following = Following(context, transitions)
        self._pollers: dict[str, _Poller] = {}
        self._faults = context.store.source_faults()
        self._is_on = False
        context.signals.factory_changed.connect(self._plan)

    @property
    def is_busy(self) -> bool:
        """Whether the backlog is incomplete, because some source has yet to answer for the first time."""
        return not self._context.stopped and any(map(self.is_unread, self._pollers))

    def is_unread(self, pipeline: str) -> bool:
        """Whether its tasks may be out of date. Their items may have been closed while no engine ran."""
        return pipeline in self._pollers and not self._pollers[pipeline].has_polled

    def poll(self, is_on: bool) -> None:
        """Turn polling on or off."""
        if is_on != self._is_on:
            self._is_on = is_on
            self._plan()

    def _plan(self) -> None:
        context = self._context
        declared = {name: each.source for name, each in context.factory.pipelines.items() if each.source}
        wanted = declared if self._is_on else {}
        for name, poller in tuple(self._pollers.items()):
            if poller.loop and wanted.get(name) != poller.source:
                del self._pollers[name]
                poller.loop.cancel()
                context.signals.wake()
        for name in wanted.keys() - self._pollers.keys():
            poller = self._pollers[name] = _Poller(wanted[name])
            poller.loop = context.spawn(self._keep_polling(name, poller))
        if self._is_on and context.factory.agents:
            for name in self._faults.keys() - declared.keys():
                context.attempt(partial(self._note, name, None))

    async def _keep_polling(self, name: str, poller: _Poller) -> None:
        context, failures = self._context, 0
        while True:
            try:
                fault = await self._poll_once(context.factory.pipelines[name], poller)
                failures = failures + 1 if fault and not fault.is_partial else 0
                self._note(name, fault)
            except StoreError as error:
                context.report_trouble(str(error))
            finally:
                poller.has_polled = True
                context.signals.wake()
                self.polled(name)
            due = context.clock.now() + wait_after(failures, poller.source.every)
            await context.clock.wait(asyncio.Event(), due)

    async def _poll_once(self, pipeline: Pipeline, poller: _Poller) -> SourceFault | None:
        if isinstance(output := await self._read(pipeline, poller), SourceFault):
            return output
        if output == poller.followed:
            return None
        if poller.followed and is_cut_off(output, poller.followed):
            return SourceFault(
                "its output is cut off within a line; if it is whole, end it with a line break"
            )
        if isinstance(in_the_way := await self._following.follow(pipeline, output), Refusal):
            return SourceFault(in_the_way.message)
        poller.followed = None if in_the_way else output
        if not in_the_way:
            return None
        holders = listing(list(map(describe, in_the_way)))
        why = f"other tasks have their keys: {holders}. Have the command give its keys a prefix"
        return SourceFault(why, is_partial=True)

    async def _read(self, pipeline: Pipeline, poller: _Poller) -> bytes | SourceFault:
        """A changed list that does not show its own end may be cut off. So it is the longer of two."""
        first = await self._run(pipeline, poller.source)
        if isinstance(first, SourceFault) or first == poller.followed or shows_its_end(first):
            return first
        second = await self._run(pipeline, poller.source)
        return second if isinstance(second, SourceFault) else max(second, first, key=len)

    async def _run(self, pipeline: Pipeline, source: TaskSource) -> bytes | SourceFault:
        context = self._context
        if unset := [name for name in source.env_from if name not in context.environment]:
            return SourceFault(f"{listing(unset)} is not set; export it, and start Tower again")
        command = PipelineCommand(
            expand(source.command, {"factory_dir": str(context.factory.folder)}),
            Variables(source.env_from, source.env),
            str(context.factory.agents[pipeline.entry].work_dir),
        )
        shown = f"`{os.path.basename(command.argv[0])}`"
        try:
            ended = await context.node.commands.capture(command, Limits(source.timeout), MOST_OUTPUT + 1)
        except LaunchError as error:
            return SourceFault(f"{shown} could not start: {error}")
        if ended.timed_out:
            limit = durations.brief(source.timeout)
            return SourceFault(f"{shown} had not ended after {limit}; if it needs longer, raise `timeout`")
        if ended.code != 0:
            how = "was killed" if ended.code is None or ended.code < 0 else f"ended with code {ended.code}"
            last = context.secrets.blank(ended.errors.decode(errors="replace")).strip().splitlines()[-3:]
            return SourceFault(f"{shown} {how}: {one_line(' '.join(last), 300)}".removesuffix(": "))
        if len(ended.output) > MOST_OUTPUT:
            return SourceFault(f"{shown} printed over {MOST_OUTPUT >> 20} MB; have it list fewer items")
        return ended.output

    def _note(self, name: str, fault: SourceFault | None) -> None:
        """Keep the newest fault for display. Only the first of a run of them is news, even across restarts."""
        context, store, before = self._context, self._store, self._faults.get(name)
        fault = fault and SourceFault(one_line(context.secrets.blank(fault.why), 1000), fault.is_partial)
        if fault == before:
            return
        faults = {key: each for key, each in (self._faults | {name: fault}).items() if each}
        is_news = fault and (before is None or before.is_partial != fault.is_partial)
        with store.transaction():
            store.set_source_faults(faults)
            if fault is None:
                store.events.add(source_events.SourceRecovered(pipeline=name))
            elif is_news:
                store.events.add(source_events.SourceFailed(pipeline=name, why=fault.why))
        self._faults = faults
        context.signals.changed("summary", "")
        if fault and is_news:
            # The news may leave the machine, so it quotes nothing that the command printed.
            context.signals.operator_needed(f"the source of {name} {fault.effect}; see `tower status`")
