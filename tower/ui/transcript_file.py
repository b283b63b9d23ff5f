"""Tails a transcript file, with a bound on the work done per read."""

import os
from typing import NamedTuple

from tower.client.thread import Thread
from tower.protocol.transcript import Entry, entries
from tower.ui.transcript_text import paragraphs
from widgets.spans import Paragraph

_AT_ONCE = 256 * 1024
_MOST_LINES = 2000


class Growth(NamedTuple):
    paragraphs: list[Paragraph]
    replacing: int
    """How many of the latest paragraphs they take the place of, since a result goes under its call."""


class TranscriptFile:
    def __init__(self, path: str, name: str) -> None:
        self._path = path
        self._skipped = Entry("note", f"Earlier lines are left out; `tower logs {name}` prints them.")
        self._offset = 0
        self._thread = Thread()
        self._last_final: Entry | None = None
        self._open_paragraphs = 0

    def read(self) -> Growth | None:
        """Return what has been added since the last call, if anything."""
        if not (added := self._new_entries()):
            return None
        final = [each for entry in added for each in self._thread.add(entry)]
        settled = list(paragraphs(final, self._last_final))
        self._last_final = final[-1] if final else self._last_final
        unsettled = list(paragraphs(self._thread.open, self._last_final))
        replacing, self._open_paragraphs = self._open_paragraphs, len(unsettled)
        return Growth(settled + unsettled, replacing)

    def _new_entries(self) -> list[Entry]:
        try:
            with open(self._path, "rb") as file:
                size = file.seek(0, os.SEEK_END)
                start = file.seek(max(self._offset if self._offset <= size else 0, size - _AT_ONCE))
                block = file.read(size - start)
        except OSError:
            return []
        *lines, unfinished = block.split(b"\n")
        if start and start != self._offset and lines[1:]:
            del lines[0]  # It may be the end of a line.
        skips = lines and (start != self._offset or len(lines) > _MOST_LINES)
        self._offset = size - len(unfinished)
        return [*([self._skipped] if skips else []), *entries(lines[-_MOST_LINES:])]
