"""Progress on standard error: lines that stay, and on a terminal one last line that is redrawn."""

import os
import sys
from typing import Self

from tower import text
from tower.cli import output


class Progress:
    def __init__(self) -> None:
        self._redraws = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._last_line = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.now("")

    def note(self, words: str, style: str | None = None) -> None:
        """A line that stays. Several lines are taken to be laid out already."""
        last_line = self._last_line
        self.now("")
        output.tell(words if "\n" in words else output.wrap(words, "", "  ", sys.stderr), style)
        self.now(last_line)

    def now(self, words: str) -> None:
        """How things stand. It replaces the last such line, and a pipe gets none of them."""
        if self._redraws and words != self._last_line:
            self._last_line = words
            line = output.fit(text.one_line(words), output.columns(sys.stderr) - 1)
            print("\r\x1b[K" + output.paint(line, "dim", sys.stderr), end="", file=sys.stderr, flush=True)
