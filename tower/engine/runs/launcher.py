"""Turns an authorised flight into a run: its record first, then its folder and its process on the node."""

from collections.abc import Container
from dataclasses import replace
from functools import partial
from pathlib import Path

from tower.engine.coordination.messages import Messages
from tower.engine.coordination.scents import Scents
from tower.engine.core.context import Context
from tower.engine.core.executions import Execution
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.core.transcripts import Transcript
from tower.engine.flights.worktrees import Worktrees
from tower.engine.gate.run_labels import RunLabels
from tower.engine.runs.conversations import Conversations
from tower.engine.runs.sandboxes import Sandboxes
from tower.engine.runs.supervisor import Supervisor
from tower.factory.clis import capabilities
from tower.factory.model import Agent, Runner
from tower.node.files.interface import Location
from tower.node.launches.interface import (
    Adopted,
    LaunchError,
    Prepared,
    RunSpec,
    SessionSpec,
    Unresumable,
    Variables,
)
from tower.node.shortage import patiently
from tower.protocol import events
from tower.rules.briefing import Assignment, Briefing
from tower.rules.files.paths import within
from tower.rules.flights.dispatch import Authorised, runs_remaining
from tower.rules.flights.itinerary import visited_by
from tower.rules.records import Flight, FlightState, Itinerary, Run
from tower.rules.run_phases import Step
from tower.rules.steering.notes import LOGBOOK, why_withheld
from tower.rules.taint import Taint
from tower.runners.interface import Prices
from tower.runners.registry import preset_for
from tower.text import one_line

_MOST_LOCATIONS = 1000


