"""Has each itinerary's work saved between its runs, so that it can go on if its node is lost."""

from contextlib import suppress

from tower.engine.core.context import Context, log
from tower.engine.health.interruptions import Interrupted, unless
from tower.node.jobs import Limits
from tower.node.workspaces.interface import DiskFull, WorkspaceError, Worktree


class SavedWork:
    """Only `DiskFull` and `NodeLost` are raised. Closing the worktree meets any other fault, and reports it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._saved: set[str] = set()

    async def after_run(self, worktree: Worktree, limits: Limits) -> None:
        """Under a Ground Stop no git runs, but a run must still be able to end. The next step then saves."""
        context = self._context
        self.forget(worktree.id)
        with suppress(Interrupted):
            async with unless(lambda: context.stopped, context.signals.ground_stop):
                await self._save(worktree, limits)

    async def before_run(self, worktree: Worktree, limits: Limits) -> None:
        if worktree.id not in self._saved and self._context.store.itineraries[worktree.id].runs:
            await self._save(worktree, limits)

    def forget(self, key: str) -> None:
        self._saved.discard(key)

    async def _save(self, worktree: Worktree, limits: Limits) -> None:
        try:
            await self._context.nodes.of(worktree.id).workspaces.save(worktree, limits)
        except DiskFull:
            raise
        except WorkspaceError as error:
            log.warning(
                "the work of %s is not saved: %s", worktree.id, self._context.secrets.blank(str(error))
            )
        else:
            self._saved.add(worktree.id)
