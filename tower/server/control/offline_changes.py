"""Changes the backlog or the notes for a command that finds no engine.

The command takes the engine's lock, so the store still has one writer. It builds only the parts that store
the change, and opens no socket: nothing flies, merges or fires until an engine starts and finds the change.
"""

import asyncio
import inspect
import os
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, TypeVar

from tower.client import control, leftovers
from tower.engine.coordination.messages import Messages
from tower.engine.core.clock import Clock
from tower.engine.core.opening import close_store, open_context
from tower.engine.reloads import Reloads
from tower.engine.tasks.merging.pauses import QueuePause
from tower.engine.tasks.merging.target import MergeTarget
from tower.engine.tasks.scheduling.waiting import WaitingTasks
from tower.engine.tasks.transitions import Transitions
from tower.process.local import LocalHost
from tower.protocol.characters import whole_characters
from tower.protocol.errors import from_reply
from tower.protocol.home import Home
from tower.protocol.requests import StoreChange
from tower.rules.records import RunState
from tower.rules.refusal import Refusal
from tower.rules.tasks.records import Task, TaskState
from tower.server import arguments
from tower.server.control.note_changes import note_routes
from tower.server.control.task_changes import TaskChangeHandlers
from tower.server.engine_lock import engine_lock
from tower.store.store import Store

R = TypeVar("R")


def apply(home: Home, request: StoreChange[R]) -> R:
    with engine_lock(home) as is_held:
        result: R | Refusal = asyncio.run(_serve(home, request)) if is_held else control.ask(home, request)
    if isinstance(result, Refusal):
        raise from_reply(result.as_json())
    return result


async def _serve(home: Home, given: StoreChange[Any]) -> Any:
    request = arguments.build(type(given), whole_characters(vars(given)))
    if isinstance(request, Refusal):
        return request
    context, _ = open_context(home, LocalHost(tag=leftovers.tag_of(home, "")), Clock(), dict(os.environ))
    async with AsyncExitStack() as closing:
        closing.callback(close_store, context)
        closing.push_async_callback(context.node.close)
        reloads, transitions = Reloads(context), Transitions(context)
        reloads.begin()
        WaitingTasks(context, transitions).begin()
        transitions.changed.connect(lambda task, _before: _withdraw_requests(context.store, task))
        handlers = TaskChangeHandlers(
            context,
            reloads,
            transitions,
            lambda task: QueuePause(context, MergeTarget.of(task)).end(),
            Messages(context),
        )
        result = dict([*handlers.routes, *note_routes(context)])[type(request)](request)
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
