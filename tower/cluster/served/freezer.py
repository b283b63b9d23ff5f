"""Keeps a node's processes frozen, and its jobs' deadlines paused, while the engine or the lease says so."""

from tower.cluster.orders import Holds
from tower.node.launches.interface import Launches
from tower.process.interface import Frozen
from tower.timers import Timers


class Freezer:
    """No method suspends, so each takes effect before the next request starts."""

    def __init__(self, launches: Launches, timers: Timers) -> None:
        self.has_lapsed = False
        self._launches = launches
        self._timers = timers
        self._holds = Holds(-1, everything=True)
        self._is_paused = False

    async def obey(self, holds: Holds) -> Frozen:
        if holds.serial >= self._holds.serial:
            before, self._holds = self._holds.named | self._holds.adopted, holds
            after = holds.named | holds.adopted
            if after - before:
                await self._launches.freeze(after - before)
            if holds.everything:
                await self.settle()
            await self._launches.thaw(before - after)
        return await self.settle()

    async def set_lapsed(self, has_lapsed: bool) -> None:
        self.has_lapsed = has_lapsed
        await self.settle()

    async def hold_again(self, name: str) -> None:
        """Apply the holds to a launch that has been adopted since they were given."""
        if name in self._holds.named or name in self._holds.adopted:
            await self._launches.freeze([name])

    async def settle(self) -> Frozen:
        is_held = self.has_lapsed or self._holds.everything
        was_held, self._is_paused = self._is_paused, is_held
        if is_held:
            if not was_held:
                self._timers.pause()
            return await self._launches.freeze_all()
        if was_held:
            self._timers.resume()
            await self._launches.thaw_all()
        return Frozen(0)
