"""The Textual app, which follows the engine, throttles redraws and handles the global keys."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

from textual import events
from textual.app import SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.theme import Theme
from textual.timer import Timer

from tower.amounts import count
from tower.protocol.errors import TowerError
from tower.ui.alerts import Alerts
from tower.ui.chrome import StopButton
from tower.ui.desk import CHOICES, TIME, Desk
from tower.ui.dialogs.base import Frame, confirm
from tower.ui.dialogs.engine import Leaving, Stopped, unfinished
from tower.ui.dialogs.help import Palette, commands
from tower.ui.keys import bind
from tower.ui.link import Link
from tower.ui.main_screen import MainScreen
from tower.ui.panes.routes import GLOW
from tower.ui.settings import Settings, settings_file
from tower.ui.themes import THEMES
from widgets.timely_app import TimelyApp
from widgets.workers import in_background

_BETWEEN_REDRAWS, _BETWEEN_CROWDED_REDRAWS = 0.1, 0.5
_CROWD = 12
_AFTER_A_KEY, _BETWEEN_KEYS = 0.02, 0.25
LEFT_FLYING = "The engine keeps running."
_BUSY_TICK, _CALM_TICK = 1.0, 15.0


class TowerApp(TimelyApp[str | TowerError], inherit_bindings=False):
    """The app. Its result is a message for the operator, or the error that prevented it from connecting."""

    CSS_PATH = "tower.tcss"
    TITLE = "Tower"
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("app.ground_stop", "ground_stop_or_cut", priority=True, show=False),
        bind("app.ground_stop_always", "ground_stop", priority=True, show=False),
        bind("app.palette", "command_palette"),
        Binding("ctrl+c,ctrl+q", "quit", show=False),
    ]

    def __init__(self, link: Link, settings: Settings, now: Callable[[], float] = time.time) -> None:
        # Textual picks its NO_COLOR filter at start-up, based on `ansi_color`.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        for theme in THEMES.values():
            self.register_theme(theme)
        self.theme = "ansi-dark" if self.no_color else settings.theme
        self.stylesheet.set_variables(self.get_css_variables())
        self._styled_for = self.theme, self.ansi_color
        self.animation_level = "none"
        self.desk = Desk(self, link, now, settings.keys, self._changed)
        self.main = MainScreen(self.desk)
        self._alerts = Alerts(self, self.desk, self.main)
        self._settings = settings
        self._stale: set[str] = set()
        self._redraw_due: Timer | None = None
        self._tick_due: Timer | None = None
        self._tick_after = 0.0
        self._redrawn_at = self._busy_at = self._pressed_at = 0.0
        self._awaits_key = False

    def get_default_screen(self) -> Screen[None]:
        return self.main

    def refresh_css(self, animate: bool = True) -> None:
        """Skip parsing every style a second time before the first frame, which setting the theme asks for."""
        if (self.theme, self.ansi_color) != self._styled_for:
            self._styled_for = self.theme, self.ansi_color
            super().refresh_css(animate)

    def on_mount(self) -> None:
        if self._settings.keys:
            self.set_keymap(self._settings.keys)
        if not self.is_headless:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit)
        self.theme_changed_signal.subscribe(self, self._theme_changed)
        in_background(self, self._follow)
        in_background(self, partial(self.desk.link.watch_for_stalls, self._changed))

    def on_unmount(self) -> None:
        self._alerts.close()

    async def _follow(self) -> None:
        try:
            await self.desk.link.follow(self._changed)
        except TowerError as error:
            self.exit(error)
        else:
            self.exit("The engine has stopped.")

    def _changed(self, topics: frozenset[str]) -> None:
        """Schedule a redraw of the topics. Redraws are throttled so that keys stay responsive."""
        self._stale |= topics
        pause = _BETWEEN_CROWDED_REDRAWS if self._is_crowded else _BETWEEN_REDRAWS
        wait = self._redrawn_at + pause - time.monotonic()
        if (topics and topics.issubset(CHOICES)) or (wait <= 0 and not self._is_crowded):
            self.call_later(self._redraw)
        elif self._redraw_due is None:
            self._redraw_due = self.set_timer(max(wait, _AFTER_A_KEY), self._redraw_between_keys)

    @property
    def _is_crowded(self) -> bool:
        summary = self.desk.board.summary
        return summary is not None and summary["flying"] > _CROWD

    def _redraw_between_keys(self) -> None:
        """While keys are coming, hold a large redraw until just after the next, so that none waits behind it."""
        if self._is_crowded and time.monotonic() - self._pressed_at < _BETWEEN_KEYS:
            self._redraw_in(_BETWEEN_KEYS)
            self._awaits_key = True
        else:
            self._redraw()

    def _redraw_in(self, seconds: float) -> None:
        self._cancel_redraw()
        self._redraw_due = self.set_timer(seconds, self._redraw)

    def _cancel_redraw(self) -> None:
        if self._redraw_due is not None:
            self._redraw_due.stop()
        self._redraw_due, self._awaits_key = None, False

    def _redraw(self) -> None:
        self._cancel_redraw()
        topics, self._stale = frozenset(self._stale), set()
        if not topics or not self.main.is_attached or not self.is_running:
            return
        self._redrawn_at = time.monotonic()
        self.main.redraw(topics)
        for screen in self.screen_stack:
            for button in screen.query(StopButton):
                button.redraw()
            if isinstance(screen, Frame) and screen.is_mounted:
                screen.redraw()
        self._alerts.review(topics)
        self._wind_clock(topics)

    def _wind_clock(self, topics: frozenset[str]) -> None:
        """Set the tick interval: one second while anything is active, otherwise just enough to show scents fading."""
        board = self.desk.board
        is_live = board.summary and board.summary["flying"] and not self.desk.stopped
        is_serving = self.main.deck.view == "services" and any(
            each["running"] for each in board.services.values()
        )
        if is_live or is_serving or topics & {"runs", "refusals"}:
            self._busy_at = time.monotonic()
        after = _BUSY_TICK if time.monotonic() - self._busy_at <= GLOW else _CALM_TICK
        if after != self._tick_after:
            if self._tick_due is not None:
                self._tick_due.stop()
            self._tick_after = after
            self._tick_due = self.set_interval(after, lambda: self._changed(frozenset({TIME})))

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent | events.Paste) and not self.screen_stack:
            return  # Input that was still queued when the app closed its screens.
        if isinstance(event, events.Key | events.Paste | events.MouseDown):
            self._alerts.note_activity()
            self._pressed_at = time.monotonic()
            if self._awaits_key:
                self._redraw_in(_AFTER_A_KEY)
            is_text = isinstance(event, events.Paste) or (
                isinstance(event, events.Key) and event.is_printable
            )
            if is_text and isinstance(self.screen, Frame):
                self.screen.before_text()
        if isinstance(event, events.Key) and not event.is_forwarded and self.main.takes_commands:
            await self._run_command(event.key)
        else:
            await super().on_event(event)

    async def _run_command(self, key: str) -> None:
        """Finish a key's action before the next key is read, so that text in the same burst reaches its field.

        Textual would send the whole burst to the focused widget first, and look up the bindings afterwards.
        """
        if not await self._check_bindings(key, priority=True):
            await self._check_bindings(key)
        if self.screen_stack and isinstance(self.screen, Frame):
            await self.screen.until_ready()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "ground_stop_or_cut":
            return not getattr(self.focused, "selected_text", "")
        return True

    def action_ground_stop_or_cut(self) -> None:
        self.action_ground_stop()

    def action_ground_stop(self) -> None:
        if not self.desk.stopped:
            self.desk.attempt(self.desk.link.engage, lambda _: self._changed(frozenset({TIME})))
        elif not isinstance(self.screen, Stopped):
            self.push_screen(Stopped(self.desk))

    async def action_quit(self) -> None:
        unsent = self.desk.review.unsent(self.desk.board.tasks)
        if unsent and not self.screen.has_class("quitting"):
            cost = f"Quitting loses {count(unsent, 'comment')} that you have not sent back."
            self.push_screen(confirm(self.desk, "Quit?", cost, "Quit", self._leave).add_class("quitting"))
        elif not unsent:
            self._leave()

    def _leave(self) -> None:
        if not unfinished(self.desk.board) or self.desk.link.outage:
            self.exit()
        elif not isinstance(self.screen, Leaving):
            self.push_screen(Leaving(self.desk, lambda: self.exit(LEFT_FLYING)))

    def action_command_palette(self) -> None:
        self.push_screen(Palette(self.desk, id="--command-palette"))

    def search_themes(self) -> None:
        from textual.theme import ThemeProvider

        self.push_screen(Palette(self.desk, providers=[ThemeProvider], placeholder="Search for themes…"))

    def _theme_changed(self, theme: Theme) -> None:
        if theme.name != self._settings.theme and not self.no_color:
            self.desk.say(f'To keep this theme, write theme = "{theme.name}" in {settings_file()}')

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        return commands(self.desk, screen, self.search_themes)

    def _fatal_error(self) -> None:
        """Print the traceback without local variables, which Textual's default shows and which may hold secrets."""
        from rich.traceback import Traceback

        self.panic(Traceback(show_locals=False))
