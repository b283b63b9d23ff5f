import time
from contextlib import asynccontextmanager

import pytest

from tests.support.screen import Operator
from tower.ui import alerts, review
from tower.ui.app import TowerApp
from tower.ui.dialogs import gate
from tower.ui.link import Link
from tower.ui.settings import Settings


@pytest.fixture(autouse=True)
def _plain_terminal(monkeypatch):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("NO_COLOR", raising=False)
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture(autouse=True)
def _short_guards(monkeypatch):
    """Shortens the typing guards. Tests of the guards set their own long delays."""
    monkeypatch.setattr(gate, "DEAF_FOR", 0.01)
    monkeypatch.setattr(review, "SEEN_AFTER", 0)
    monkeypatch.setattr(alerts, "QUIET_FOR", 0.01)


@pytest.fixture
def screen():
    """Opens the real app on a `Tower`, or on a link."""

    @asynccontextmanager
    async def open_on(source, size=(120, 40), **settings):
        link = source if isinstance(source, Link) else Link(source.home)
        app = TowerApp(link, Settings(**settings), getattr(link, "now", time.time))
        async with app.run_test(size=size, notifications=True) as pilot:
            operator = Operator(pilot)
            await operator.until(lambda: link.board.summary and "starting the engine" not in operator.text)
            yield operator

    return open_on
