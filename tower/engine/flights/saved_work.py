"""Has each itinerary's work saved between its runs, so that it can go on if its node is lost."""

from tower.engine.core.context import Context, log
from tower.engine.health.interruptions import Interrupted, unless
from tower.node.jobs import Limits
from tower.node.workspaces.interface import DiskFull, WorkspaceError, Worktree
from tower.rules.records import Itinerary


class SavedWork:
    """Only `DiskFull` and `NodeLost` are raised. Closing the worktree meets any other fault, and reports it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._saved: set[str] = set()
        self._skipped: set[str] = set()

    def is_due(self, itinerary: Itinerary) -> bool:
        """Whether a run's work is only on its node. What an earlier engine saved is not known."""
        key = itinerary.id
        if not (itinerary.node and itinerary.set_up and itinerary.runs) or key in self._saved:
            return False
        return key in self._skipped or not self._context.store.flying(key)

    async def after_run(self, worktree: Worktree, limits: Limits) -> None:
        """Under a Ground Stop no git runs, but a run must still be able to end. Its save is then due."""
        context = self._context
        self.forget(worktree.id)
        try:
            async with unless(lambda: context.stopped, context.signals.ground_stop):
                await self._save(worktree, limits)
        except Interrupted:
            self._skipped.add(worktree.id)

    async def before_run(self, worktree: Worktree, limits: Limits) -> None:
        if worktree.id not in self._saved and self._context.store.itineraries[worktree.id].runs:
            await self._save(worktree, limits)

    def forget(self, key: str) -> None:
        self._saved.discard(key)
        self._skipped.discard(key)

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
