"""What Codex, Gemini and Copilot share when they resume: each adds to a file that has the earlier runs' records."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from tower.process.readable import IfReadable
from tower.runners.interface import Json, Plan
from tower.runners.sessions import fields
from tower.runners.sessions.journal import Journal

_RESUMED_AT = "resumed_at"
_LONGEST_HEADER = 1024 * 1024


def is_id(text: str) -> bool:
    """Whether an id that a CLI gave is safe in a path, a glob and a command line."""
    return re.fullmatch(r"\w[\w-]*", text) is not None


def fault(conversation: str, folder: Path, glob: str, id_in: Callable[[Json], str]) -> str | None:
    """Say why no file in `folder` holds the conversation. `id_in` takes the id from a file's first record."""
    files = sorted(folder.glob(glob)) if is_id(conversation) else []
    if not files:
        return f"it is missing from {folder}"
    is_sound = any(id_in(_first_record(file)) == conversation for file in files)
    return None if is_sound else f"its file {files[0]} is damaged"


def _first_record(file: Path) -> Json:
    """A sandboxed run can write here, so the file may be anything, such as a pipe."""
    with IfReadable():
        if file.is_file():
            with file.open("rb") as lines:
                return fields.parse(lines.readline(_LONGEST_HEADER)) or {}
    return {}


def begin(plan: Plan) -> str | None:
    """Return the id of the conversation that a run resumes, if any, and tell its session when it did so."""
    conversation = plan.conversation.resume if plan.conversation else None
    if conversation:
        Journal(plan.folder).add(_RESUMED_AT, repr(time.time()))
    return conversation


def resumed_at(journal: Journal) -> float | None:
    return next(map(float, journal[_RESUMED_AT]), None)


def is_before(record: Json, moment: float | None) -> bool:
    """Whether a record is an earlier run's, or the operator's in a takeover. An undated one is this run's."""
    with suppress(ValueError, OverflowError, OSError):
        return (
            moment is not None
            and datetime.fromisoformat(fields.text(record, "timestamp")).timestamp() < moment
        )
    return False


def in_own_folder(plan: Plan) -> tuple[str, ...]:
    """Return the arguments that keep a CLI from going back to the folder in which its conversation began."""
    args = (*plan.runner.args, *(plan.tuning.args or ()))
    return () if any(each.startswith(("-C", "--cd")) for each in args) else ("-C", str(plan.work_dir))
