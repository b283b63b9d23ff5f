"""A shell in a tmux server of the test's own."""

import shlex
import subprocess
import sys

from tests.support.waiting import until


class Tmux:
    def __init__(self, folder, *, env, cwd, patience=30, size=(150, 45)):
        self._command = ["tmux", "-u", "-f", "/dev/null", "-S", str(folder / "tmux")]
        self._env, self._patience = {**env, "SHELL": "/bin/sh"}, patience
        self._ask("new-session", "-d", "-x", str(size[0]), "-y", str(size[1]), "-c", str(cwd), "/bin/sh")

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self.close()

    def close(self):
        """Close the terminal, as closing its window does."""
        subprocess.run([*self._command, "kill-server"], env=self._env, capture_output=True, check=False)

    @property
    def text(self):
        return self._ask("capture-pane", "-p", "-J")

    @property
    def styled_text(self):
        return self._ask("capture-pane", "-p", "-e")

    def press(self, *keys):
        self._ask("send-keys", *keys)

    def confirm(self):
        """Agree to a dialog of Tower's, which begins with the focus on its last button."""

        def look():
            return [line for line in self.styled_text.splitlines() if "Go back" in line][-1]

        self.expect("Go back")
        before = look()
        self.press("Left")
        until(lambda: look() != before, "the focus to move", self._patience)
        self.press("Enter")

    def type(self, line):
        self.press("-l", line)
        self.press("Enter")

    def tower(self, *arguments):
        self.type(shlex.join([sys.executable, "-m", "tower", *arguments]))

    def expect(self, *choices):
        """Wait until one of the texts is on the screen, and return it."""
        try:
            return until(
                lambda: next(filter(self.text.__contains__, choices), None), choices, self._patience, 0.1
            )
        except AssertionError as error:
            error.add_note(self.text)
            raise

    def _ask(self, *arguments):
        return subprocess.check_output([*self._command, *arguments], env=self._env, text=True)
