"""Builds the engine's parts and wires them together, and starts and closes them in order."""

import asyncio
import os
from collections.abc import Mapping
from functools import partial

from tower.engine.cluster_connection import ClusterConnection
from tower.engine.coordination.conflicts import Conflicts
from tower.engine.coordination.messages import Messages
from tower.engine.coordination.questions import Questions
from tower.engine.coordination.scents import Scents
from tower.engine.coordination.services import Services
from tower.engine.core.clock import Clock
from tower.engine.core.ground_stop import GroundStop
from tower.engine.core.live_runs import LiveRuns
from tower.engine.core.opening import close_store, open_context
from tower.engine.core.parked_runs import ParkedRuns
from tower.engine.flights.dispatcher import Dispatcher
from tower.engine.flights.fuel import Fuel
from tower.engine.flights.itineraries import Itineraries
from tower.engine.flights.joins import Joins
from tower.engine.flights.retries import Retries
from tower.engine.flights.schedules import Schedules
from tower.engine.flights.worktrees import Worktrees
from tower.engine.gate.approvals import Approvals
from tower.engine.gate.file_labels import FileLabels
from tower.engine.gate.gate import Gate
from tower.engine.gate.grants import Grants
from tower.engine.gate.run_labels import RunLabels
from tower.engine.health.node_health import NodeHealth
from tower.engine.health.watch import NodeWatch
from tower.engine.lifetime import Lifetime
from tower.engine.notifier import Notifier
from tower.engine.reloads import Reloads
from tower.engine.runs.completion import Completion
from tower.engine.runs.headroom import Headroom
from tower.engine.runs.launcher import Launcher
from tower.engine.runs.parking import Parking
from tower.engine.runs.pipeline_commands import PipelineCommands
from tower.engine.runs.placement.router import Router
from tower.engine.runs.placement.slots import Slots
from tower.engine.runs.queue import FlightQueue
from tower.engine.runs.recovery import Recovery
from tower.engine.runs.runner_health import RunnerHealth
from tower.engine.runs.sandboxes import Sandboxes
from tower.engine.runs.service_sandboxes import ServiceSandboxes
from tower.engine.runs.supervisor import Supervisor
from tower.engine.status.history import History
from tower.engine.status.live_state import LiveState
from tower.engine.steering.pauses import Pauses
from tower.engine.steering.takeovers import Takeovers
from tower.engine.tasks.attempts.judging import Attempts
from tower.engine.tasks.attempts.links import LinkedTasks
from tower.engine.tasks.backlog.clearing import Clearing
from tower.engine.tasks.merging.queues import MergeQueues
from tower.engine.tasks.pulls.remotes import PullRequests
from tower.engine.tasks.scheduling.node_waits import NodeWaits
from tower.engine.tasks.scheduling.parked_work import ParkedWork
from tower.engine.tasks.scheduling.paused_work import PausedWork
from tower.engine.tasks.scheduling.scheduler import Scheduler
from tower.engine.tasks.sources.polling import SourcePolling
from tower.engine.tasks.transitions import Transitions
from tower.engine.tasks.verifier import Verifier
from tower.engine.upkeep import Upkeep
from tower.node.child_env import install_command
from tower.process.interface import Host
from tower.protocol import events
from tower.protocol.home import AbortMark, Home

_LAST_REQUESTS = 2.0
"""Seconds that the nodes have to archive the last runs. The next engine archives the rest."""


