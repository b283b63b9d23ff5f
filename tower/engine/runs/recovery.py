"""Takes over the runs that the last engine left, and removes the launches that nothing owns.

The runs at home are adopted before the engine opens. Those on other nodes are live from then on too, so that
they can be cancelled or given up, but each is followed only once its node has answered.
"""

import asyncio
from collections.abc import Mapping
from functools import partial

from tower.engine.coordination.services import Services
from tower.engine.core.context import Context
from tower.engine.core.executions import cause_of
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.runs.completion import Completion
from tower.engine.runs.launcher import Launcher
from tower.node.cluster import NodeLost
from tower.node.launches.interface import Adopted
from tower.protocol import events
from tower.rules.records import Run, RunState
from tower.rules.run_phases import Step

Finding = Adopted | Exception | None
"""A stored run's process, or why that cannot be adopted. `None` if it never had one."""


class Recovery:
    def __init__(
        self,
        context: Context,
        live_runs: LiveRuns,
        launcher: Launcher,
        completion: Completion,
        services: Services,
    ) -> None:
        self._context = context
        self._live_runs = live_runs
        self._launcher = launcher
        self._completion = completion
        self._services = services
        self._adoptions: dict[str, list[asyncio.Task[None]]] = {}
        """By node."""

    async def clear_leftovers(self) -> None:
        context = self._context
        for name in self._unowned(await context.node.launches.names()):
            context.at_once(self._remove(None, name), finish=True)
        context.spawn(context.node.workspaces.delete_leftovers())

    async def find_runs(self) -> Mapping[str, Finding]:
        """Adopt the processes of the runs at home, which stay frozen for now."""
        at_home = [run for run in self._context.store.runs.live.values() if run.node is None]
        return {run.id: await self._find(run) for run in at_home}

    def resume_runs(self, found: Mapping[str, Finding], *, reachable: bool, start: bool) -> None:
        """Supervise what `find_runs` found, and await the rest. A run that fails in this stops no other.

        Args:
            reachable: whether the agents' API is still on the port that the runs at home were given.
            start: whether to start the runs that never had a process.
        """
        context = self._context
        for record in tuple(context.store.runs.live.values()):
            if record.node is None:
                self._take_over(record, found[record.id], reachable=reachable, start=start)
            else:
                self._live_runs.add(run := self._launcher.recall(record))
                self._live_runs.follow_silence(run, True)
                adoption = context.spawn(self._adopt_when_heard(run, start=start))
                self._adoptions.setdefault(record.node, []).append(adoption)

    async def recover_node(self, node: str, was_lost: bool) -> None:
        """Return once a node has only the processes that this engine wants, so that it may be thawed."""
        context, remote = self._context, self._context.nodes.named(node)
        if adoptions := self._adoptions.pop(node, None):
            await asyncio.wait(adoptions)
        await self._services.until_adopted(node)
        names = await remote.launches.names()
        await asyncio.gather(
            *(self._remove(node, it) for it in (names if was_lost else self._unowned(names)))
        )
        context.spawn(remote.workspaces.delete_leftovers())

    def _unowned(self, names: list[str]) -> set[str]:
        store = self._context.store
        services = (service.launch for service in store.services.live.values() if service.running)
        return set(names).difference(store.runs.live, services)

    async def _remove(self, node: str | None, name: str) -> None:
        context = self._context
        launches = context.nodes.named(node).launches
        if (run := context.store.runs.get(name)) is None:
            await launches.discard(name)
        else:
            await launches.archive(name, context.tokens.of(name), run.first_run)

    async def _find(self, run: Run) -> Finding:
        try:
            return await self._context.nodes.of(run).launches.adopt(run.id, self._launcher.session(run))
        except Exception as error:
            return error

    async def _adopt_when_heard(self, run: LiveRun, *, start: bool) -> None:
        found = await self._find(run.record)
        if isinstance(found, NodeLost):
            self._launcher.resume(run, Adopted(alive=False, pid=None, cursor={}))
            return
        self._live_runs.remove(run)  # It is put back if it can be supervised.
        self._take_over(run.record, found, run, reachable=True, start=start)
        for reason in run.frozen_for - {"silence"}:  # Until now, the node had no process to apply these to.
            self._live_runs.freeze([run], reason)

    def _take_over(
        self, record: Run, found: Finding, run: LiveRun | None = None, *, reachable: bool, start: bool
    ) -> None:
        try:
            if isinstance(found, Exception):
                raise found
            self._resume(run or self._launcher.recall(record), found, reachable=reachable, start=start)
        except Exception as error:
            why = f"Tower could not adopt it: {cause_of(error, record.id)}"
            if run := self._live_runs.runs.get(record.id):
                self._live_runs.end(run, RunState.FAILED, why, at_once=True)
            else:
                self._context.spawn(self._completion.abandon(record, why))

    def _resume(self, run: LiveRun, adopted: Adopted | None, *, reachable: bool, start: bool) -> None:
        context, record = self._context, run.record
        self._launcher.resume(run, adopted)
        if adopted is None:
            if not start:
                run.take(Step.EXIT)
            return
        context.attempt(partial(context.store.events.add, events.RunAdopted(run=run.id, agent=record.agent)))
        if adopted.alive and not reachable and run.id in self._live_runs.runs:
            why = "another program took the engine's port while it was down"
            self._live_runs.end(run, RunState.INTERRUPTED, why, at_once=True)
