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


async def test_every_tab_fits_in_80_columns(screen, tmp_path):
    async with screen(states.clustered(tmp_path), (80, 24)) as operator:
        await operator.press("d")
        await operator.sees("T Tower", "s Services  Nodes  a Audit", "p Pre-flight")


async def test_a_ground_stop_that_a_node_has_not_confirmed_does_not_say_all_stopped(screen, tmp_path):
    scene = states.ground_stop(tmp_path)
    scene.board.summary["unanswered"] = ["gone"]
    async with screen(scene, (80, 24)) as operator:
        await operator.sees("UNCONFIRMED", "no answer from gone")
        scene.board.summary["unanswered"] = []
        operator.pilot.app.desk.changed(EVERYTHING)
        await operator.sees("ALL STOPPED")


async def test_a_lost_node_hides_no_other_news(screen, tmp_path):
    scene = states.clustered(tmp_path)
    scene.board.cluster["nodes"] = [scene.board.cluster["nodes"][-1] | {"state": "lost"}]
    async with screen(scene, (80, 24)) as operator:
        await operator.sees("The node gone is lost")
        scene.board.summary["source_faults"] = ["The tracker does not answer"]
        operator.pilot.app.desk.changed(EVERYTHING)
        await operator.sees("The tracker does not answer")
