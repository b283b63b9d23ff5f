"""Brings a node back into service: waits for room on its disk, and puts its leftovers' work on side branches."""

import asyncio
from functools import partial

from tower.engine.core.context import Context
from tower.engine.core.executions import cause_of
from tower.engine.health.node_health import NodeHealth
from tower.node.cluster import NodeLost
from tower.node.jobs import Limits
from tower.node.workspaces.interface import DiskFull, Worktree
from tower.rules.health.node_health import DISK, Leftover

_LEAST_TIME = 300.0
"""Seconds. A short `timeout` for runs must not stop their work from being committed."""


class Repairs:
    def __init__(self, context: Context, health: NodeHealth) -> None:
        self._context = context
        self._health = health
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def attend(self, name: str) -> None:
        """Take the next step that is due for a node that answers, unless one is under way."""
        context, condition = self._context, self._health.conditions.get(name)
        if condition is None or context.stopped or (name in self._tasks and not self._tasks[name].done()):
            return
        full = condition.unfit.get(DISK)
        is_due = full.until <= context.clock.now() if full else self._next_leftover(name) is not None
        if is_due:
            self._tasks[name] = context.spawn(self._repair(name))

    def _next_leftover(self, name: str) -> Leftover | None:
        """Return one whose itinerary has finished leaving."""
        leftovers, nodes = self._health.of(name).leftovers, self._context.nodes
        return next((each for each in leftovers if nodes.name_of(each.itinerary) != name), None)

    async def _repair(self, name: str) -> None:
        """A disk counts as full until it has had room for the leftovers' commits too."""
        while not await self._is_full(name):
            if (leftover := self._next_leftover(name)) is None:
                await self._context.persist(partial(self._health.mark_fit, name, DISK))
                return
            if not await self._set_aside(name, leftover):
                return

    async def _is_full(self, name: str) -> bool:
        if why := await self._context.nodes.named(name).launches.probe_disk():
            await self._context.persist(partial(self._health.mark_unfit, name, why, DISK))
        return why is not None

    async def _set_aside(self, name: str, leftover: Leftover) -> bool:
        """Return False if the disk has no room for it. After any other fault, the worktree is left alone."""
        context, key = self._context, leftover.itinerary
        title = f"Keep the work that {key} had not saved"
        worktree = Worktree(key, leftover.repository, leftover.branch, leftover.base, True, title)
        limits = Limits(max(context.factory.timeout, _LEAST_TIME))
        has_work, fault = False, None
        try:
            has_work = await context.nodes.named(name).workspaces.set_aside(
                worktree, leftover.side_branch, limits
            )
        except NodeLost:
            raise
        except Exception as error:
            if await self._is_full(name):
                return False
            if isinstance(error, DiskFull):
                await context.persist(partial(self._health.mark_unfit, name, str(error), DISK))
                return False
            fault = context.secrets.blank(cause_of(error, key))
        await context.persist(
            partial(self._health.forget_leftover, name, leftover, has_work=has_work, fault=fault)
        )
        return True
