"""The screen, as its operator opens it in the morning."""

import re
import time

from tests.support.waiting import until
from tower.amounts import dollars

MOST_KEYS = 3
"""For each thing that needs the operator, apart from the text of an answer."""
_READING = 1.5
_ROW = re.compile(r"\b([a-zA-Z])  [◆‖✗!] (\w+) +(.+)")


class Morning:
    def __init__(self, operator, terminal):
        self._operator, self._terminal = operator, terminal
        self._keys = 0

    def check_first_screen(self, *, merged, waiting, spent):
        """With no key pressed, it names each merged task, all that waits and the cost."""
        terminal = self._terminal
        terminal.expect("While you were away")
        terminal.expect(f"{dollars(spent)} spent")
        self._operator.photograph(terminal, "morning")
        text = terminal.text
        assert f"{len(merged)} merged" in text, text
        assert all(title in text for title in merged), text
        rows = _ROW.findall(text)
        assert sorted(kind for _, kind, _ in rows) == sorted(kind for kind, _ in waiting), text
        assert all(self._letter(*each) for each in waiting), text
        terminal.press("Escape")
        self._until_gone("While you were away")

    def open(self, kind, words, *, shows):
        """Open one thing that waits, from wherever the screen is."""
        terminal, self._keys = self._terminal, 0
        terminal.expect("WAITING FOR YOU")
        is_alone = " 1 WAITING FOR YOU" in terminal.text
        self.press("g")
        if not is_alone:
            terminal.expect("Waiting for you")
            self.press(until(lambda: self._letter(kind, words), f"the row of {words}"))
            self._until_gone("Waiting for you")
        terminal.expect(shows)
        self._operator.photograph(terminal, kind.lower())

    def type(self, text):
        self._terminal.press("-l", text)

    def press(self, key):
        self._keys += 1
        assert self._keys <= MOST_KEYS
        self._terminal.press(key)

    def decide(self, key):
        """Give a verdict. The screen ignores one that comes too soon for anyone to have read the question."""
        time.sleep(_READING)
        self.press(key)

    def until_waiting(self, count):
        self._terminal.expect(f" {count} WAITING FOR YOU")

    def _letter(self, kind, words):
        rows = _ROW.findall(self._terminal.text)
        return next((letter for letter, named, rest in rows if named == kind and words in rest), None)

    def _until_gone(self, text):
        until(lambda: text not in self._terminal.text, f"{text} to close")
