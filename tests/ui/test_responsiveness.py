"""What keeps the first frame and the keys quick. `make bench` measures both."""

import subprocess
import sys

import pytest

from tests.support import scenes

SLOW_TO_IMPORT = {
    "click",
    "markdown_it",
    "pygments",
    "textual.widgets._text_area",
    "tower.factory.model",
    "unidiff",
}


def test_the_first_frame_needs_no_slow_import():
    panes = ", ".join(f"tower.ui.panes.{name}" for name in ("flights", "scents", "transcript", "friction"))
    code = f"import sys, tower.cli.screen, tower.ui.app, {panes}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not SLOW_TO_IMPORT.intersection(imported)


@pytest.mark.anyio
@pytest.mark.parametrize("keys_go_on", [True, False])
async def test_a_crowded_screen_that_waits_for_the_next_key_still_shows_news(screen, tmp_path, keys_go_on):
    scene = scenes.busy(tmp_path)
    scene.board.summary["flying"] = 50
    async with screen(scene, (80, 24)) as operator:
        await operator.press("down")
        scene.board.runs["run-2"]["doing"] = "Something new"
        operator.app._changed(frozenset({"runs"}))

        def is_shown():
            if keys_go_on:
                operator.app.simulate_key("left")
            return "Something new" in operator.text

        await operator.until(is_shown)
