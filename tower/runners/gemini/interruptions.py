"""Restores the record of an interrupted conversation.

If Gemini CLI is ended while it waits for its model, it rewinds its record to before the prompt, and so loses the run.
"""

import os
from contextlib import suppress
from pathlib import Path

from tower.runners.sessions import fields

_OPERATORS = ".operator"
"""Marks records that the operator had last. A rewind at their end may be meant."""


def restore(chats: Path, *, for_operator: bool) -> None:
    """Take back the rewind at the end of each of a conversation's records, if a run left it there."""
    mark = chats / _OPERATORS
    if os.path.lexists(mark):
        mark.unlink()
    else:
        for file in chats.glob("session-*.jsonl"):
            with suppress(OSError):
                _drop_last_rewind(file)
    if for_operator:
        mark.touch(exist_ok=False)


def _drop_last_rewind(file: Path) -> None:
    # A sandboxed run can write here, so the file may be anything, such as a link or a pipe.
    if file.is_symlink() or not file.is_file():
        return
    with file.open("r+b") as lines:
        position, rewound_at = 0, None
        for line in lines:
            record = fields.parse(line) or {}
            if "$rewindTo" in record:
                rewound_at = position
            elif "id" in record:
                rewound_at = None
            position += len(line)
        if rewound_at is not None:
            lines.truncate(rewound_at)