class Launcher:
    def __init__(
        self,
        context: Context,
        live_runs: LiveRuns,
        *,
        sandboxes: Sandboxes,
        supervisor: Supervisor,
        worktrees: Worktrees,
        run_labels: RunLabels,
        scents: Scents,
        messages: Messages,
    ) -> None:
        self._context = context
        self._store = context.store
        self._live_runs = live_runs
        self._sandboxes = sandboxes
        self._supervisor = supervisor
        self._worktrees = worktrees
        self._run_labels = run_labels
        self._scents = scents
        self._messages = messages
        self._conversations = Conversations(context)
        self._locations: dict[str, Location] = {}
        """Where each declared working folder was last found."""

    def environment(self, agent: Agent, runner: Runner) -> Variables:
        factory = self._context.factory
        names = (*factory.own_env_names(agent, runner), *preset_for(runner).home_names)
        return Variables(names, factory.literal_env(agent, runner))

    def launch(self, flight: Flight, decision: Authorised) -> None:
        """Store a run and begin to start it. A crash before its process exists loses nothing.

        The record is synced to the disk in `_start`, once for all the runs that one pass of the queue launches.
        """
        store, agent = self._store, decision.agent
        itinerary = store.itineraries[flight.itinerary]
        work_dir = self._worktrees.work_dir(itinerary, agent)
        guess = self._locations.get(work_dir) or Location(work_dir, work_dir)
        own = Taint(agent.taint).then(f"{agent.name} starts as {agent.taint}")
        if agent.sandbox and not capabilities(decision.runner.cli).has_hooks:
            # No hook says what a script reads, and its connections are judged whether it asks or not.
            unseen = Taint(self._context.factory.taint.workspace).then(f"{agent.name} can read the workspace")
            own = own.join(unseen)
        run = Run(
            store.runs.new_id("run"),
            agent.name,
            itinerary.id,
            flight.id,
            decision.hops_remaining,
            self._context.clock.now(),
            guess.work_dir,
            guess.project,
            decision.runner.name,
            pipeline=itinerary.pipeline,
            cli=decision.runner.cli,
            model=self._context.factory.tuning(agent, itinerary.pipeline, decision.runner).model,
            sandboxed=agent.sandbox,
            senders=tuple(dict.fromkeys(part.sender for part in self._parts(flight))),
            attempt=flight.attempt,
            ancestry={**flight.ancestry, agent.name: (flight.repeats and flight.wave) or itinerary.runs + 1},
            taint=flight.taint.join(own, self._mark_of_feedback(itinerary, flight)),
            node=itinerary.node,
        )
        run = self._conversations.take_up(run, flight)
        live = self._live(run)
        with store.transaction(durable=False):
            store.flights.put(replace(flight, state=FlightState.FLOWN))
            store.itineraries.put(visited_by(self._context.factory, itinerary, agent.name))
            store.runs.put(run)
            store.events.add(
                events.RunStarted(
                    run=run.id,
                    agent=run.agent,
                    itinerary=run.itinerary,
                    flight=flight.id,
                    taint=run.taint.label,
                )
            )
            if agent.runner and agent.runner != run.runner:
                store.events.add(events.RunnerFellBack(runner=agent.runner, fallback=run.runner, run=run.id))
            store.after_commit(lambda: self._supervisor.supervise(live, partial(self._start, work_dir)))

    def recall(self, run: Run) -> LiveRun:
        """Return a run that an earlier engine stored, for `resume`."""
        live = self._live(run)
        if run.ending is not None:
            live.take(Step.END)
            live.reason = run.ending, run.outcome
        return live

    def resume(self, live: LiveRun, adopted: Adopted | None) -> None:
        if adopted is not None and adopted.sandbox is not None:
            self._sandboxes.serve(live, adopted.sandbox)
        self._supervisor.supervise(live, partial(self._start, live.record.work_dir), adopted)
        if adopted is not None:
            self._messages.restore_notes(live)

    def session(self, run: Run) -> SessionSpec:
        factory = self._context.factory
        return SessionSpec(
            Runner(run.runner, run.cli), Prices(factory.rates, factory.usd_per_credit, run.model)
        )

    def note_workspaces(self, adopted: Container[str] = ()) -> None:
        """Tell the node which working folders must not be made again, should they be moved."""
        factory, store = self._context.factory, self._store
        declared = {str(agent.work_dir) for agent in factory.agents.values()}
        declared.update(str(template.work_dir) for template in factory.templates.values())
        begun = (key for key, each in store.itineraries.live.items() if each.runs and not each.repository)
        runs = (run for key in begun for run in store.runs.select("itinerary = ?", key))
        used = {run.work_dir for run in runs if run.pid or run.id in adopted}
        self._context.at_once(
            patiently(partial(self._context.node.launches.note_folders, declared, existed=used))
        )

    def _live(self, run: Run) -> LiveRun:
        context = self._context
        agent = context.factory.agents.get(run.agent) or Agent(run.agent, Path(run.work_dir))
        transcript = Transcript(context, run.id, stays_open=run.node is None)
        execution = Execution(context, run.id, transcript, run.node)
        return LiveRun(run, agent, transcript, execution)

    async def _start(self, work_dir: str, live: LiveRun) -> None:
        await self._context.persist(self._store.sync)
        prepared = await self._prepare(live, work_dir)
        for warning in self._store.itineraries[live.record.itinerary].warnings:
            live.transcript.write("note", warning)
        if live.agent.runner != live.record.runner:
            why = "paused, or no node is fit for it" if live.record.node else "paused"
            live.transcript.write(
                "note", f"It flies on {live.record.runner}, since {live.agent.runner} is {why}."
            )
        await self._run_labels.read_prompt(live, prepared.instructed_by, prepared.prompt)
        await self._sandboxes.show_to_git(live)
        if live.record.sandboxed:
            await self._sandboxes.confine(live, prepared)
        await self._context.released.wait()
        await self._context.nodes.of(live.record).launches.start(live.id)

    async def _prepare(self, live: LiveRun, work_dir: str) -> Prepared:
        lost: str | None = None
        flight = self._store.flights[live.record.flight]
        while True:
            spec = await self._spec(live, flight, work_dir)
            match await self._context.nodes.of(live.record).launches.prepare(spec):
                case Location() as found:
                    if len(self._locations) >= _MOST_LOCATIONS:
                        self._locations.clear()
                    self._locations[work_dir] = found
                    self._live_runs.update(live, work_dir=found.work_dir, project=found.project)
                case Unresumable(why):
                    lost = why
                    self._live_runs.update(live, conversation=None, resumes=None, began_in=None)
                case Prepared() as prepared:
                    self._conversations.announce(live, flight, lost)
                    return prepared

    async def _spec(self, live: LiveRun, flight: Flight, work_dir: str) -> RunSpec:
        context, factory, run, agent = self._context, self._context.factory, live.record, live.agent
        runner = factory.runners.get(run.runner)
        if runner is None or runner.cli != run.cli or agent.name not in factory.agents:
            raise LaunchError("its agent or runner is no longer in the factory")
        return RunSpec(
            run.id,
            work_dir,
            agent.work_dir,
            replace(self.session(run), runner=runner),
            await self._briefing(live, flight),
            self.environment(agent, runner),
            factory.tuning(agent, run.pipeline, runner),
            factory.folder,
            await context.nodes.of(run).network.api_url(context.api_url),
            context.tokens.of(run.id),
            factory.taint.timeout,
            in_worktree=within(run.work_dir, context.home.worktrees),
        )

    async def _briefing(self, live: LiveRun, flight: Flight) -> Briefing:
        sync, mark = await self._scents.sync(live.record)
        if mark.untrusted:
            self._run_labels.rise(live, [mark])
        store, factory, run = self._store, self._context.factory, live.record
        itinerary = store.itineraries[run.itinerary]
        sent = store.sent_by(store.attempts(run)) if flight.repeats else []
        notes = filter(None, map(store.notes.get, (run.agent, LOGBOOK)))
        return Briefing(
            live.agent,
            run,
            itinerary,
            peers=[factory.agents[name] for name in factory.routes.leaving(run.agent, run.pipeline)],
            runs_remaining=runs_remaining(itinerary, store.pending(itinerary.id)),
            bodies=[(part.sender, store.body(part.id)) for part in self._parts(flight)],
            seal=self._context.tokens.seal(run),
            sync=sync,
            earlier=store.runs.get(flight.repeats) if flight.repeats else None,
            sent_earlier=[
                f"{'deferred' if each.due_at else f'to {each.to}'}: {one_line(store.body(each.id), 300)}"
                for each in sent
            ],
            assignment=self._assignment(itinerary, flight),
            notes=[it for it in notes if not (factory.taint.enabled and why_withheld(it, live.agent))],
            messages=self._messages.for_briefing(live, flight),
            continuation=self._conversations.continuation(run, flight),
        )

    def _parts(self, flight: Flight) -> list[Flight]:
        """Return the flights whose bodies a flight carries."""
        return [flight if key == flight.id else self._store.flights[key] for key in flight.bodies]

    def _mark_of_feedback(self, itinerary: Itinerary, flight: Flight) -> Taint:
        """A run that is continued or retried is told its task's feedback, which may be newer than its flight."""
        told = self._assignment(itinerary, flight) if flight.repeats else None
        if told is None or told.text is None or not told.text.feedback:
            return Taint()
        return told.task.taint.mark_alone().then(f"{flight.to} was given the task's feedback")

    def _assignment(self, itinerary: Itinerary, flight: Flight) -> Assignment | None:
        store = self._store
        task = store.tasks.get(itinerary.task or "")
        pipeline = self._context.factory.pipelines.get(itinerary.pipeline or "")
        if task is None or pipeline is None:
            return None
        opens = store.flights[flight.bodies[0]].sender_run is None
        return Assignment(task, pipeline, store.task_texts[task.id] if opens else None)
