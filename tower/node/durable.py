"""Writes the records that a node must find again after a crash."""

import os
from pathlib import Path


def replace_file(file: Path, content: bytes, *, draft: Path) -> None:
    """Replace a file atomically, so that even a power cut leaves the old content or the new. Blocks."""
    with draft.open("wb") as sink:
        sink.write(content)
        sink.flush()
        os.fsync(sink.fileno())
    draft.replace(file)
