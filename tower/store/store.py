"""The store: every table of one factory's state."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from tower.protocol import events
from tower.rules.coordination.scent import Scent
from tower.rules.damage.ownership import OwnWork
from tower.rules.flights.itinerary import is_cut_off
from tower.rules.health.node_health import Leftover, NodeCondition, Unfitness
from tower.rules.health.pauses import RunnerPause
from tower.rules.records import (
    PENDING,
    Flight,
    FlightState,
    Itinerary,
    LabelledFile,
    Notes,
    Operation,
    RefusedFlight,
    Run,
    Service,
)
from tower.rules.steering.messages import Delivery, Message
from tower.rules.steering.parking import CANNOT_GO_ON, ParkedRun
from tower.rules.tasks.records import (
    Check,
    ImportedItem,
    MergeIntent,
    MergeQueue,
    SourcedItem,
    Task,
    TaskText,
)
from tower.rules.tasks.sources import SourceFault
from tower.store.database import Database
from tower.store.denials import DenialLog
from tower.store.logs import EventLog, FrictionLog, Spending
from tower.store.parked import ParkedTables
from tower.store.rows import Codec, to_column
from tower.store.table import RecordTable

_LIVE_STATES = (*PENDING, FlightState.DEFERRED)


class Store:
    def __init__(self, connection: sqlite3.Connection, path: str, now: Callable[[], float]) -> None:
        self._database = database = Database(connection, path)
        self.transaction = database.transaction
        self.after_commit = database.after_commit
        self.sync = database.sync
        self.close = database.close

        unended = "ended_at IS NULL"
        self.itineraries = RecordTable(
            database, "itineraries", Itinerary, live_where=unended, is_live=lambda it: it.ended_at is None
        )
        self.runs = RecordTable(
            database, "runs", Run, live_where=unended, is_live=lambda run: run.ended_at is None
        )
        self._flying = self.runs.index(lambda run: run.itinerary)
        self.flights = RecordTable(
            database,
            "flights",
            Flight,
            live_where=f"state IN {tuple(state.value for state in _LIVE_STATES)}",
            is_live=lambda flight: flight.state in _LIVE_STATES,
        )
        self._by_state = self.flights.index(lambda flight: flight.state)
        self._pending = self.flights.index(
            lambda flight: flight.itinerary if flight.state in PENDING else None
        )
        self.tasks = RecordTable(
            database, "tasks", Task, live_where=unended, is_live=lambda task: task.ended_at is None
        )
        self._tasks_by_state = self.tasks.index(lambda task: task.state)
        self.task_texts = RecordTable(database, "task_texts", TaskText)
        self.imports = RecordTable(database, "imports", ImportedItem)
        self.sourced = RecordTable(database, "sourced", SourcedItem)
        self.checks = RecordTable(database, "checks", Check)
        self.merge_queues = RecordTable.all_live(database, "merge_queues", MergeQueue)
        self.merge_intents = RecordTable.all_live(database, "merge_intents", MergeIntent)
        self.refusals = RecordTable(database, "refusals", RefusedFlight)
        self.files = RecordTable.all_live(database, "files", LabelledFile)
        self._files_by_itinerary = self.files.index(lambda file: file.itinerary)
        self.services = RecordTable.all_live(database, "services", Service)
        self.parked = ParkedTables(database)
        self.messages = RecordTable(
            database,
            "messages",
            Message,
            live_where="state != 'delivered'",
            is_live=lambda message: message.state is not Delivery.DELIVERED,
        )
        self.own_work = RecordTable(database, "own_work", OwnWork)
        self.notes = RecordTable(database, "notes", Notes)
        self.operations = RecordTable(database, "operations", Operation)
        self.events = EventLog(database, now)
        self.friction = FrictionLog(database, now)
        self.denials = DenialLog(database)
        self.spending = Spending(database)
        self._scents = Codec(Scent)

    def setting(self, name: str, default: Any = None) -> Any:
        rows = self._database.execute("SELECT value FROM settings WHERE id = ?", (name,))
        return json.loads(rows[0][0]) if rows else default

    def set(self, name: str, value: object, *, durable: bool = True) -> None:
        with self.transaction(durable=durable):
            self._database.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def runner_pauses(self) -> dict[str, RunnerPause]:
        """Format 1 kept only the time at which each pause ends."""
        stored = self.setting("paused_runners", {}).items()
        return {name: RunnerPause(**it) if isinstance(it, dict) else RunnerPause(it) for name, it in stored}

    def set_runner_pauses(self, pauses: Mapping[str, RunnerPause]) -> None:
        self.set("paused_runners", {name: asdict(pause) for name, pause in pauses.items()})

    def node_conditions(self) -> dict[str, NodeCondition]:
        return {
            name: NodeCondition(
                it["is_lost"],
                {need: Unfitness(**fault) for need, fault in it["unfit"].items()},
                tuple(Leftover(**each) for each in it["leftovers"]),
                it.get("is_forgotten", False),
            )
            for name, it in self.setting("node_conditions", {}).items()
        }

    def set_node_conditions(self, conditions: Mapping[str, NodeCondition]) -> None:
        self.set("node_conditions", {name: asdict(condition) for name, condition in conditions.items()})

    def source_faults(self) -> dict[str, SourceFault]:
        """Return, by pipeline, what went wrong when its source was last polled."""
        return {name: SourceFault(**it) for name, it in self.setting("source_faults", {}).items()}

    def set_source_faults(self, faults: Mapping[str, SourceFault]) -> None:
        self.set("source_faults", {name: asdict(fault) for name, fault in faults.items()})

    def body(self, flight: str) -> str:
        """Read a flight's body. Bodies may be megabytes each, so they are read only when needed."""
        rows = self._database.execute("SELECT body FROM bodies WHERE id = ?", (flight,))
        return str(rows[0][0]) if rows else ""

    def add_flight(self, flight: Flight, body: str) -> None:
        self.flights.put(flight)
        self._database.execute("INSERT INTO bodies VALUES (?, ?)", (flight.id, body))

    def drop_flight(self, flight: Flight, why: str) -> None:
        self.flights.put(replace(flight, state=FlightState.DROPPED))
        self.events.add(
            events.FlightDropped(flight=flight.id, itinerary=flight.itinerary, to=flight.to, why=why)
        )

    def flying(self, itinerary: str) -> list[Run]:
        """Return an itinerary's runs that have not ended."""
        return self._flying.members(itinerary)

    def pending(self, itinerary: str) -> list[Flight]:
        """Return an itinerary's flights that are waiting, parked or queued, oldest first."""
        return self._pending.members(itinerary)

    def deferred(self) -> list[Flight]:
        return self._by_state.members(FlightState.DEFERRED)

    def count_flights(self, state: FlightState) -> int:
        """Count the flights in a state that is held in memory."""
        return self._by_state.count(state)

    def count_open_tasks(self) -> dict[str, int]:
        """Count the open tasks by state. A state that has none is left out."""
        return {state.value: self._tasks_by_state.count(state) for state in self._tasks_by_state.groups()}

    def task_of(self, itinerary: str) -> Task | None:
        record = self.itineraries.get(itinerary)
        return self.tasks.get(record.task) if record and record.task else None

    def task_names(self, runs: Iterable[str]) -> list[str]:
        """Return the key, or else the id, of each task that these runs worked on."""
        sql = (
            "SELECT coalesce(key, tasks.id) FROM runs JOIN itineraries ON itineraries.id = itinerary "
            "JOIN tasks ON tasks.id = task WHERE runs.id = ?"
        )
        return sorted({name for run in runs for (name,) in self._database.execute(sql, (run,))})

    def attempts(self, run: Run) -> list[Run]:
        """Return every run of the same flight, oldest first."""
        bodies = self.flights[run.flight].bodies
        others = self.runs.select("itinerary = ? AND agent = ?", run.itinerary, run.agent)
        return [each for each in others if self.flights[each.flight].bodies == bodies]

    def cut_off_before(self, run: Run) -> list[Run]:
        """Return the earlier runs whose unfinished work this one goes on with, newest first."""
        found = []
        while (earlier := self.runs.get(self.flights[run.flight].repeats or "")) and is_cut_off(earlier):
            found.append(run := earlier)
        return found

    def stranded(self, parked: Iterable[ParkedRun]) -> list[Run]:
        """Return the parked runs that were answered, but whose next flight was refused."""
        runs = self.runs.having("id", [each.id for each in parked])
        return [run for run in runs if (run.outcome or "").startswith(CANNOT_GO_ON)]

    def sent_by(self, runs: Iterable[Run]) -> list[Flight]:
        """Return the flights that these runs sent or deferred, except dropped ones."""
        return [
            each
            for run in runs
            for each in self.flights.select("sender_run = ? AND state != 'dropped'", run.id)
        ]

    def family(self, keys: Iterable[str]) -> list[Itinerary]:
        """Return these itineraries and all that they spawned."""
        found = list(filter(None, map(self.itineraries.get, keys)))
        for itinerary in found:
            found += self.itineraries.select("parent = ?", itinerary.id)
        return list({itinerary.id: itinerary for itinerary in found}.values())

    def scents(self) -> list[Scent]:
        rows = self._database.execute(f"SELECT {self._scents.columns} FROM scents")
        return [self._scents.record(row) for row in rows]

    def change_scents(self, *, removed: Iterable[Scent], put: Iterable[Scent]) -> None:
        with self.transaction(durable=False):
            for scent in removed:
                key = [to_column(part) for part in (scent.project, scent.run, scent.kind, scent.target)]
                self._database.execute(
                    "DELETE FROM scents WHERE (project, run, kind, target) = (?, ?, ?, ?)", key
                )
            for scent in put:
                self._database.execute(
                    f"REPLACE INTO scents VALUES ({self._scents.slots})", self._scents.row(scent)
                )

    def labelled_by(self, itinerary: str) -> list[str]:
        """Return the paths of the files that carry a label from an itinerary's runs."""
        return [file.id for file in self._files_by_itinerary.members(itinerary)]

    def made_secret_by(self, itinerary: str) -> list[str]:
        """Return the paths of the files to which an itinerary's runs gave a label above public."""
        files = self._files_by_itinerary.members(itinerary)
        return [file.id for file in files if not file.taint.unmarked().is_blank]

    def prune(self, before: float, *, batch: int = 20) -> list[str] | None:
        """Delete a small batch of what ended before a time. Returns its runs' ids; `None` when none was left."""
        execute = self._database.execute
        with self.transaction(durable=False):
            # Deferred work needs the itinerary that it was deferred in. A task needs its attempts and its origin.
            old = self.itineraries.select(
                "ended_at < ? AND id NOT IN (SELECT itinerary FROM flights WHERE state = 'deferred') "
                "AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = itineraries.task) "
                "AND NOT EXISTS (SELECT 1 FROM tasks WHERE origin = itineraries.id)",
                before,
                order=f"ended_at LIMIT {batch}",
            )
            runs: list[str] = []
            for itinerary in old:
                if len(runs) >= batch * 5:
                    break
                for (run,) in execute("SELECT id FROM runs WHERE itinerary = ?", (itinerary.id,)):
                    self.runs.delete(run)
                    runs.append(run)
                for message in self.messages.select("itinerary = ?", itinerary.id):
                    self.messages.delete(message.id)
                execute("DELETE FROM flights WHERE itinerary = ?", (itinerary.id,))
                self.itineraries.delete(itinerary.id)
            refusals = self.refusals.select("ended_at < ?", before, order=f"ended_at LIMIT {batch * 5}")
            for refusal in refusals:
                self.refusals.delete(refusal.id)
            gone = len(old) + len(refusals)
            timed = [(table, "at", before) for table in ("events", "operations", "friction")]
            for table, column, limit in (*timed, ("spending", "minute", before // 60)):
                oldest = f"SELECT rowid FROM {table} WHERE {column} < ? LIMIT {batch * 20}"
                gone += len(execute(f"DELETE FROM {table} WHERE rowid IN ({oldest}) RETURNING 1", (limit,)))
        return runs if gone else None
