"""The Nodes view, and the banner for a cluster's faults."""

import pytest

from tests.ui import states
from tower.ui.link import EVERYTHING

pytestmark = pytest.mark.anyio


async def test_the_view_shows_each_node_with_its_runs_and_goes_with_the_cluster(screen, tmp_path):
    scene = states.clustered(tmp_path)
    async with screen(scene, (80, 24)) as operator:
        await operator.sees("! The node full is unfit. [b]Its disk is full.", "1 more", "on big")
        await operator.press("d")
        await operator.sees("● up", "2/8", "gpu, linux", "◌ silent", "1/?", "2 of 10 slots", "● reviewer")
        await operator.press("j")
        await operator.sees("State: full", "Runs: full", "✗ publisher")
        assert "reviewer" not in operator.text

        scene.board.cluster = scene.board.cluster | {"fault": "The scheduler does not answer"}
        operator.pilot.app.desk.changed(EVERYTHING)
        await operator.sees("! The scheduler does not answer")

        scene.board.cluster = None
        operator.pilot.app.desk.changed(EVERYTHING)
        await operator.sees("Flights")
        await operator.press("d")
        assert "Nodes" not in operator.text
