"""Turning an authorised flight into a run: its record first, then its folder, then its process."""

import json
import os
import secrets
import shutil
from dataclasses import replace
from pathlib import Path

from tower.engine.coordination.scents import Scents
from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.core.transcripts import Transcript
from tower.engine.flights.worktrees import Worktrees
from tower.engine.gate.run_labels import RunLabels
from tower.engine.runs.sandboxes import Sandboxes
from tower.engine.runs.supervisor import Supervisor
from tower.factory.model import Agent, Runner
from tower.node.checkouts import project_of
from tower.node.child_env import child_environment
from tower.process.interface import Exit, Launch, Tree
from tower.protocol import events
from tower.rules.briefing import Briefing
from tower.rules.dispatch import Authorised, runs_remaining
from tower.rules.records import Flight, FlightState, Run
from tower.rules.taint import Taint
from tower.runners.interface import Needs, Plan, Prices, Session, Unfit
from tower.runners.registry import preset_for
from tower.text import one_line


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
    ) -> None:
        self._context = context
        self._store = context.store
        self._live_runs = live_runs
        self._sandboxes = sandboxes
        self._supervisor = supervisor
        self._worktrees = worktrees
        self._run_labels = run_labels
        self._scents = scents

    def environment(self, agent: Agent, runner: Runner) -> dict[str, str]:
        names = (*self._context.factory.own_env_names(agent), *preset_for(runner).home_names)
        return child_environment(
            self._context.home, self._context.environment, names, {**runner.env, **agent.env}
        )

    def launch(self, flight: Flight, decision: Authorised) -> None:
        """The run is stored before its process exists, so a crash between the two loses nothing."""
        store, agent = self._store, decision.agent
        itinerary = store.itineraries[flight.itinerary]
        work_dir = os.path.realpath(self._worktrees.work_dir(itinerary, agent))
        own = Taint(agent.taint).then(f"{agent.name} starts as {agent.taint}")
        if agent.sandbox and decision.runner.cli is None:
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
            work_dir,
            project_of(work_dir),
            decision.runner.name,
            pipeline=itinerary.pipeline,
            cli=decision.runner.cli,
            model=self._context.factory.tuning(agent, itinerary.pipeline).model,
            sandboxed=agent.sandbox,
            senders=tuple(dict.fromkeys(store.flights[part].sender for part in flight.bodies)),
            attempt=flight.attempt,
            ancestry={**flight.ancestry, agent.name: (flight.repeats and flight.wave) or itinerary.runs + 1},
            taint=flight.taint.join(own),
        )
        visited = tuple(dict.fromkeys((*itinerary.visited, agent.name)))
        with store.transaction():
            store.flights.put(replace(flight, state=FlightState.FLOWN))
            store.itineraries.put(replace(itinerary, runs=itinerary.runs + 1, visited=visited))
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
        self.start(self.enter(run))

    def enter(self, run: Run) -> LiveRun:
        """Put a stored run in the air, for a process that is about to be started or adopted."""
        factory = self._context.factory
        folder = Path(self._context.home.live, run.id)
        agent = factory.agents.get(run.agent) or Agent(run.agent, Path(run.work_dir))
        session = self._session(run, folder)
        live = self._live_runs.runs[run.id] = LiveRun(
            run, agent, folder, session, Transcript(self._context, run.id)
        )
        return live

    def _session(self, run: Run, folder: Path) -> Session:
        prices = Prices(self._context.factory.rates, self._context.factory.usd_per_credit, run.model)
        return preset_for(Runner(run.runner, run.cli)).session(folder / "cli", prices)

    def start(self, live: LiveRun) -> None:
        self._context.spawn(self._start(live))

    def adopt(self, live: LiveRun, tree: Tree) -> None:
        self._supervisor.attach(live, tree)
        if live.record.sandboxed and not tree.has_exited:
            self._context.attempt(lambda: self._sandboxes.open_exit(live))

    async def _start(self, live: LiveRun) -> None:
        try:
            launch, needs = await self._prepare(live)
            if needs is not None:
                launch = await self._sandboxes.confine(live, launch, needs)
        except Exception as error:
            self._fail(live, error)
            return
        # Meanwhile the run may have been cancelled, or its itinerary have run dry.
        if live.is_over:
            self._supervisor.stillborn(live, Exit(None))
            return
        self._supervisor.attach(live, self._context.processes.start(launch))
        if live.holds["fuel"]:
            self._context.processes.keep_frozen(live.trees)

    def _fail(self, live: LiveRun, error: Exception) -> None:
        self._supervisor.stillborn(live, Exit(None, f"it could not be started: {error}"))

    async def _prepare(self, live: LiveRun) -> tuple[Launch, Needs | None]:
        """The launch, and what it needs if it is to be in a sandbox."""
        context, run, agent, folder = self._context, live.record, live.agent, live.folder
        factory, itinerary = context.factory, self._store.itineraries[run.itinerary]
        runner = factory.runners.get(run.runner)
        if runner is None or runner.cli != run.cli or agent.name not in factory.agents:
            raise Unfit("its agent or runner is no longer in the factory")
        shutil.rmtree(folder, ignore_errors=True)
        for private in (folder, folder / "cli"):
            private.mkdir(mode=0o700)
        os.makedirs(run.work_dir, exist_ok=True)

        flight = self._store.flights[run.flight]
        bodies = [(self._store.flights[part].sender, self._store.body(part)) for part in flight.bodies]
        flights = [{"from": sender, "body": body} for sender, body in bodies]
        _write(folder / "flight.json", json.dumps({"flights": flights, "flags": itinerary.flags}))
        _write(folder / "instructions.md", agent.instructions(itinerary.flags))

        token = context.tokens.of(run.id)
        environment = self.environment(agent, runner) | {
            "TOWER_MCP_URL": f"{context.api_url}/mcp",
            "TOWER_TOKEN": token,
            "TOWER_RUN": run.id,
            "TOWER_AGENT": agent.name,
            "TOWER_FLIGHT": str(folder / "flight.json"),
        }
        preset = preset_for(runner)
        plan = Plan(
            runner,
            agent.name,
            factory.tuning(agent, run.pipeline),
            factory.folder,
            Path(run.work_dir),
            folder / "cli",
            folder / "instructions.md",
            environment,
            context.api_url,
            token,
            servers=tuple(agent.mcp),
            gate_timeout=factory.taint.timeout,
            sandboxed=run.sandboxed,
        )
        invocation = preset.prepare(plan)
        # Afresh, since a session begins by reading what its preset has written.
        live.session = self._session(run, folder)
        briefing = await self._briefing(live, flight, bodies, invocation.preamble)
        await self._run_labels.read_prompt(
            live, invocation.instructed_by, briefing if preset.capabilities.reads_mentions else None
        )
        _write(folder / "stdin", briefing)
        environment |= invocation.env
        launch = Launch(folder, invocation.argv, environment, Path(run.work_dir), folder / "stdin")
        return launch, preset.needs(plan) if run.sandboxed else None

    async def _briefing(
        self, live: LiveRun, flight: Flight, bodies: list[tuple[str, str]], preamble: str
    ) -> str:
        store, factory, run = self._store, self._context.factory, live.record
        itinerary = store.itineraries[run.itinerary]
        sent = store.sent_by(store.attempts(run)) if flight.repeats else []
        return Briefing(
            live.agent,
            run,
            itinerary,
            peers=[factory.agents[name] for name in factory.routes.leaving(run.agent, run.pipeline)],
            runs_remaining=runs_remaining(itinerary, store.pending(itinerary.id)),
            bodies=bodies,
            seal=secrets.token_hex(4),
            sync=await self._scents.sync(run),
            project_instructions=preamble,
            earlier=store.runs.get(flight.repeats) if flight.repeats else None,
            sent_earlier=[
                f"{'deferred' if each.due_at else f'to {each.to}'}: {one_line(store.body(each.id), 300)}"
                for each in sent
            ],
        ).text()


def _write(path: Path, text: str) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text.encode(errors="replace"))
