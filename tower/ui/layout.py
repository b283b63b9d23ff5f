"""Computes the region of each pane for a given screen size."""

from collections.abc import Callable, Sequence

from textual.geometry import Region, Size

_ROOMY = Size(100, 30)
_FRAME = Size(5, 2)
"""The space taken by a pane's border, padding and scroll bar."""
_NARROWEST_FRICTION, _FRICTION_SIDE_BY_SIDE = 34, 38
_NARROWEST_TASK_LIST, _WIDEST_TASK_LIST = 48, 80
_TALLEST_STORY, _TALLEST_BLOCKED_STORY = 16, 28


def scents_height(listed: int) -> int:
    """Return the height that the scent field wants. It grows in steps, so that panes seldom move."""
    return next((height for height in (7, 11) if listed + _FRAME.height < height), 24)


def tower(
    screen: Size, room: Region, routes_within: Callable[[Size], Size], front: str, for_scents: int
) -> dict[str, Region]:
    """Lay out the main view.

    On a small screen, routes, flights and transcript share one region, and `front` names the one shown.
    The choice depends on `screen` rather than `room`, so that a banner does not switch layouts.
    """
    if screen.width < _ROOMY.width or screen.height < _ROOMY.height:
        top, bottom = room.split_horizontal(room.height - max(min(room.height * 2 // 5, for_scents), 5))
        scents, friction = bottom.split_vertical(max(room.width - _FRICTION_SIDE_BY_SIDE, room.width // 2))
        return {front: top, "scents": scents, "friction": friction}
    widest, tallest = room.width - _NARROWEST_FRICTION, room.height * 2 // 5
    wanted = routes_within(Size(widest, tallest) - _FRAME) + _FRAME
    top, bottom = room.split_horizontal(min(max(wanted.height, room.height // 6, 8), tallest))
    edge = room.width * 58 // 100
    routes, friction = top.split_vertical(min(max(wanted.width, edge), widest))
    flights, side = bottom.split_vertical(edge)
    scents, transcript = side.split_horizontal(min(side.height * 45 // 100, for_scents))
    return {
        "routes": routes,
        "friction": friction,
        "flights": flights,
        "scents": scents,
        "transcript": transcript,
    }


def tasks(room: Region, focused: str, *, has_diff: bool, is_blocked: bool) -> dict[str, Region]:
    """Lay out the list beside the task's story and its diff. The one of those two with the focus grows."""
    width = min(max(room.width * 2 // 5, _NARROWEST_TASK_LIST), _WIDEST_TASK_LIST, room.width // 2)
    if focused == "diff":
        width = 0 if room.width < _ROOMY.width else min(width, room.width // 4)
    listing, side = room.split_vertical(width)
    least = _FRAME.height + 1
    if not has_diff:
        height = side.height - least
    elif focused == "story":
        height = side.height * 3 // 4
    elif focused == "diff":
        height = side.height // 5
    elif is_blocked:
        height = min(side.height * 3 // 4, _TALLEST_BLOCKED_STORY)
    else:
        height = min(max(side.height * 2 // 5, 9), side.height // 2, _TALLEST_STORY)
    story, diff = side.split_horizontal(max(height, least))
    return {"story": story, "diff": diff} | ({"tasks": listing} if width else {})


def pair_and_one(room: Region, names: Sequence[str], *, pair_on_top: bool) -> dict[str, Region]:
    """Lay out two panes side by side and a third above or below. `names` are in reading order."""
    top, bottom = room.split_horizontal(room.height * 2 // 5)
    if not pair_on_top:
        return dict(zip(names, (top, *bottom.split_vertical(room.width * 2 // 5)), strict=True))
    if room.width < _ROOMY.width:
        top, bottom = room.split_horizontal(room.height * 3 // 5)
        return dict(zip(names, (*top.split_horizontal(top.height // 2), bottom), strict=True))
    return dict(zip(names, (*top.split_vertical(room.width * 11 // 20), bottom), strict=True))