class Engine:
    def __init__(self, home: Home, host: Host, clock: Clock, environment: Mapping[str, str]) -> None:
        """Opens the store and loads the factory, but touches no process until `begin`."""
        context, trees = open_context(home, host, clock, environment)
        self.context = context
        self.ground_stop = GroundStop(context)
        trees.check_stop = self.ground_stop.is_engaged
        self.history = History(home, context.store)
        self.reloads = Reloads(context)
        self.live_runs = live_runs = LiveRuns(context)
        self.node_health = NodeHealth(context, live_runs)
        parked = ParkedRuns(context, live_runs)
        self.transitions = Transitions(context)
        self.grants = Grants(context)
        self.services = Services(context, ServiceSandboxes(context, self.grants))
        self.messages = Messages(context)
        self.questions = Questions(context, live_runs, parked)

        self.scents = Scents(context, live_runs)
        self.file_labels = FileLabels(context)
        self.run_labels = RunLabels(context, live_runs, self.file_labels, self.services)
        self.approvals = Approvals(context, self.grants, parked)
        self.gate = Gate(
            context,
            live_runs,
            run_labels=self.run_labels,
            file_labels=self.file_labels,
            scents=self.scents,
            approvals=self.approvals,
            grants=self.grants,
        )

        pipeline_commands = PipelineCommands(context, self.grants, self.services)
        self.verifier = Verifier(context, pipeline_commands, self.file_labels, self.node_health)
        tasks = LinkedTasks(context, self.transitions)
        joins = Joins(context)
        worktrees = Worktrees(context, pipeline_commands, tasks, self.services, self.node_health)
        self.runner_health = RunnerHealth(context, self.node_health)
        self.itineraries = itineraries = Itineraries(context, live_runs, joins, worktrees)
        self.fuel = Fuel(context, live_runs, itineraries, parked)
        self.dispatcher = dispatcher = Dispatcher(context, itineraries, joins, self.fuel, tasks)
        self.retries = retries = Retries(context, dispatcher, itineraries, joins, tasks)
        self.parking = Parking(context, itineraries=itineraries, retries=retries, fuel=self.fuel)
        self._completion = completion = Completion(
            context,
            live_runs,
            itineraries=itineraries,
            retries=retries,
            joins=joins,
            runner_health=self.runner_health,
            file_labels=self.file_labels,
            messages=self.messages,
            node_health=self.node_health,
            worktrees=worktrees,
        )
        self.supervisor = Supervisor(
            context,
            live_runs,
            fuel=self.fuel,
            scents=self.scents,
            completion=completion,
            runner_health=self.runner_health,
        )
        sandboxes = Sandboxes(context, live_runs, self.gate, self.services)
        self._launcher = Launcher(
            context,
            live_runs,
            sandboxes=sandboxes,
            supervisor=self.supervisor,
            worktrees=worktrees,
            run_labels=self.run_labels,
            scents=self.scents,
            messages=self.messages,
        )
        self._recovery = Recovery(context, live_runs, self._launcher, completion, self.services)
        self.node_watch = NodeWatch(context, live_runs, self.node_health, self._recovery.recover_node)
        self.headroom = Headroom(context)
        router = Router(
            context,
            Slots(context, live_runs, worktrees),
            node_health=self.node_health,
            runner_health=self.runner_health,
            launcher=self._launcher,
        )
        self._queue = FlightQueue(
            context,
            live_runs,
            dispatcher=dispatcher,
            itineraries=itineraries,
            fuel=self.fuel,
            runner_health=self.runner_health,
            sandboxes=sandboxes,
            worktrees=worktrees,
            launcher=self._launcher,
            ground_stop=self.ground_stop,
            headroom=self.headroom,
            router=router,
        )
        self.node_waits = NodeWaits(context, self.transitions, self._queue, router.slots)

        self.merge_queues = MergeQueues(context, self.transitions, self.verifier)
        self.sources = SourcePolling(context, self.transitions)
        self.pull_requests = PullRequests(context, self.transitions, self.verifier)
        self.scheduler = Scheduler(
            context,
            self.transitions,
            dispatcher=dispatcher,
            queue=self._queue,
            router=router,
            runner_health=self.runner_health,
            is_unread=self.sources.is_unread,
            is_catching_up=lambda: self.merge_queues.is_catching_up() or self.pull_requests.is_catching_up(),
        )
        self.attempts = Attempts(
            context,
            self.transitions,
            itineraries=itineraries,
            scheduler=self.scheduler,
            verifier=self.verifier,
        )
        self.pauses = Pauses(
            context, live_runs, queue=self._queue, transitions=self.transitions, attempts=self.attempts
        )
        self.takeovers = Takeovers(
            context,
            live_runs,
            transitions=self.transitions,
            itineraries=itineraries,
            retries=retries,
            worktrees=worktrees,
            queue=self._queue,
            tasks=tasks,
        )
        self._clearing = Clearing(context, self.transitions)
        self.schedules = Schedules(context, dispatcher)
        self.lifetime = Lifetime(
            context,
            live_runs,
            itineraries=itineraries,
            queue=self._queue,
            schedules=self.schedules,
            sources=self.sources,
            services=self.services,
            scheduler=self.scheduler,
            attempts=self.attempts,
            merge_queues=self.merge_queues,
            pull_requests=self.pull_requests,
            clearing=self._clearing,
            verifier=self.verifier,
            node_watch=self.node_watch,
        )
        self.live_state = LiveState(self)
        self._upkeep = Upkeep(context)
        self.node_health.leaving.connect(lambda key: context.spawn(self.services.leave_worktree(key)))
        Conflicts(context)
        PausedWork(context, self.transitions, self.runner_health)
        ParkedWork(context, self.transitions, self.parking, self.scheduler)
        self.parking.changed.connect(lambda _itinerary: self.lifetime.review_soon())
        self._notifier = Notifier(context, self.transitions)
        self.lifetime.came_to_rest.connect(self._notifier.backlog_at_rest)
        self.reloads.begin()

    async def begin(self, port: int, *, fly: bool = True) -> None:
        """Adopt what the last engine left. With `fly` false, that is never thawed."""
        context, store = self.context, self.context.store
        context.api_url = f"http://127.0.0.1:{port}"
        context.attempt(lambda: install_command(context.home))
        ClusterConnection(context).begin()
        await self._recovery.clear_leftovers()
        runs, services = await self._recovery.find_runs(), await self.services.find()
        # Nothing below suspends, so no run moves until all are known.
        last = store.events.read(limit=1, newest=True)
        self.scents.recover(since=last[0]["at"] if last else context.clock.now())
        stopped, reachable = self.ground_stop.is_engaged(), store.setting("port") == port
        self._launcher.note_workspaces([key for key, found in runs.items() if found is not None])
        context.signals.factory_changed.connect(self._launcher.note_workspaces)
        mark = AbortMark(context.home.folder)
        is_aborted = mark.is_set()
        self._recovery.resume_runs(runs, reachable=reachable or is_aborted, start=fly and not is_aborted)
        self.services.resume(services)
        self.node_watch.begin()
        self.node_health.begin()
        if stopped and fly:
            self.ground_stop.engage()
        if is_aborted:
            self._abort_marked_work(mark)
        context.insist(lambda: store.set("port", port))
        context.attempt(lambda: store.events.add(events.EngineStarted(pid=os.getpid())))
        self.attempts.end_orphans()
        self.takeovers.recover()
        if not fly:
            return
        self.scents.pause_or_resume_all()
        self.fuel.review_all()
        if not stopped:
            context.at_once(context.node.launches.thaw_all())
        for key in tuple(store.itineraries.live):
            context.insist(partial(self._completion.settle, key))
        self.parking.begin()
        context.insist(self.approvals.release_covered)
        self._queue.open()
        self.attempts.begin()
        self.scheduler.begin()
        self._clearing.begin()
        self.merge_queues.begin()
        self.pull_requests.begin()
        self.reloads.watch()
        self._upkeep.begin()

    def _abort_marked_work(self, mark: AbortMark) -> None:
        why, context = "aborted by the operator", self.context
        self.services.hold_all(why, at_once=True)
        self.itineraries.abort_all(why, at_once=True)
        if mark.covers_deferred_work():
            self.itineraries.drop_deferred(why)
        if self.itineraries.is_aborting:
            self.itineraries.aborted_all.connect(lambda: context.attempt(mark.clear))
        else:
            context.attempt(mark.clear)

    def abort(self) -> None:
        """Kill the runs, cancel the queue and hold the services, under a Ground Stop that stays engaged."""
        self.ground_stop.engage()
        self.services.hold_all("aborted by the operator")
        self.itineraries.abort_all("aborted by the operator")
        self.itineraries.drop_deferred("aborted by the operator")
        self.ground_stop.reset_count()
        self.context.store.events.add(events.GroundStopAborted())

    async def close(self) -> None:
        """Release everything. A run that is still alive freezes, for the next engine to adopt."""
        context = self.context
        self._queue.close()
        self.attempts.close()
        self.schedules.fire(False)
        self.sources.poll(False)
        self.node_watch.close()
        if context.nodes.cluster is not None and context.finishing:
            await asyncio.wait(context.finishing, timeout=_LAST_REQUESTS)
        self.supervisor.close()
        self.services.close()
        await context.nodes.close()
        self._notifier.close()
        while context.tasks:  # A task may start another as it ends.
            for task in context.tasks - context.finishing:
                task.cancel()
            await asyncio.wait(context.tasks)
        self.node_waits.close()
        context.attempt(lambda: context.store.events.add(events.EngineEnded()))
        close_store(context)
