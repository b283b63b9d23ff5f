import pytest

from tests.support.waiting import eventually
from widgets.timely_app import TimelyApp


@pytest.mark.anyio
async def test_a_timer_that_is_late_as_it_starts_still_fires():
    fired = []
    async with TimelyApp().run_test() as pilot:
        pilot.app.set_timer(1e-9, lambda: fired.append(True))
        await eventually(lambda: fired)
    assert fired == [True]
