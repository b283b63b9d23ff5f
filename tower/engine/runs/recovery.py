"""Takes over the runs that the last engine left, and removes the launches that nothing owns."""

from collections.abc import Mapping
from functools import partial

from tower.engine.core.context import Context
from tower.engine.core.executions import cause_of
from tower.engine.core.live_runs import LiveRuns
from tower.engine.runs.completion import Completion
from tower.engine.runs.launcher import Launcher
from tower.node.launches.interface import Adopted
from tower.protocol import events
from tower.rules.records import Run, RunState
from tower.rules.run_phases import Step

Found = Mapping[str, Adopted | Exception | None]
"""For each stored run, its process, or why that cannot be adopted. `None` if it never had one."""


class Recovery:
    def __init__(
        self, context: Context, live_runs: LiveRuns, launcher: Launcher, completion: Completion
    ) -> None:
        self._context = context
        self._launches = context.node.launches
        self._live_runs = live_runs
        self._launcher = launcher
        self._completion = completion

    async def clear_leftovers(self) -> None:
        context, store = self._context, self._context.store
        services = (service.launch for service in store.services.live.values() if service.running)
        for name in set(await self._launches.names()).difference(store.runs.live, services):
            if (run := store.runs.get(name)) is None:
                context.at_once(self._launches.discard(name), finish=True)
            else:
                context.at_once(
                    self._launches.archive(name, context.tokens.of(name), run.first_run), finish=True
                )
        context.spawn(context.node.workspaces.delete_leftovers())

    async def find_runs(self) -> Found:
        """Adopt the runs' processes, which stay frozen for now."""
        found: dict[str, Adopted | Exception | None] = {}
        for record in tuple(self._context.store.runs.live.values()):
            try:
                found[record.id] = await self._launches.adopt(record.id, self._launcher.session(record))
            except Exception as error:
                found[record.id] = error
        return found

    def resume_runs(self, found: Found, *, reachable: bool, start: bool) -> None:
        """Supervise what `find_runs` found. A run that cannot be taken over fails, and stops no other.

        Args:
            reachable: whether the agents' API is still on the port that the runs were given.
            start: whether to start the runs that never had a process.
        """
        for key, adopted in found.items():
            record = self._context.store.runs[key]
            try:
                if isinstance(adopted, Exception):
                    raise adopted
                self._resume(record, adopted, reachable=reachable, start=start)
            except Exception as error:
                why = f"Tower could not adopt it: {cause_of(error, key)}"
                if run := self._live_runs.runs.get(key):
                    self._live_runs.end(run, RunState.FAILED, why, at_once=True)
                else:
                    self._context.spawn(self._completion.abandon(record, why))

    def _resume(self, record: Run, adopted: Adopted | None, *, reachable: bool, start: bool) -> None:
        context, run = self._context, self._launcher.resume(record, adopted)
        if adopted is None:
            if not start:
                run.take(Step.EXIT)
            return
        context.attempt(partial(context.store.events.add, events.RunAdopted(run=run.id, agent=record.agent)))
        if adopted.alive and not reachable and run.id in self._live_runs.runs:
            why = "another program took the engine's port while it was down"
            self._live_runs.end(run, RunState.INTERRUPTED, why, at_once=True)
