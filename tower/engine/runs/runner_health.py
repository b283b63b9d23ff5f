"""Tracks whether each runner can be used: its CLI has been vetted, and it is not paused.

A paused runner is a circuit breaker. When its time is up, one waiting flight starts as the probe, since only a
real run has the log-in, the settings and the sandbox that failed. The runner resumes once the model answers it.

A CLI or a log-in that one node lacks pauses nothing: that node is unfit, and the work goes to another.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tower.engine.core.context import Context
from tower.engine.core.executions import cause_of
from tower.engine.health.node_health import NodeHealth
from tower.factory.model import Label, Runner
from tower.node.launches.interface import Variables
from tower.node.shortage import patiently
from tower.protocol import events
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.flights.itinerary import reported_failure
from tower.rules.health.blame import Blame, Diagnosis, Failure, diagnose
from tower.rules.health.node_health import runner_need
from tower.rules.health.pauses import RunnerPause, news_of_runner, paused, usable_runners
from tower.rules.records import FlightState, Run, RunState
from tower.rules.refusal import Refusal, listing, quoted


class RunnerHealth:
    def __init__(self, context: Context, node_health: NodeHealth) -> None:
        self.pauses = context.store.runner_pauses()
        self._context = context
        self._node_health = node_health
        self._probes: dict[str, str] = {}
        """By runner: the run that is its probe."""
        self._told: dict[str, object] = {}
        """By runner: the flight and the cause that the operator was last told of."""
        self._faults_of_nodes: dict[str, Diagnosis] = {}
        """By run, until it has been completed."""
        self._vetted: dict[str, dict[object, bool]] = {}
        """By runner: whether each of its programs has passed, or is still being vetted."""
        context.signals.run_ended.connect(self._run_ended)
        context.signals.factory_changed.connect(self._factory_changed)
        for runner, pause in self.pauses.items():
            self._hold(runner, replace(pause, until=0.0) if pause.needs_operator else pause)

    def admits(self, runner: str | None) -> bool:
        """Whether a flight may start: the runner is not paused, or is due a probe."""
        return runner not in self.pauses or (self.is_due(runner) and runner not in self._probes)

    def choose(self, runner: str | None, *, on_node: bool = False) -> Runner | None:
        """Return what a runner's next flight flies on: the runner, or else its first fallback that admits one."""
        return next(self.admitted(runner, on_node=on_node), None)

    def admitted(self, runner: str | None, *, on_node: bool) -> Iterator[Runner]:
        chain = self._chain(runner, on_node)
        return (each for each in chain if not self._holds(each.name, on_node) or self.admits(each.name))

    def standing_in(self, runner: str) -> str | None:
        """Return the fallback on which a paused runner's flights fly."""
        return next((each.name for each in self._chain(runner)[1:] if each.name not in self.pauses), None)

    def holding(self, runner: str | None, *, on_node: bool = False) -> dict[str, RunnerPause]:
        """Return the pauses of a runner and of its fallbacks, or none if one of them is not paused."""
        names = [each.name for each in self._chain(runner, on_node)]
        are_paused = all(self._holds(name, on_node) for name in names)
        return {name: self.pauses[name] for name in names} if are_paused else {}

    def _holds(self, runner: str, on_node: bool) -> bool:
        pause = self.pauses.get(runner)
        return pause is not None and (pause.holds_nodes or not on_node)

    def _chain(self, runner: str | None, on_node: bool = False) -> list[Runner]:
        """A fallback's variables are looked for on each node, once there is one."""
        factory, environment = self._context.factory, self._context.environment
        return list(factory.runner_chain(runner)) if on_node else usable_runners(factory, runner, environment)

    def is_due(self, runner: str) -> bool:
        return self.pauses[runner].until <= self._context.clock.now()

    def in_force(self) -> dict[str, RunnerPause]:
        """Return the pauses, except for passing ones that are over and have no flight to probe with."""
        pauses = self.pauses.items()
        return {runner: pause for runner, pause in pauses if pause.needs_operator or not self.admits(runner)}

    def is_vetted(self, runner: Runner, variables: Variables) -> bool:
        """Return False while the CLI is being vetted. One that fails pauses its runner."""
        if runner.cli is None:
            return True
        vetted = self._vetted.setdefault(runner.name, {})
        identity = runner.cli, runner.program, variables.literal.get("PATH")
        if identity not in vetted:
            vetted[identity] = False
            self._context.spawn(self._vet(vetted, identity, runner, variables))
        return vetted[identity]

    def started(self, run: Run, *, adopted: bool) -> None:
        """A run that began after the fault is the probe, even if an earlier engine began it."""
        if not self._holds(run.runner, run.node is not None):
            return
        if not adopted or run.started_at >= self.pauses[run.runner].failed_at:
            self._probes.setdefault(run.runner, run.id)
            self._changed()

    def answered(self, run: Run) -> None:
        """The model has answered a run. If that is a probe, its runner resumes."""
        health, need = self._node_health, runner_need(run.runner)
        if run.node in health.conditions and not health.lacks(run.node, [need]):
            self._context.attempt(partial(health.mark_fit, run.node, need))
        if self._probes.get(run.runner) == run.id:
            del self._probes[run.runner]
            self._resume(run.runner)

    def failed(self, run: Run, found: Diagnosis) -> None:
        """Pause a run's runner or take its work off its node, in the transaction that completes the run."""
        if found.blame is Blame.RUNNER and run.node is not None:
            self._faults_of_nodes[run.id] = found
            return
        if found.blame is Blame.PASSING:
            self._context.friction(FrictionSignal.RATE_LIMITED, run)
        self._pause(run.runner, found, by_probe=self._probes.get(run.runner) == run.id, run=run)

    def probe_soon(self, runner: str) -> None:
        if not self.is_due(runner):
            self._hold(runner, replace(self.pauses[runner], until=0.0))

    def probe(self, name: str | None) -> list[str] | Refusal:
        """Probe one paused runner, or all, for the operator. One with no flight to probe with resumes."""
        context = self._context
        if name is not None and name not in context.factory.runners:
            known = listing(context.factory.runners)
            return Refusal("not_found", f"there is no runner {quoted(name)}; the runners are: {known}")
        queued = {each.to for each in context.store.flights.live.values() if each.state is FlightState.QUEUED}
        agents = (agent for agent in context.factory.agents.values() if agent.name in queued)
        wanted = {each.name for agent in agents for each in self._chain(agent.runner)}
        runners = [runner for runner in self.in_force() if name in (None, runner)]
        for runner in runners:
            if runner in wanted or runner in self._probes:
                self.probe_soon(runner)
            else:
                self._resume(runner)
        return runners

    async def _vet(
        self, vetted: dict[object, bool], identity: object, runner: Runner, variables: Variables
    ) -> None:
        context = self._context
        try:
            await patiently(partial(context.node.launches.vet, runner, variables))
        except Exception as error:
            why = context.secrets.blank(cause_of(error, f"the runner {runner.name}"))
            found, is_probe = diagnose(Failure(why, unfit=True)), self.admits(runner.name)
            await context.persist(partial(self._pause, runner.name, found, by_probe=is_probe))
        else:
            vetted[identity] = True
            context.signals.wake()

    def _pause(self, runner: str, found: Diagnosis, *, by_probe: bool, run: Run | None = None) -> None:
        store, before = self._context.store, self.pauses.get(runner)
        pause = paused(before, found, self._context.clock.now(), by_probe=by_probe)
        if run and run.node and found.blame is Blame.RUNNER:
            pause = replace(pause, met_on_node=True)
        with store.transaction():
            store.set_runner_pauses({**self.pauses, runner: pause})
            if before is None or (before.until, before.why) != (pause.until, pause.why):
                store.events.add(events.RunnerPaused(runner=runner, until=pause.until, why=pause.why))
            store.after_commit(partial(self._vetted.pop, runner, None))
            store.after_commit(partial(self._hold, runner, pause))
            if pause.told != (before.told if before else ""):
                store.after_commit(partial(self._tell, runner, pause, run))

    def _hold(self, runner: str, pause: RunnerPause) -> None:
        self.pauses[runner] = pause
        self._context.clock.at(pause.until, self._changed)
        self._changed()

    def _tell(self, runner: str, pause: RunnerPause, run: Run | None) -> None:
        """One flight may meet a fault again after others have got through, as in a worktree with broken settings."""
        context = self._context
        news = run and (context.store.flights[run.flight].bodies, pause.told)
        if news is None or news != self._told.get(runner):
            self._told[runner] = news
            if run and run.taint.label is Label.PRIVATE:  # The news may leave the machine.
                pause = replace(pause, why="See `tower status`.")
            context.signals.operator_needed(news_of_runner(runner, pause, self.standing_in(runner)))

    def _resume(self, runner: str) -> None:
        store = self._context.store

        def record() -> None:
            with store.transaction():
                store.set_runner_pauses(self.pauses)
                store.events.add(events.RunnerResumed(runner=runner))

        if self.pauses.pop(runner, None):
            self._context.attempt(record)
            self._changed()

    def _run_ended(self, run: Run) -> None:
        """A probe that was ended or lost proves nothing, so the next flight takes its place."""
        if (found := self._faults_of_nodes.pop(run.id, None)) and run.outage:
            self._context.insist(partial(self._leave_node, run, found))
        has_exited = run.ending is None and run.exit_code is not None and not run.outage
        if has_exited or run.state is RunState.SUCCEEDED or reported_failure(run):
            self.answered(run)
        elif self._probes.get(run.runner) == run.id:
            del self._probes[run.runner]
            self._changed()

    def _leave_node(self, run: Run, found: Diagnosis) -> None:
        """A fault that follows its work from node to node is the runner's after all."""
        is_there = self._context.nodes.name_of(run.itinerary) == run.node
        if is_there and not self._node_health.displace(run.itinerary, found.why, runner_need(run.runner)):
            self._pause(run.runner, found, by_probe=self._probes.get(run.runner) == run.id, run=run)

    def _factory_changed(self) -> None:
        for runner, pause in tuple(self.pauses.items()):
            if runner not in self._context.factory.runners:
                self._resume(runner)
            elif pause.needs_operator:
                self.probe_soon(runner)

    def _changed(self) -> None:
        self._context.signals.wake()
        self._context.signals.changed("summary", "")
