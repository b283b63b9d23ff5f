"""Gives an itinerary's folder to the operator, and takes it back when they leave or their terminal closes.

Work on a node is brought home by way of its branch, and goes back the same way if it is handed back to its agent.
"""

import re
from dataclasses import replace
from functools import partial

from tower.engine.core.context import Context, until
from tower.engine.core.live_runs import LiveRuns
from tower.engine.core.rising import mark_in_reach, rise_events
from tower.engine.flights.dispatcher import DRAINING
from tower.engine.flights.itineraries import Itineraries
from tower.engine.flights.retries import Retries
from tower.engine.flights.task_links import TaskLinks
from tower.engine.flights.worktrees import Worktrees
from tower.engine.runs.queue import FlightQueue
from tower.engine.steering.subjects import find_subject
from tower.engine.tasks.transitions import Transitions
from tower.factory.model import Agent, Tuning
from tower.node.launches.interface import Variables
from tower.node.terminals.interface import Screen, ScreenSpec
from tower.protocol import events, requests, results, views
from tower.rules.records import Itinerary, Resumption, Run, RunState, Takeover
from tower.rules.refusal import Refusal
from tower.rules.steering import takeovers as rules
from tower.rules.taint import Taint
from tower.runners.registry import preset_for

_WHY = "taken over by the operator"
_DROPPED = "The flights that your last run sent were dropped. Send again those that are still needed."


class _Refused(Exception):
    """Undoes the transaction that it leaves."""

    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


