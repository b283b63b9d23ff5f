"""Parked runs and their requests. All are held in memory."""

from dataclasses import replace
from typing import Literal

from tower.rules.records import Run
from tower.rules.steering.parking import ParkedRequest, ParkedRun
from tower.store.database import Database
from tower.store.table import RecordTable


class ParkedTables:
    def __init__(self, database: Database) -> None:
        self.runs = RecordTable.all_live(database, "parked_runs", ParkedRun)
        self.requests = RecordTable.all_live(database, "parked_requests", ParkedRequest)
        self._runs = self.runs.index(lambda run: run.itinerary)
        self._requests = self.requests.index(lambda request: request.itinerary)
        self._unanswered = self.requests.index(lambda it: it.request if it.answer is None else None)

    def __contains__(self, run: str) -> bool:
        return run in self.runs.live

    def runs_of(self, itinerary: str) -> list[ParkedRun]:
        return self._runs.members(itinerary)

    def requests_of(self, itinerary: str) -> list[ParkedRequest]:
        return self._requests.members(itinerary)

    def waiting_on(self, request: str) -> list[ParkedRequest]:
        """Return one record for each parked run that waits on a prompt or a question."""
        return self._unanswered.members(request)

    def unanswered(self) -> list[ParkedRequest]:
        """Return one record for each prompt or question, oldest first."""
        firsts = (self.waiting_on(request)[0] for request in self._unanswered.groups())
        return sorted(firsts, key=lambda each: each.asked_at)

    def waits_for(self, run: Run) -> Literal["gate", "help", "fuel"] | None:
        """What a run is parked for, if it still is."""
        if run.id not in self:
            return None
        if not (own := [each for each in self.requests_of(run.itinerary) if each.run == run.id]):
            return "fuel"
        return next(("gate" if each.call else "help" for each in own if each.answer is None), None)

    def answer(self, request: str, answer: str) -> list[ParkedRequest]:
        return [self.requests.put(replace(each, answer=answer)) for each in self.waiting_on(request)]

    def forget(self, run: ParkedRun) -> None:
        """Delete a parked run that nothing will continue, and its requests."""
        for each in self.requests_of(run.itinerary):
            if each.run == run.id:
                self.requests.delete(each.id)
        self.runs.delete(run.id)

    def forget_answers(self, itinerary: str) -> None:
        for each in self.requests_of(itinerary):
            self.requests.delete(each.id)
