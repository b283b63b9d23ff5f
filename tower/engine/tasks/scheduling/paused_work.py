"""Says, on each working task whose flight waits for a paused runner, why it waits."""

import asyncio

from tower.engine.core.context import Context
from tower.engine.runs.runner_health import RunnerHealth
from tower.engine.tasks.transitions import Transitions
from tower.rules.flights.dispatch import is_for_a_node
from tower.rules.records import FlightState
from tower.rules.tasks.records import Task, TaskState

_WAITS = "it waits for the runner "


class PausedWork:
    def __init__(self, context: Context, transitions: Transitions, runner_health: RunnerHealth) -> None:
        self._context = context
        self._transitions = transitions
        self._runner_health = runner_health
        self._pauses = runner_health.pauses
        self._working = context.store.tasks.index(lambda it: "" if it.state is TaskState.WORKING else None)
        self._may_have_notes = True
        self._due = False
        context.signals.wake.connect(self._wake)

    def _wake(self) -> None:
        if not self._due and (self._pauses or self._may_have_notes):
            self._due = True
            asyncio.get_running_loop().call_soon(self._context.insist, self._look)

    def _look(self) -> None:
        self._due = False
        for task in list(self._working.members("")):
            why = self._why(task)
            if why != task.detail and (task.detail or _WAITS).startswith(_WAITS):
                self._transitions.update(task.id, detail=why)
        self._may_have_notes = bool(self._pauses)

    def _why(self, task: Task) -> str | None:
        context = self._context
        for flight in context.store.pending(task.itineraries[-1]):
            agent = context.factory.agents.get(flight.to)
            if agent is None or agent.runner is None or flight.state is not FlightState.QUEUED:
                continue
            on_node = is_for_a_node(context.factory, context.store.itineraries[flight.itinerary])
            if pause := self._runner_health.holding(agent.runner, on_node=on_node).get(agent.runner):
                return f"{_WAITS}{agent.runner}, which is paused. {pause.why}"
        return None
