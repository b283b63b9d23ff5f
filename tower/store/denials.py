"""The count and the list of each run's denied calls."""

from dataclasses import dataclass

from tower.rules.records import Run
from tower.store.database import Database
from tower.store.table import RecordTable

MOST_LISTED = 100


@dataclass(frozen=True)
class Denials:
    id: str
    """The run's id."""
    count: int = 0
    calls: tuple[str, ...] = ()
    """The newest `MOST_LISTED`, oldest first."""


class DenialLog:
    """Kept apart from `runs`, whose rows are written far more often. A run's row here is deleted with it."""

    def __init__(self, database: Database) -> None:
        self._table = RecordTable(database, "denials", Denials)

    def of(self, run: Run) -> Denials:
        return (self._table.get(run.id) if run.denied else None) or Denials(run.id)

    def add(self, run: Run, call: str) -> None:
        """Record a call. The same transaction must then add it to the run's `denied`."""
        earlier = self.of(run)
        self._table.put(Denials(run.id, earlier.count + 1, (*earlier.calls, call)[-MOST_LISTED:]))
