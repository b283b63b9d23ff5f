"""Keeps a node's processes frozen, and its jobs' deadlines paused, while the engine or the lease says so."""

from tower.cluster.orders import FreezeOrder
from tower.node.launches.interface import Launches
from tower.process.interface import Frozen
from tower.timers import Timers


class Freezer:
    """No method suspends, so each takes effect before the next request starts."""

    def __init__(self, launches: Launches, timers: Timers) -> None:
        self.has_lapsed = False
        self._launches = launches
        self._timers = timers
        self._holds = FreezeOrder(-1, everything=True)
        self._is_held = False

    async def obey(self, holds: FreezeOrder) -> None:
        if holds.serial < self._holds.serial:
            return
        before, after = self._holds.named | self._holds.adopted, holds.named | holds.adopted
        self._holds = holds
        if after - before:
            await self._launches.freeze(after - before)
        await self.settle()
        await self._launches.thaw(before - after)

    async def stop(self, holds: FreezeOrder) -> Frozen:
        """Obey a Ground Stop. It also freezes the jobs that were started despite an earlier one."""
        is_latest = holds.serial >= self._holds.serial
        frozen = await self._launches.freeze_all() if is_latest or self._is_held else Frozen(0)
        await self.obey(holds)
        return frozen

    async def set_lapsed(self, has_lapsed: bool) -> None:
        self.has_lapsed = has_lapsed
        await self.settle()

    async def hold_again(self, name: str) -> None:
        """Apply the holds to a launch that has been adopted since they were given."""
        if name in self._holds.named or name in self._holds.adopted:
            await self._launches.freeze([name])

    async def settle(self) -> None:
        was_held, self._is_held = self._is_held, self.has_lapsed or self._holds.everything
        if self._is_held and not was_held:
            self._timers.pause()
            await self._launches.freeze_all()
        elif was_held and not self._is_held:
            self._timers.resume()
            await self._launches.thaw_all()
