"""Puts a transcript's entries in reading order, for the screen and for `tower logs`."""

from tower.protocol.transcript import Entry

_REACH = 40
"""How many entries a result may move up. Beyond that, its call is repeated above it."""
_CALLS_KEPT = 1000


class Thread:
    """Moves each result up to its call, and adds two kinds of entry.

    `subagent` comes before a stretch of a subagent's work, and `earlier_call` before a result that could not move.
    """

    def __init__(self) -> None:
        self.open: list[Entry] = []
        """The latest entries, from the first call that a result may yet be put under."""
        self._waiting: set[str] = set()
        self._calls: dict[str, str] = {}
        """The first line of each recent call, by its id."""
        self._last = Entry("", "")

    def add(self, entry: Entry) -> list[Entry]:
        """Add an entry, and return those whose place is now final."""
        self._waiting.discard(entry.parent)  # A subagent's result comes after its work.
        if entry.kind != "call" and entry.call in self._waiting:
            self._waiting.remove(entry.call)
            self.open.insert([each.call for each in self.open].index(entry.call) + 1, entry)
        else:
            self.open += [*self._introduction(entry), entry]
            if entry.kind == "call" and entry.call:
                self._remember(entry)
        self._last = self.open[-1]
        count = max(len(self.open) - _REACH, 0)
        while count < len(self.open) and self.open[count].call not in self._waiting:
            count += 1
        return self._take(count)

    def flush(self) -> list[Entry]:
        """Return the open entries, and make their places final."""
        return self._take(len(self.open))

    def _take(self, count: int) -> list[Entry]:
        taken, self.open = self.open[:count], self.open[count:]
        self._waiting.difference_update(each.call for each in taken)
        return taken

    def _remember(self, call: Entry) -> None:
        self._waiting.add(call.call)
        self._calls[call.call] = call.text.partition("\n")[0]
        if len(self._calls) > _CALLS_KEPT:
            del self._calls[next(iter(self._calls))]

    def _introduction(self, entry: Entry) -> list[Entry]:
        last, added = self._last, []
        if entry.parent and entry.parent != last.parent:
            started_by = "" if last.call == entry.parent else self._calls.get(entry.parent)
            title = f"subagent of {started_by}" if started_by else "subagent"
            added.append(Entry("subagent", title, parent=entry.parent))
        if entry.kind != "call" and entry.call in self._calls and entry.call not in (last.call, last.parent):
            added.append(Entry("earlier_call", self._calls[entry.call], parent=entry.parent))
        return added