class Takeovers:
    def __init__(
        self,
        context: Context,
        live_runs: LiveRuns,
        *,
        itineraries: Itineraries,
        retries: Retries,
        worktrees: Worktrees,
        queue: FlightQueue,
        tasks: TaskLinks,
        transitions: Transitions,
    ) -> None:
        self._context = context
        self._store = context.store
        self._live_runs = live_runs
        self._itineraries = itineraries
        self._retries = retries
        self._worktrees = worktrees
        self._queue = queue
        self._tasks = tasks
        self._transitions = transitions

    def recover(self) -> None:
        """Follow the takeovers that began under an earlier engine."""
        for itinerary in tuple(self._store.itineraries.live.values()):
            if itinerary.takeover:
                self._follow(itinerary.id, itinerary.takeover)

    async def begin(self, request: requests.TakeOver) -> results.TakenWork | Refusal:
        store = self._store
        if not re.fullmatch(r"\w{1,64}", request.terminal) or self._held_by(request.terminal):
            return Refusal("bad_request", "`terminal` must be the name of a new, locked file")
        if isinstance(subject := find_subject(store, request.id), Refusal):
            return subject
        if subject.itinerary is None:
            return Refusal("not_now", f"no agent has begun on {request.id}")
        itinerary, key = subject.itinerary, subject.itinerary.id
        live = [run.record for run in self._live_runs.of(key) if not run.is_over]
        parked = [store.runs[each.id] for each in store.parked.runs_of(key)]
        live += parked
        run = subject.run or next(reversed(live or store.runs.select("itinerary = ?", key)), None)
        if run is None:
            return Refusal("not_now", f"no run of {request.id} has started, so there is nothing to take over")
        if refusal := self._may_begin(itinerary, run):
            return refusal
        agent = self._context.factory.agents[run.agent]
        takeover = Takeover(request.terminal, run.id, tuple(each.id for each in live))
        with store.transaction():
            store.itineraries.put(rules.taken(itinerary, takeover))
            self._tasks.reopen(itinerary)
            if task := store.task_of(key):
                self._transitions.update(task.id, paused=False)
            for each in parked:
                self._itineraries.abandon_parked(each.id, _WHY, RunState.ABORTED)
            store.events.add(events.TakeoverBegan(itinerary=key, run=run.id, task=itinerary.task))
        self._follow(key, takeover)
        await until(lambda: not self._live_runs.of(key), self._context.signals.run_ended)
        await self._bring_home(key, request.terminal)
        if self._held_by(request.terminal) is None:
            return Refusal("not_now", "the terminal has closed")
        if not self._worktrees.is_open(store.itineraries[key]) and (
            refusal := await self._worktrees.until_ready(key, agent)
        ):
            self._lose(request.terminal)
            return refusal
        return await self._describe(store.runs[run.id], agent, request)

    def end(self, request: requests.EndTakeover) -> Refusal | None:
        """After a refusal, the work is still the operator's."""
        if (itinerary := self._held_by(request.terminal)) is None:
            return Refusal("not_found", "this terminal has taken nothing over; see `tower status`")
        try:
            self._end(itinerary, request.to, request.text)
        except _Refused as refused:
            return refused.refusal
        return None

    def _may_begin(self, itinerary: Itinerary, run: Run) -> Refusal | None:
        context = self._context
        if run.agent not in context.factory.agents:
            return Refusal("not_now", f"the factory no longer has the agent {run.agent}; put it back first")
        if itinerary.repository and not context.nodes.answers(itinerary.node):
            where = f"its worktree is on the node {itinerary.node}, which does not answer"
            return Refusal("not_now", f"{where}; try again when `tower cluster` shows that it is up")
        is_here = itinerary.node is None and self._worktrees.is_open(itinerary)
        needs_git = run.work_dir.startswith(context.home.worktrees) and not is_here
        if context.stopped and needs_git:
            return Refusal(
                "ground_stop", "its worktree cannot be opened under the Ground Stop; lift that first"
            )
        return self._tasks.may_reopen(itinerary) or (DRAINING if context.draining else None)

    def _follow(self, key: str, takeover: Takeover) -> None:
        async def watch() -> None:
            await self._context.node.terminals.wait_until_gone(takeover.terminal)
            await self._context.persist(partial(self._lose, takeover.terminal))

        self._queue.regroup(key)
        for run in self._live_runs.of(key):
            self._live_runs.end(run, RunState.ABORTED, _WHY)
        self._context.spawn(watch())

    async def _bring_home(self, key: str, terminal: str) -> None:
        """Close an itinerary's worktree on its node, so that the next one is opened at home."""
        store = self._store

        def try_to_close() -> bool:
            itinerary = store.itineraries[key]
            if itinerary.node is None or self._held_by(terminal) is None:
                return True
            if is_closed := self._worktrees.close(itinerary):
                with store.transaction():
                    store.itineraries.put(replace(store.itineraries[key], node=None))
            return is_closed

        await until(try_to_close, self._worktrees.closed)

    async def _describe(self, run: Run, agent: Agent, request: requests.TakeOver) -> results.TakenWork:
        factory = self._context.factory
        screen = (
            Screen() if request.shell or run.cli is None else await self._screen(run, agent, request.terminal)
        )
        if screen.argv:
            self._assume_workspace_read(run.id)
        return {
            "itinerary": run.itinerary,
            "task": self._store.itineraries[run.itinerary].task,
            "agent": run.agent,
            "work_dir": run.work_dir,
            "argv": list(screen.argv),
            "env": dict(screen.env),
            "env_from": list(factory.own_env_names(agent, factory.runners.get(run.runner)))
            if screen.argv
            else [],
            "warning": screen.why_not
            and f"This is a shell, since its conversation cannot be opened: {screen.why_not}",
        }

    def _assume_workspace_read(self, key: str) -> None:
        """No gate sees what the CLI's own screen reads, and a run may resume that conversation."""
        store, run = self._store, self._store.runs[key]
        step = f"the operator opened the conversation of {run.agent} in the workspace"
        read = Taint(self._context.factory.taint.workspace).join(mark_in_reach(self._context, run))
        if (taint := run.taint.join(read.then(step))).exceeds(run.taint):
            with store.transaction():
                store.runs.put(replace(run, taint=taint))
                for event in rise_events(run, taint):
                    store.events.add(event)

    async def _screen(self, run: Run, agent: Agent, terminal: str) -> Screen:
        factory = self._context.factory
        runner = factory.runners.get(run.runner)
        if runner is None or runner.cli != run.cli:
            return Screen(why_not=f"the factory no longer has its runner, {run.runner}")
        if run.node is not None:
            return Screen(
                why_not=f"it is on the node {run.node}, from which only the files have been brought"
            )
        if run.conversation is None:
            return Screen(why_not="its CLI never gave the conversation's id")
        variables = Variables(preset_for(runner).home_names, factory.literal_env(agent, runner))
        spec = ScreenSpec(terminal, run, runner, Tuning(run.model), variables, factory.folder, agent.work_dir)
        return await self._context.node.terminals.prepare(spec)

    def _held_by(self, terminal: str) -> Itinerary | None:
        live = self._store.itineraries.live.values()
        return next((each for each in live if each.takeover and each.takeover.terminal == terminal), None)

    def _lose(self, terminal: str) -> None:
        if itinerary := self._held_by(terminal):
            self._end(itinerary, "lost", "")

    def _end(self, itinerary: Itinerary, to: views.Leaving, text: str) -> None:
        store, key = self._store, itinerary.id
        with store.transaction():
            store.events.add(events.TakeoverEnded(itinerary=key, to=to))
            if to == "agent":
                self._hand_back(itinerary, text)
            else:
                by_choice = to == "blocked"
                store.itineraries.put(
                    rules.finished(itinerary)
                    if to == "verify"
                    else rules.left(itinerary, by_choice=by_choice)
                )
                for flight in store.pending(key):
                    store.drop_flight(flight, _WHY)
                self._worktrees.close_despite_stop([key])
            self._itineraries.settle(key)
        self._queue.regroup(key)

    def _hand_back(self, itinerary: Itinerary, text: str) -> None:
        store, takeover = self._store, itinerary.takeover
        assert takeover is not None
        store.itineraries.put(rules.handed_back(itinerary))
        waits_already = any(flight.repeats == takeover.run for flight in store.pending(itinerary.id))
        if waits_already and text.strip():
            queued = f"{takeover.run} is already queued to fly again; hand it back with no words, then use `tower tell`"
            raise _Refused(Refusal("not_now", queued))
        for key in dict.fromkeys((*takeover.ended, *([] if waits_already else [takeover.run]))):
            lost_flights = key in takeover.ended and store.flights.select(
                "sender_run = ? AND state = 'dropped'", key
            )
            words = "\n\n".join(filter(None, (text.strip(), _DROPPED if lost_flights else "")))
            flight = self._retries.continue_run(store.runs[key], words, Resumption.TAKEOVER)
            if isinstance(flight, Refusal):
                raise _Refused(flight)
        # Each of those took the others, which were ended too, for cancelled.
        store.itineraries.put(rules.handed_back(store.itineraries[itinerary.id]))
        if store.runs[takeover.run].node is not None:
            store.after_commit(lambda: self._worktrees.close(store.itineraries[itinerary.id]))
