"""Progress on standard error: lines that stay, and on a terminal one last line that is redrawn."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from tower import text
from tower.cli import output


@contextmanager
def _unless_hung_up() -> Iterator[None]:
    """A command whose terminal has closed has yet to cancel its work, so lost progress must not end it."""
    try:
        yield
    except OSError as error:
        if error.errno != errno.EIO:
            raise


class Progress:
    def __init__(self) -> None:
        self._redraws = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._last_line = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.now("")

    @_unless_hung_up()
    def note(self, words: str, style: str | None = None) -> None:
        """A line that stays. Several lines are taken to be laid out already."""
        last_line = self._last_line
        self.now("")
        output.tell(words if "\n" in words else output.wrap(words, "", "  ", sys.stderr), style)
        self.now(last_line)

    @_unless_hung_up()
    def now(self, words: str) -> None:
        """How things stand. It replaces the last such line, and a pipe gets none of them."""
        if self._redraws and words != self._last_line:
            self._last_line = words
            line = output.fit(text.one_line(words), output.columns(sys.stderr) - 1)
            print("\r\x1b[K" + output.paint(line, "dim", sys.stderr), end="", file=sys.stderr, flush=True)
