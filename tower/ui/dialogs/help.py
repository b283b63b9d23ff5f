"""The help dialog and the command palette, both generated from the table of keys."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from textual.app import ComposeResult, SystemCommand
from textual.await_complete import AwaitComplete
from textual.command import CommandInput, CommandList, CommandPalette
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import LoadingIndicator

from tower.ui import words
from tower.ui.chrome import StopButton
from tower.ui.desk import Desk
from tower.ui.dialogs.base import STYLES, Choices
from tower.ui.dialogs.fields import GuardedOptionList
from tower.ui.keys import KEYS, SECTIONS
from widgets.spans import Paragraph

_EVERYWHERE = {"app", "view", "pane", "move", "dialog"}


def help_on(desk: Desk, screen: Screen[Any], title: str, about: str) -> Choices:
    """Describe the focused pane, and list every key, beginning with that pane's own."""
    live = {(each.binding.id or "").partition(".")[0] for each in screen.active_bindings.values()}
    own = live - _EVERYWHERE
    text = [Paragraph([(title, "accent-strong")]), *words.prose(about)]
    for section in sorted(SECTIONS, key=lambda section: section not in own):
        text += [Paragraph()] if SECTIONS[section] == title else words.heading(SECTIONS[section])
        for id, key in KEYS.items():
            if id.startswith(f"{section}."):
                text.append(Paragraph([(key.help, "")], [(" ".join(desk.keys(id)).ljust(12), "strong")]))
    return Choices(desk, "Help", text, classes="wide")


def commands(desk: Desk, screen: Screen[Any], choose_theme: Callable[[], None]) -> Iterator[SystemCommand]:
    """Yield a palette command for each active binding."""
    live = {each.binding.id: each for each in screen.active_bindings.values() if each.enabled}
    for id in KEYS:
        if id in live and id not in ("app.palette", "app.ground_stop_always") and not id.startswith("move."):
            node, binding = live[id][:2]
            run = partial(screen.app.run_action, binding.action, node)
            yield SystemCommand(binding.description, f"{desk.key(id)}  {KEYS[id].help}", run)
    yield SystemCommand("Theme", "Change the colours", choose_theme)


class _PaletteList(CommandList, GuardedOptionList):
    pass


class Palette(CommandPalette):
    """Textual's command palette, with the Ground Stop button and a guarded list."""

    CSS_PATH = STYLES
    DEFAULT_CSS = """
    Palette > Vertical { width: 76; max-width: 100%; margin-top: 2; }
    Palette #--input { padding: 0 1; border: round $primary; background: $surface; }
    Palette #--input.--list-visible { border-bottom: none; }
    Palette CommandInput, Palette CommandInput:focus { height: 2; padding: 0; border: none; }
    Palette CommandList { border: round $primary; border-top: none; background: $surface; scrollbar-size-vertical: 1; }
    """

    def __init__(self, desk: Desk, **options: Any) -> None:
        super().__init__(**options)
        self._desk = desk

    def compose(self) -> ComposeResult:
        yield StopButton(self._desk)
        with Vertical(id="--container"):
            with Horizontal(id="--input"):
                yield CommandInput(placeholder=self._placeholder, select_on_focus=False)
            with Vertical(id="--results"):
                yield _PaletteList()
                yield LoadingIndicator()

    def dismiss(self, result: None = None) -> AwaitComplete:
        """Close the palette if it is on top. Textual pops whichever screen is, once for each queued click or key."""
        return super().dismiss(result) if self.is_active else AwaitComplete()
