"""The node's lease: its runs may go on only for so long after a moment at which the engine heard from it."""

import asyncio
import logging

from tower.cluster.channel import Served
from tower.process.lease_mark import stamp

_log = logging.getLogger("tower")
_LOOK_EVERY = 1.0


class NodeLease:
    def __init__(self, served: Served, seconds: float) -> None:
        self._served = served
        self.seconds = seconds
        self._until = stamp() + seconds
        self._changing = asyncio.Lock()
        self._is_frozen: bool | None = False
        """None after a change that did not finish."""
        served.lease_moved(self._until)

    @property
    def has_lapsed(self) -> bool:
        return stamp() >= self._until

    def resize(self, seconds: float) -> None:
        """Use another length from now on. A shorter one also cuts what is left of this one."""
        self.seconds = seconds
        self._until = min(self._until, stamp() + seconds)
        self._served.lease_moved(self._until)

    def covers(self, since: float) -> bool:
        return stamp() < since + self.seconds

    async def renew(self, since: float) -> None:
        until = max(self._until, since + self.seconds)
        self._served.lease_moved(until)
        # A shim may have frozen its tree just now. It is thawed only if the lapse is noticed here too.
        await self._settle()
        self._until = max(self._until, until)
        await self._settle()

    async def end(self) -> None:
        self._until = 0.0
        await self._settle()

    async def watch(self) -> None:
        """Run until cancelled. A failure to freeze is tried again."""
        while True:
            left = self._until - stamp()
            await asyncio.sleep(min(left if left > 0 else self.seconds / 2, _LOOK_EVERY))
            try:
                await self._settle()
            except Exception:
                _log.exception("the node could not freeze or thaw its runs for its lease")

    async def _settle(self) -> None:
        async with self._changing:
            is_over = self.has_lapsed
            if is_over != self._is_frozen:
                self._is_frozen = None
                await (self._served.lease_lapsed() if is_over else self._served.lease_renewed())
                self._is_frozen = is_over
