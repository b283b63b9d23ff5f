"""The count and the list of each run's denied calls."""

import json
from dataclasses import dataclass

from tower.rules.records import Run
from tower.store.database import Database

MOST_LISTED = 100


@dataclass(frozen=True)
class Denials:
    count: int
    calls: list[str]
    """The newest `MOST_LISTED`, oldest first."""


class DenialLog:
    """Keeps a row of `settings` for each run that has denied calls, since `runs` has no column for them."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, run: Run) -> Denials:
        """A run that release 1 recorded has no row, so its distinct denials are all that is known."""
        if not run.denied:
            return Denials(0, [])
        rows = self._database.execute("SELECT value FROM settings WHERE id = ?", (_key(run.id),))
        return Denials(**json.loads(rows[0][0])) if rows else Denials(len(run.denied), list(run.denied))

    def add(self, run: Run, call: str) -> None:
        """Record a call. The same transaction must then add it to the run's `denied`."""
        earlier = self.of(run)
        value = json.dumps(vars(Denials(earlier.count + 1, [*earlier.calls, call][-MOST_LISTED:])))
        self._database.execute("REPLACE INTO settings VALUES (?, ?)", (_key(run.id), value))

    def delete(self, run: str) -> None:
        self._database.execute("DELETE FROM settings WHERE id = ?", (_key(run),))


def _key(run: str) -> str:
    return f"denials {run}"
