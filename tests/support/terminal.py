"""A command in a real pseudo-terminal."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import threading
from contextlib import suppress

from tests.support.waiting import until
from tower.text import plain


class Terminal:
    def __init__(self, argv, *, env, cwd, size=(120, 40)):
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        env = {name: value for name, value in env.items() if name not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen(
            argv,
            env={**env, "TERM": "xterm-256color"},
            cwd=cwd,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)
        self._written = bytearray()
        self._open = True
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        self.hang_up()

    def hang_up(self):
        """Closes the terminal under the command, as closing its window does."""
        if self._open:
            self._open = False
            self._reader.join(30)
            os.close(self._master)

    def _read(self):
        with suppress(OSError):  # Linux reports the last writer's leaving as an error.
            while self._open:
                if select.select([self._master], [], [], 0.05)[0]:
                    if not (chunk := os.read(self._master, 65536)):
                        return
                    self._written += chunk

    @property
    def raw(self):
        """All that was written since the last key, escape sequences included."""
        return bytes(self._written).decode(errors="replace")

    @property
    def text(self):
        return plain(self.raw)

    def expect(self, words, timeout=60):
        try:
            until(lambda: words in self.text, repr(words), timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}; the terminal ends with:\n{self.text[-3000:]}") from None

    def press(self, keys):
        self._written.clear()
        os.write(self._master, keys.encode())

    def finish(self):
        """The exit code, once all that the command wrote has been read."""
        code = self.process.wait(60)
        self._reader.join(30)
        return code
