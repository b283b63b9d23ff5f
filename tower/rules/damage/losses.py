"""What a command would destroy, and the uses or the refusal that follow."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from tower.rules.calls import DESTROY
from tower.rules.gate import Use
from tower.text import one_line

MOST_LISTED = 10
MOST_COUNTED = 1000
"""The node stops looking once it has found this many losses in one step of a command."""


@dataclass(frozen=True)
class Loss:
    program: str
    what: str
    why: str
    version: str = ""
    """It differs once the thing has changed."""
    holder: str | None = None
    """The other run that has claimed it."""


def refusal(losses: Sequence[Loss]) -> str | None:
    """Why no answer can let the command run."""
    claimed = [loss for loss in losses if loss.holder]
    if not claimed:
        return None
    files = "; ".join(_bounded([f"{loss.what}, claimed by {loss.holder}" for loss in claimed]))
    return (
        f"{claimed[0].program} would destroy another run's uncommitted work: {files}. "
        "Name only your own files, or `wait` for these"
    )


def uses(command: str, losses: Sequence[Loss]) -> tuple[Use, ...]:
    """One use for each program that would destroy something."""
    found = []
    for program in dict.fromkeys(loss.program for loss in losses):
        own = [loss for loss in losses if loss.program == program]
        stake = hashlib.sha256(ascii((command, own)).encode()).hexdigest()
        lines = _bounded([f"{loss.what} ({loss.why})" for loss in own])
        found.append(Use(DESTROY, program=program, text=command, losses=lines, stake=stake))
    return tuple(found)


def _bounded(lines: Sequence[str]) -> tuple[str, ...]:
    shown = tuple(one_line(line, 300) for line in lines[:MOST_LISTED])
    if more := len(lines) - len(shown):
        return (*shown, f"and {'at least ' * (len(lines) >= MOST_COUNTED)}{more:,} more")
    return shown
