"""No size, state or key crashes the screen.

TOWER_FUZZ=50 runs longer walks, with 50 seeds each. A seed is part of its test's id.
"""

import os
from contextlib import asynccontextmanager
from functools import partial
from random import Random

import pytest
from textual import events

from tests.support.screen import Operator
from tests.ui import states
from tower.ui.app import TowerApp
from tower.ui.dialogs.base import confirm
from tower.ui.keys import KEYS
from tower.ui.link import EVERYTHING
from tower.ui.settings import Settings

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

LONG = int(os.environ.get("TOWER_FUZZ") or 0)
SEEDS = range(LONG or 1)
STEPS = 60 if LONG else 8
SIZES = [
    (1, 1),
    (2, 40),
    (120, 2),
    (7, 5),
    (20, 8),
    (40, 12),
    (80, 24),
    (99, 29),
    (100, 30),
    (110, 32),
    (300, 90),
]
BOUND = sorted({key for each in KEYS.values() for key in each.keys.split(",")})
UNBOUND = ["left", "right", "backspace", "delete", "ctrl+a", "ctrl+z", "ctrl+c", "shift+left", "[", "0", "設"]
# The keys that move and confirm are repeated, so that a walk gets into rows and through dialogs.
PRESSED = [*BOUND, *UNBOUND, *["tab", "enter", "down", "escape"] * 5]

DIALOGS = {
    "help": (states.flying, ["?"]),
    "palette": (states.flying, ["ctrl+p"]),
    "quit": (states.flying, ["q"]),
    "new flight": (states.flying, ["n"]),
    "itinerary": (states.flying, ["enter"]),
    "run": (states.flying, ["down", "enter"]),
    "refusal": (states.flying, ["down", "down", "down", "enter"]),
    "confirmation": (states.flying, ["x"]),
    "refuel": (states.flying, ["f"]),
    "mark": (states.flying, ["tab", "m"]),
    "register": (states.flying, ["s", "+"]),
    "event": (states.flying, ["e", "enter"]),
    "gate": (states.gate_prompt, []),
    "waiting": (states.question, ["g"]),
    "answer": (states.question, ["g", "enter"]),
    "change": (states.question, ["g", "end", "enter"]),
    "stopped": (states.ground_stop, ["f2"]),
    "new task": (states.tasks, ["b", "+"]),
    "edit task": (states.tasks, ["b", "E"]),
    "import": (states.tasks, ["b", "i"]),
    "comment": (states.tasks, ["b", "enter", "c"]),
    "send back": (states.tasks, ["b", "t"]),
    "summary": (states.tasks, ["b", "S"]),
    "paused queue": (states.tasks, ["g", "a"]),
}


@asynccontextmanager
async def opened(scene, random, size):
    """The app, with quitting disabled. Leaving the block raises any exception that crashed it."""
    app = TowerApp(states.responsive(scene, random), Settings(), scene.now)
    app.exit = lambda *_: None
    async with app.run_test(size=size, notifications=True) as pilot:
        yield Operator(pilot)


async def act(operator, random):
    """One random resize, click, paste or burst of keys."""
    app, roll = operator.app, random.random()
    if roll < 0.15:
        size = random.choice([*SIZES, (random.randint(1, 160), random.randint(1, 50))])
        await operator.resize(*size)
    elif roll < 0.25:
        x, y = int(random.random() * app.size.width), int(random.random() * app.size.height)
        await operator.click_at(x, y, times=random.randint(1, 2))
    elif roll < 0.28:
        app.post_message(events.Paste("[/bold] 設計\n\t1e999"))
    else:
        await operator.burst(*random.choices(PRESSED, k=random.choice([1, 1, 2, 4, 8])))


