from typing import get_args

import pytest
from textual.app import App
from textual.color import Color
from textual.theme import BUILTIN_THEMES

from tower.ui.themes import THEMES
from widgets.inks import inks, paint
from widgets.tones import Tone


@pytest.mark.anyio
async def test_every_tone_can_be_painted_in_every_theme():
    line = [("x", tone) for tone in get_args(Tone)]
    async with App().run_test() as pilot:
        for theme in BUILTIN_THEMES:
            pilot.app.theme = theme
            await pilot.pause(0)
            assert paint(pilot.app.screen, line, len(line)).text == "x" * len(line)


def luminance(color):
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in color.normalized)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


@pytest.mark.anyio
@pytest.mark.parametrize("theme", THEMES.values(), ids=THEMES)
async def test_text_has_the_contrast_that_wcag_asks_for_in_panes_and_dialogs(theme):
    async with App().run_test() as pilot:
        pilot.app.register_theme(theme)
        pilot.app.theme = theme.name
        await pilot.pause(0)
        styles = inks(pilot.app.screen)
    for tone in ("muted", "faint", "accent", "info", "good", "warn", "bad"):
        for ground in (theme.background, theme.surface):
            darker, lighter = sorted(map(luminance, (styles[tone].color.triplet, Color.parse(ground))))
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (tone, ground)
