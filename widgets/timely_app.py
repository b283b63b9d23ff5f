"""An app whose one-shot timers always fire."""

from textual.app import App, ReturnType
from textual.timer import Timer, TimerCallback


class TimelyApp(App[ReturnType]):
    """Textual skips a one-shot timer that is already late as it starts, which a short one is on a busy machine.

    Resizing and redrawing each wait for such a timer, and would then never happen again.
    """

    def set_timer(
        self,
        delay: float,
        callback: TimerCallback | None = None,
        *,
        name: str | None = None,
        pause: bool = False,
    ) -> Timer:
        timer = super().set_timer(delay, callback, name=name, pause=pause)
        timer._skip = False
        return timer
