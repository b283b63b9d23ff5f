from typing import get_args

import pytest
from textual.app import App
from textual.theme import BUILTIN_THEMES

from widgets.inks import paint
from widgets.tones import Tone


@pytest.mark.anyio
async def test_every_tone_can_be_painted_in_every_theme():
    line = [("x", tone) for tone in get_args(Tone)]
    async with App().run_test() as pilot:
        for theme in BUILTIN_THEMES:
            pilot.app.theme = theme
            await pilot.pause(0)
            assert paint(pilot.app.screen, line, len(line)).text == "x" * len(line)
