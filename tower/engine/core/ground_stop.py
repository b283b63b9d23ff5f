"""The Ground Stop: freezing comes first, and the flag is written before anyone is told that it holds."""

from tower.engine.core.context import Context
from tower.protocol import events
from tower.protocol.home import StopFlag
from tower.rules.refusal import Refusal


class GroundStop:
    def __init__(self, context: Context) -> None:
        self.frozen = 0
        self._context = context
        self._flag = StopFlag(context.home)
        context.released.set()
        context.attempt(self._flag.prepare)

    def is_engaged(self) -> bool:
        """Also takes up a flag that a client set while the engine was not answering.

        A flag that has merely gone releases nothing: only the operator's door does.
        """
        if not self._context.stopped and self._flag.is_set():
            self.engage()
        return self._context.stopped

    def engage(self) -> Refusal | None:
        context = self._context
        self.frozen = context.processes.freeze_all()
        written = context.attempt(self._flag.set)
        if not context.stopped:
            context.released.clear()
            context.timers.pause()
            self._tell(engaged=True)
        if written:
            return None
        return Refusal(
            "failed", f"every run is frozen, but the stop will not outlast a restart: {context.trouble}"
        )

    def release(self) -> None:
        context = self._context
        if self.is_engaged():
            self._flag.clear()
            self.frozen = 0
            context.released.set()
            context.timers.resume()
            context.processes.thaw_all()
            self._tell(engaged=False)
            context.signals.wake()

    def _tell(self, *, engaged: bool) -> None:
        context = self._context
        context.signals.ground_stop(engaged)
        event = events.GroundStopEngaged() if engaged else events.GroundStopReleased()
        context.attempt(lambda: context.store.events.add(event))
        for run in context.store.runs.live:
            context.signals.changed("runs", run)
        context.signals.changed("summary", "")
