"""Remakes screenshots/ from the running demo: `make screenshots`."""

import asyncio
import os
import re
import tempfile
from functools import partial
from pathlib import Path

from tests.support.screen import Operator
from tests.support.waiting import eventually
from tower.cli.operating.lifetime import stop_engine
from tower.cli.starting.demo import copy_demo
from tower.protocol.home import Home
from tower.ui.app import TowerApp
from tower.ui.link import Link
from tower.ui.settings import Settings

ROOT = Path(__file__).parents[1]
SIZE = (132, 38)


async def save(operator: Operator, name: str, *words: str) -> None:
    await eventually(lambda: all(word in operator.text for word in words), name, timeout=90)
    await operator.settled()
    picture = operator.app.export_screenshot(title="tower demo")
    # The picture must not fetch a font from elsewhere when it is shown.
    picture = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    # Without this, librsvg drops leading spaces.
    picture = picture.replace("<text ", '<text xml:space="preserve" ')
    (ROOT / f"screenshots/{name}.svg").write_text(picture)


async def tour(operator: Operator) -> None:
    snap = partial(save, operator)
    await operator.prompt()
    await snap("gate", "Allow once", "claim conflict")
    await operator.press("1")
    await operator.sees("Saturday was best")
    await operator.prompt()
    await operator.press("3")
    await snap("main", "● reviewer", "no route", "STUCK", "DONE", "Both halves")
    await operator.press("ctrl+x")
    await snap("ground-stop", "processes frozen", "‖ reviewer")
    await operator.press("R", "y")
    await operator.no_longer_sees("ALL STOPPED")
    await operator.pilot.resize_terminal(80, 24)
    await snap("small", "Scent field")
    await operator.pilot.resize_terminal(*SIZE)
    await operator.press("s")
    await snap("services", "preview.shop", "Pinned up")
    await operator.press("b")
    await operator.sees("DONE 3")
    await operator.press("home")
    await snap("tasks", "DONE 3", "We refund anything")


async def main() -> None:
    (ROOT / "screenshots").mkdir(exist_ok=True)
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TOWER_HOME"] = f"{scratch}/state"
        home = Home(copy_demo(Path(scratch, "demo")))
        try:
            async with TowerApp(Link(home), Settings()).run_test(size=SIZE) as pilot:
                await tour(Operator(pilot))
            Path(home.folder, "seen").unlink()  # As if no screen had shown the work.
            async with TowerApp(Link(home), Settings()).run_test(size=(80, 24)) as pilot:
                await save(
                    Operator(pilot), "morning", "While you were away", "Merged into", "Open on Sundays"
                )
        finally:
            stop_engine(home, now=True)


if __name__ == "__main__":
    asyncio.run(main())
