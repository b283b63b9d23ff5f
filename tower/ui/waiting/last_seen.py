"""Remembers when a screen last showed a factory's tasks, as the modification time of a file."""

import os
from contextlib import suppress
from pathlib import Path


class LastSeen:
    def __init__(self, state_folder: str) -> None:
        self._file = Path(state_folder, "seen")

    def read(self) -> float:
        """Return the time, or 0 if no screen has shown them."""
        try:
            return self._file.stat().st_mtime
        except OSError:
            return 0.0

    def write(self, at: float) -> None:
        # If this fails, the only harm is that a summary is shown again.
        with suppress(OSError):
            self._file.touch(0o600)
            os.utime(self._file, (at, at))
