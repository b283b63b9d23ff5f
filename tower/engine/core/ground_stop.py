"""The engine's side of the Ground Stop: freezes every tree, pauses every timeout and keeps the flag file.

A client sets the flag and freezes the trees by itself when the engine does not answer. So the engine
checks the flag around every start and thaw, before every timeout, and a few times a second.

Every other node is asked to freeze too, side by side. The request waits for one that is silent, and comes
before anything that could thaw it. `health/watch.py` thaws the nodes after the release.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from tower.engine.core.context import Context, log
from tower.node.cluster import NodeLost, NodeState
from tower.process.descriptors import with_reserve
from tower.protocol import events
from tower.protocol.home import Anchors, StopFlag
from tower.rules.refusal import Refusal

_CHECK_EVERY = 0.25
_NODES_ANSWER_WITHIN = 2.0
_MAY_HAVE_RUNS = (NodeState.UP, NodeState.SILENT, NodeState.RETURNED)


@dataclass
class _Freezing:
    is_answered: bool = False
    count: int = 0
    failure: str | None = None


class GroundStop:
    def __init__(self, context: Context) -> None:
        self.lost: str | None = None
        """The path whose removal or replacement has made the engine freeze everything and exit."""
        self._context = context
        self._flag = StopFlag(context.home)
        self._anchors = Anchors()
        self._freezings: dict[str | None, _Freezing] = {}
        """By node: the latest request of this stop."""
        self._answered = asyncio.Event()
        self._exit: Callable[[], None] = lambda: None
        self._now = asyncio.get_running_loop().time
        self._last_clear = self._now()
        """When the flag was last seen to be clear. The trees may have been frozen ever since."""
        context.released.set()
        context.attempt(self._flag.prepare)
        context.timers.check_stop = self.is_engaged
        context.signals.nodes_changed.connect(self._freeze_new_nodes)

    @property
    def frozen(self) -> int:
        """How many processes the nodes have said that they froze."""
        return sum(each.count for each in self._freezings.values())

    @property
    def unanswered(self) -> list[str]:
        """The nodes that have yet to say that their runs are frozen."""
        return sorted(name for name, each in self._freezings.items() if name and not each.is_answered)

    def reset_count(self) -> None:
        for each in self._freezings.values():
            each.count = 0

    def explain_loss(self) -> str | None:
        """Return the cause and the fix, if the engine is exiting because a path has gone."""
        return self.lost and (
            f"{self.lost} was moved, deleted or replaced, so the engine has frozen its runs and ended; "
            "put it back and start Tower again, or end the runs with `tower stop --now`"
        )

    async def watch(self, anchors: Anchors, exit_engine: Callable[[], None]) -> None:
        """Poll the flag, and the paths by which clients find this engine."""
        self._anchors, self._exit = anchors, exit_engine
        while True:
            self._context.attempt(self.is_engaged)
            await asyncio.sleep(_CHECK_EVERY)

    def is_engaged(self) -> bool:
        """Return whether the stop is engaged, first engaging it if a client has set the flag.

        Deleting the flag releases nothing: only a request on the control socket does.
        """
        now = self._now()
        if self.lost is None and (lost := self._anchors.first_lost()):
            self.lost = lost
            log.warning("%s was moved, deleted or replaced; freezing every run and exiting", lost)
            self._exit()
            self._freeze()
        elif not self._context.stopped:
            if self._flag.is_set():
                self.engage()
            else:
                self._last_clear = now
        return self._context.stopped

    def engage(self) -> Refusal | None:
        """Freeze first, then write the flag. A refusal says which of the two is not certain."""
        context = self._context
        if not context.stopped and not self._flag.is_set():
            self._last_clear = self._now()
        was_stopped = context.stopped
        failure = self._freeze()
        # A state folder that has been replaced may be another engine's.
        written = self.lost is None and context.attempt(lambda: with_reserve(self._flag.set))
        if not was_stopped:
            self._announce(engaged=True)
        if failure is None and not written:
            cause = f"{self.lost} has gone" if self.lost else context.trouble
            failure = f"every run is frozen, but the stop will not outlast a restart: {cause}"
        return None if failure is None else Refusal("failed", failure)

    async def confirm(self) -> Refusal | None:
        """Wait briefly for the nodes that are not known to be silent. A refusal says what one could not freeze."""
        nodes = self._context.nodes
        with suppress(TimeoutError):
            async with asyncio.timeout(_NODES_ANSWER_WITHIN):
                while not nodes.all(NodeState.UP, NodeState.RETURNED).keys().isdisjoint(self.unanswered):
                    self._answered.clear()
                    await self._answered.wait()
        failures = [f"on {name}, {it.failure}" for name, it in self._freezings.items() if name and it.failure]
        return Refusal("failed", "; ".join(failures)) if failures else None

    def release(self) -> None:
        context = self._context
        if self.is_engaged() and self.lost is None:
            with_reserve(self._flag.clear)
            self._freezings.clear()
            self._last_clear = self._now()
            context.released.set()
            context.timers.resume()
            context.at_once(context.node.launches.thaw_all())
            if not context.stopped:  # a client may have engaged it again meanwhile
                self._announce(engaged=False)
                context.signals.wake()

    def _freeze(self) -> str | None:
        """Pause the timeouts and freeze the trees. Returns what failed, if anything did."""
        context = self._context
        if not context.stopped:
            context.released.clear()
            context.timers.pause(since=self._last_clear)
        context.signals.freezing()
        self._freezings = {None: (home := _Freezing())}
        context.at_once(self._freeze_node(None, home))
        self._freeze_new_nodes()
        return home.failure if home.is_answered else "the node has not confirmed that the runs are frozen"

    def _freeze_new_nodes(self) -> None:
        context = self._context
        for name in context.nodes.all(*_MAY_HAVE_RUNS) if context.stopped else ():
            if name not in self._freezings:
                freezing = self._freezings[name] = _Freezing()
                context.at_once(self._freeze_node(name, freezing))

    async def _freeze_node(self, name: str | None, freezing: _Freezing) -> None:
        try:
            frozen = await self._context.nodes.named(name).launches.freeze_all()
        except NodeLost:
            self._freezings.pop(name, None)  # Its lease has lapsed. It is asked again if it returns.
        except OSError as error:
            freezing.failure = f"the engine could not freeze the runs: {error}"
        else:
            freezing.count, missed = frozen.count, ", ".join(map(str, frozen.missed[:20]))
            freezing.failure = f"these processes have not stopped: {missed}" if missed else None
        freezing.is_answered = True
        self._answered.set()
        self._context.signals.changed("summary", "")

    def _announce(self, *, engaged: bool) -> None:
        context = self._context
        context.signals.ground_stop(engaged)
        event = events.GroundStopEngaged() if engaged else events.GroundStopReleased()
        context.attempt(lambda: context.store.events.add(event))
        for run in context.store.runs.live:
            context.signals.changed("runs", run)
        context.signals.changed("summary", "")
