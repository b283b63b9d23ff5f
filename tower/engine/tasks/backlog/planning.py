"""Adds the tasks that agents propose."""

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.engine.gate.gate import Gate
from tower.engine.tasks import lookup
from tower.engine.tasks.backlog.adding import Backlog, Destination
from tower.engine.tasks.transitions import Transitions
from tower.rules.calls import SEND, Call
from tower.rules.records import Run
from tower.rules.refusal import Refusal, quoted
from tower.rules.tasks.importing import BacklogItem
from tower.rules.tasks.records import Task


class Planning:
    def __init__(self, context: Context, transitions: Transitions, gate: Gate) -> None:
        self._context = context
        self._store = context.store
        self._backlog = Backlog(context, transitions)
        self._gate = gate

    async def propose(self, run: LiveRun, item: BacklogItem, pipeline: str | None) -> Destination | Refusal:
        """Check a task, and have the gate judge it as a flight to its pipeline's entry agent."""
        if not run.agent.adds_tasks:
            return Refusal("not_permitted", "you may not add tasks; that needs `adds_tasks` in the factory")
        if isinstance(to := await self._backlog.destination(pipeline, run.agent.adds_tasks), Refusal):
            return to
        if isinstance(refusal := self._check(run.record, item), Refusal):
            return refusal
        if (chosen := self._context.factory.pipelines.get(to.pipeline)) is None:
            return Refusal("not_now", f"the pipeline {to.pipeline} has just been removed")
        shown = {"to": chosen.entry, "title": item.title, "body": item.body, "key": item.key}
        verdict = await self._gate.judge(run, Call(SEND, shown, destination=chosen.entry))
        return to if verdict.allowed else Refusal("blocked", verdict.message)

    def add(self, run: Run, item: BacklogItem, to: Destination) -> dict[str, str] | Refusal:
        if isinstance(earlier := self._check(run, item), Refusal):
            return earlier
        taint = run.taint.then(f"{run.agent} added the task")
        origin, _ = self._allowance(run)
        added = self._backlog.add(
            item, earlier, to, added_by=run.agent, added_in=run.itinerary, origin=origin, taint=taint
        )
        return added if isinstance(added, Refusal) else {"task": added["tasks"][0]}

    def _check(self, run: Run, item: BacklogItem) -> list[Task] | Refusal:
        """Return the tasks that the new one would wait for, or why the run cannot add it."""
        origin, most = self._allowance(run)
        if self._store.tasks.count("origin = ?", origin) >= most:
            return Refusal(
                "run_cap_reached",
                f"the work of this trigger has added {most} tasks, which is its `max_runs`; "
                "say in your report what is left",
            )
        # Prefixes are for the operator: their refusals list titles, which may be above the run's label.
        earlier = {name: lookup.named(self._store, name) for name in item.after}
        if unknown := [name for name, task in earlier.items() if task is None]:
            return Refusal(
                "no_such_task", f"no task has the key or id {quoted(unknown[0])}; add that one first"
            )
        return self._backlog.check(item) or list(filter(None, earlier.values()))

    def _allowance(self, run: Run) -> tuple[str, int]:
        """Return the first itinerary of the run's trigger, and how many tasks all of its work may add.

        Spawns, deferrals, later attempts and the added tasks themselves all count toward the same limit.
        """
        itineraries = self._store.itineraries
        first = itineraries[run.itinerary]
        while source := itineraries.get(first.source or ""):
            first = source
        task = self._store.tasks.get(first.task or "")
        origin = (task.origin or task.itineraries[0]) if task else first.id
        return origin, (itineraries.get(origin) or first).rails.max_runs
