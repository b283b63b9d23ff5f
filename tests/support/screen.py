"""Drives the screen in tests with keys and clicks, and reads what it paints."""

from rich.cells import cell_len
from textual import events
from textual.geometry import Size
from textual.keys import _character_to_key, key_to_character

from tests.support.waiting import eventually
from tower.ui.dialogs.gate import GatePrompt


class Operator:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def rows(self):
        """The painted rows of the top screen, including what is visible behind a dialog."""
        screen = self.app.screen
        update = screen._compositor.render_update(full=True, screen_stack=self.app._background_screens)
        return ["".join(strip.text for strip in line) for line in update.strips] if update else []

    @property
    def text(self):
        return "\n".join(self.rows)

    async def until(self, condition):
        try:
            return await eventually(condition)
        except AssertionError as error:
            raise AssertionError(f"{error}; the screen shows:\n{self.text}") from None

    async def sees(self, *words):
        await self.until(lambda: all(map(self.text.__contains__, words)))

    async def settled(self):
        """Waits for the panes to have fetched and laid out what they need."""
        await self.until(lambda: all(worker.node is self.app for worker in self.app.workers))
        await self.pilot.pause(0)

    async def no_longer_sees(self, words):
        await self.until(lambda: words not in self.text)

    async def press(self, *keys):
        """Presses keys in turn. `Pilot.press` waits for an idle process, which never happens with an engine in it."""
        for key in keys:
            await self.burst(key)

    async def burst(self, *keys):
        """Sends the keys all at once, as a slow connection delivers them."""
        for key in keys:
            name = _character_to_key(key) if len(key) == 1 else key
            character = key if len(key) == 1 else key_to_character(key)
            self.app.post_message(
                events.Key(name, character if character and character.isprintable() else None)
            )
        await self._drain()

    async def click_at(self, x, y, times=1):
        """Sends what a terminal sends for a click, so that the app itself finds the widget."""
        for kind in (events.MouseDown, events.MouseUp) * times:
            self.app.post_message(kind(None, x, y, 0, 0, 1, False, False, False, x, y))
        await self._drain()

    async def resize(self, width, height):
        size = self.app._driver._size = Size(width, height)
        self.app.post_message(events.Resize(size, size))
        await self.until(lambda: self.app._exception or self.app.screen.size == size)
        await self._drain()

    def paints(self):
        """Paints the whole screen, and returns whether the app is still alive."""
        return self.app._exception is None and self.rows is not None

    async def _drain(self):
        await self.pilot.pause(0)
        await self.pilot.pause(0)

    async def type(self, text):
        await self.press(*({" ": "space", "\n": "enter"}.get(character, character) for character in text))

    async def click(self, words, times=1):
        await self.settled()
        await self.sees(words)
        y, row = next((y, row) for y, row in enumerate(self.rows) if words in row)
        await self.pilot.click(offset=(cell_len(row.partition(words)[0]), y), times=times)

    async def choose(self, button):
        """Clicks a dialog's button."""

        def find():
            return next(
                (each for each in self.app.screen.query("Button") if button in each.label.plain), None
            )

        await self.until(lambda: (found := find()) is not None and found.region.area)
        await self.pilot.pause()
        await self.pilot.click(find())

    async def prompt(self):
        """Waits for the gate's prompt to take answers."""
        await self.until(
            lambda: isinstance(self.app.screen, GatePrompt) and not self.app.screen.has_class("deaf")
        )
        return self.app.screen