async def survives(operator, random, steps, folder=None):
    """Acts at random. With a folder, the engine's state also changes now and then."""
    for _ in range(steps):
        if folder and random.random() < 0.08:
            link, other = operator.app.desk.link, random.choice(states.STATES[1:])(folder)
            link.board, link.outage = other.board, other.outage
            operator.app._changed(EVERYTHING)
        await act(operator, random)
        if not operator.paints():
            return False
    return True


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("state", states.STATES)
async def test_random_input_in_each_state(tmp_path, state, seed):
    random = Random(f"{state.__name__} {seed}")
    async with opened(state(tmp_path), random, random.choice(SIZES)) as operator:
        assert await survives(operator, random, STEPS)
        assert await survives(operator, random, STEPS // 2, tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dialog", DIALOGS)
async def test_random_input_in_each_dialog(tmp_path, dialog, seed):
    random, (state, keys) = Random(f"{dialog} {seed}"), DIALOGS[dialog]
    async with opened(state(tmp_path), random, (80, 24)) as operator:
        await operator.sees(
            "Tasks 3" if state is states.tasks else "Fix the rounding" if keys else "Allow once"
        )
        for key in keys:
            await operator.press(key)
            await operator.settled()
        await operator.until(lambda: operator.app.screen is not operator.app.main)
        await operator.resize(*random.choice(SIZES))
        assert operator.paints()
        assert await survives(operator, random, STEPS // 4, tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("pane", range(3))
async def test_random_input_in_each_pane_of_the_tasks_view(tmp_path, pane, seed):
    random = Random(f"tasks {pane} {seed}")
    async with opened(states.tasks(tmp_path), random, random.choice(SIZES)) as operator:
        await operator.press("b", *["tab"] * pane)
        await operator.settled()
        assert await survives(operator, random, STEPS)
        assert await survives(operator, random, STEPS // 2, tmp_path)


@pytest.mark.parametrize("state", [states.flying, states.unknown_values, states.tasks])
async def test_each_view_is_painted_at_many_sizes(tmp_path, state):
    views = [key.keys for id, key in KEYS.items() if id.startswith("view.")]
    async with opened(state(tmp_path), Random(0), (80, 24)) as operator:
        for key in views:
            await operator.press(key)
            await operator.settled()
            for size in SIZES if LONG else SIZES[::4]:
                await operator.resize(*size)
                assert operator.paints()


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_input_with_a_real_engine(screen, tower, seed):
    shop = tower('[agents.spy]\nentry = true\ntaint = "private"\n')
    spy = shop.fly("spy")
    spy.call("mark", kind="stuck", target="cart.py")
    spy.later("help", question="Which one?")
    spy.until(held_for="help")
    spy.ask_gate("WebFetch", url="https://example.com")
    async with screen(shop) as operator:
        operator.app.exit = lambda *_: None
        assert await survives(operator, Random(seed), 2 * STEPS)


async def test_a_factory_without_entry_points_says_so_instead_of_opening_the_form(tmp_path):
    async with opened(states.empty(tmp_path), Random(0), (80, 24)) as operator:
        await operator.press("n")
        await operator.sees("The factory has no pipeline")


async def test_a_queued_button_press_does_not_reach_the_next_dialog(tmp_path):
    async with opened(states.empty(tmp_path), Random(0), (80, 24)) as operator:
        app, taken = operator.app, []
        first, second = (confirm(app.desk, name, "", "Yes", partial(taken.append, name)) for name in "ab")
        await app.push_screen(first)
        await app.push_screen(second)
        first.query_one("Button.harmful").press()
        await operator.until(lambda: not first.query_one("Button.harmful").message_queue_size)
        await operator.pilot.pause()
        assert (taken, app.screen) == ([], second)


async def test_the_palette_survives_paging_with_no_room_and_closing_twice(tmp_path):
    async with opened(states.empty(tmp_path), Random(0), (1, 1)) as operator:
        await operator.press("ctrl+p")
        palette = operator.app.screen
        await operator.until(lambda: palette.query_one("CommandList").option_count)
        await operator.press("down", "pageup")
        palette.dismiss()
        palette.dismiss()
        assert operator.app.screen is operator.app.main


@pytest.mark.parametrize("late", [events.Key("a", "a"), events.Key("down", None), events.Paste("a")])
async def test_input_that_arrives_after_the_screens_have_closed_is_ignored(tmp_path, late):
    async with opened(states.empty(tmp_path), Random(0), (80, 24)) as operator:
        app = operator.app
    await app.on_event(late)
    assert not late.is_forwarded
