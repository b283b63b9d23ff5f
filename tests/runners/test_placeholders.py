import sys

import pytest

from tower.runners.launch.placeholders import expand

VALUES = {"model": None, "name": "ada", "args": ("-a", "b c"), "none": (), "tricky": "{name}"}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["{python}", "{name}.py"], [sys.executable, "ada.py"]),
        (["x", "--model", "{model}", "-v"], ["x", "-v"]),
        (["x", "-c", "model={model}"], ["x"]),
        (["x", "-v", "--model={model}"], ["x", "-v"]),
        (["x", "--depth=1", "{model}"], ["x", "--depth=1"]),
        (["x", "--", "{model}"], ["x", "--"]),
        (["x", "-v", "--model", "{model}", "{model}"], ["x", "-v"]),
        (["x", "{args}", "-"], ["x", "-a", "b c", "-"]),
        (["x", "-v", "{none}"], ["x", "-v"]),
        (["x", "all: {args}"], ["x", "all: -a b c"]),
        (["x", '{"a": {other}}', "{}", ""], ["x", '{"a": {other}}', "{}", ""]),
        (["x", "{tricky}"], ["x", "{name}"]),
    ],
)
def test_placeholders_are_filled_and_unset_ones_leave_with_their_option(command, expected):
    assert expand(command, VALUES) == tuple(expected)
