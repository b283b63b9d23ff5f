"""Answers for a command that finds no engine. The store is only read."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tower.engine.status import rows
from tower.engine.status.history import History
from tower.factory.model import HALF_LIVES
from tower.process.record import Record
from tower.protocol import views as shapes
from tower.protocol.errors import TowerError, from_reply
from tower.protocol.home import Home, StopFlag
from tower.rules.records import Itinerary, Run
from tower.rules.refusal import Refusal
from tower.rules.scent import Field
from tower.store.opening import StoreError, open_for_reading
from tower.store.store import Store
from tower.store.table import RECENT

if TYPE_CHECKING:
    from tower.factory.loader import Loaded


def answer(home: Home, op: str, arguments: Mapping[str, Any]) -> Any:
    try:
        with closing(Store(open_for_reading(home.store), home.store, time.time)) as store:
            result = _OfflineReader(home, store).operations[op](**arguments)
    except StoreError as error:
        raise TowerError(str(error)) from None
    if isinstance(result, Refusal):
        raise from_reply(result.as_json())
    return result


class _OfflineReader:
    def __init__(self, home: Home, store: Store) -> None:
        self._home = home
        self._store = store
        self._history = history = History(home, store, time.time)
        self.operations: dict[str, Callable[..., Any]] = {
            "status": self._status,
            "run": lambda id: history.run(id, self._run),
            "events": history.events,
            "spend": history.spend,
            "friction.events": history.friction_events,
            "friction.summary": history.friction_summary,
            "labels.list": history.labels,
            "scents.list": self._scents,
            "services.list": self._services,
        }

    def _status(self, recent: int = RECENT, itineraries: list[str] | None = None) -> shapes.Status:
        stopped = StopFlag(self._home).is_set()
        status = self._history.status(
            stopped=stopped, itinerary=self._itinerary, run=self._run, recent=recent, of=itineraries
        )
        if self._store.runs.live:
            status["notices"].append(
                "Runs are frozen with no engine. Start Tower to resume them; `tower stop --now` ends them."
            )
        if self._store.setting("exposed") and self._load().sources != self._store.setting("sources"):
            status["notices"].append(
                "A change to the factory waits; start Tower to see it, then apply it with `tower reload`."
            )
        return status

    def _itinerary(self, record: Itinerary) -> shapes.Itinerary:
        return rows.itinerary(
            record, [file.id for file in self._store.files.live.values() if file.itinerary == record.id]
        )

    def _run(self, record: Run) -> shapes.Run:
        view = rows.run(record)
        if record.ended_at is None:
            view["pid"] = Record(f"{self._home.live}/{record.id}").load().program or None
        return view

    def _scents(self) -> list[shapes.Scent]:
        factory = self._load(self._store.setting("sources")).factory
        field = Field(factory.half_lives if factory else HALF_LIVES, self._store.scents())
        return [rows.scent(reading) for reading in field.readings(time.time())]

    def _services(self) -> dict[str, Any]:
        factory = self._load().factory
        services = [rows.service(each) for each in self._store.services.live.values()]
        return {"templates": list(factory.templates) if factory else [], "services": services}

    def _load(self, sources: Mapping[str, str] | None = None) -> "Loaded":
        from tower.factory.loader import load

        return load(Path(self._home.factory), sources=sources)
