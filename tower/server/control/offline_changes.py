"""Changes the backlog, the notes or the list of nodes for a command that finds no engine."""

import inspect
from dataclasses import replace
from typing import Any, TypeVar

from tower.engine.coordination.messages import Messages
from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRuns
from tower.engine.health.node_health import NodeHealth
from tower.engine.reloads import Reloads
from tower.engine.tasks.merging.pauses import QueuePause
from tower.engine.tasks.merging.target import MergeTarget
from tower.engine.tasks.scheduling.waiting import WaitingTasks
from tower.engine.tasks.transitions import Transitions
from tower.protocol.cluster import ForgetNode
from tower.protocol.home import Home
from tower.protocol.requests import StoreChange
from tower.rules.records import RunState
from tower.rules.tasks.records import Task, TaskState
from tower.server.control import offline
from tower.server.control.note_changes import note_routes
from tower.server.control.task_changes import TaskChangeHandlers
from tower.store.store import Store

R = TypeVar("R")


def apply(home: Home, request: StoreChange[R]) -> R:
    return offline.serve(home, request, _change)


async def _change(context: Context, reloads: Reloads, request: StoreChange[Any]) -> Any:
    transitions = Transitions(context)
    WaitingTasks(context, transitions).begin()
    transitions.changed.connect(lambda task, _before: _withdraw_requests(context.store, task))
    handlers = TaskChangeHandlers(
        context,
        reloads,
        transitions,
        lambda task: QueuePause(context, MergeTarget.of(task)).end(),
        Messages(context),
    )
    forget = ForgetNode.served_by(lambda it: NodeHealth(context, LiveRuns(context)).forget(it.name))
    result = dict([*handlers.routes, *note_routes(context), forget])[type(request)](request)
    return await result if inspect.isawaitable(result) else result


def _withdraw_requests(store: Store, task: Task) -> None:
    """Stop listing what a dropped task's parked runs ask. The next engine ends the rest of its attempt."""
    if task.state is TaskState.DROPPED:
        with store.transaction():
            for parked in store.parked.runs_of(task.last_attempt):
                run, why = store.runs[parked.id], "its task is dropped"
                store.parked.forget(parked)
                state = RunState.ABORTED if run.ended_at else run.state
                store.runs.put(replace(run, state=state, ending=RunState.ABORTED, outcome=why))
