"""Answers queries from the store, read-only, for a command that finds no engine."""

import asyncio
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tower.client import leftovers
from tower.engine.status import causes, request_rows, rows
from tower.engine.status.history import BRIEFING_BYTES, History
from tower.engine.status.journals import Journals
from tower.factory.model import HALF_LIVES
from tower.node.secrets import Secrets
from tower.process.record import Record
from tower.process.rescue import Survey
from tower.protocol import requests, results, task_requests, views
from tower.protocol.cluster import ClusterView, ListNodes
from tower.protocol.errors import BadUsage, TowerError, from_reply
from tower.protocol.home import AbortMark, Home, StopFlag
from tower.protocol.note_requests import ListNotes
from tower.rules.coordination.scent import Field
from tower.rules.flights.fuel import shortage
from tower.rules.health.pauses import news_of_runner
from tower.rules.records import Run
from tower.rules.refusal import Refusal
from tower.rules.tasks.summary import Cause
from tower.store.opening import StoreError, open_for_reading
from tower.store.store import Store

if TYPE_CHECKING:
    from tower.engine.status.task_history import TaskHistory
    from tower.factory.loader import Loaded
    from tower.node.repositories.interface import Patch


R = TypeVar("R")
_CHANGE_WAITS = "A change to the factory waits; start Tower to see it, then apply it with `tower reload`."


def answer(home: Home, request: requests.StoreQuery[R]) -> R:
    try:
        with ExitStack() as opened:
            result: R | Refusal = _OfflineReader(home, opened).by_request[type(request)](request)
    except StoreError as error:
        raise TowerError(str(error)) from None
    if isinstance(result, Refusal):
        raise from_reply(result.as_json())
    return result


async def _read_patch(repository: str, base: str, tip: str) -> "Patch":
    from tower.node.repositories.patches import read_patch  # slow to import, and seldom needed

    return read_patch(repository, base, tip, os.environ)


class _OfflineReader:
    def __init__(self, home: Home, opened: ExitStack) -> None:
        self._home = home
        self._store = Store(open_for_reading(home.store), home.store, time.time)
        opened.callback(self._store.close)
        self._history = history = History(home, self._store)

        def tasks() -> "TaskHistory":
            from tower.engine.status.task_history import TaskHistory  # `tower status` does not need it

            return TaskHistory(self._store, time.time)

        def journals() -> Journals:
            return opened.enter_context(closing(Journals(home.store, time.time)))

        routes = [
            requests.GetStatus.served_by(self._status),
            requests.GetRun.served_by(self._run_details),
            requests.ReadEvents.served_by(lambda it: journals().events(it)),
            requests.GetSpend.served_by(lambda it: journals().spend(it)),
            requests.ReadFriction.served_by(lambda it: journals().friction(it)),
            requests.SummariseFriction.served_by(lambda it: journals().friction_summary(it)),
            requests.ListLabels.served_by(lambda _: history.labels()),
            ListNotes.served_by(lambda _: history.notes()),
            ListNodes.served_by(lambda _: self._cluster()),
            requests.ListScents.served_by(lambda _: self._scents()),
            requests.ListServices.served_by(lambda _: self._services()),
            task_requests.ListTasks.served_by(lambda it: asyncio.run(tasks().listing(it))),
            task_requests.GetTask.served_by(lambda it: tasks().details(it)),
            task_requests.GetTaskPatch.served_by(
                lambda it: asyncio.run(tasks().patch(it, _read_patch, self._secrets().blank))
            ),
            task_requests.SummariseWork.served_by(lambda it: asyncio.run(tasks().summary(it, self._holds()))),
        ]
        self.by_request = dict(routes)

    def _status(self, request: requests.GetStatus) -> views.Status:
        status, flights = self._history.status(
            request,
            stopped=StopFlag(self._home).is_set(),
            itinerary=lambda record: rows.itinerary(record, self._store.made_secret_by(record.id)),
            run=self._run,
        )
        status["flights"] = [dict(self._history.flight(each)) for each in flights]
        runs = {run["id"] for run in status["runs"]}
        prompts, questions = (
            request_rows.parked_prompts(self._store),
            request_rows.parked_questions(self._store),
        )
        status["prompts"] = [dict(row) for row in prompts if not runs.isdisjoint(row["runs"])]
        status["questions"] = [dict(row) for row in questions if row["run"] in runs]
        if self._store.parked.runs.live:
            status["notices"].append("Runs are parked. Once they are answered, start Tower to continue them.")
        for runner, pause in self._store.runner_pauses().items():
            if pause.needs_operator or pause.until > time.time():
                status["notices"].append(f"{news_of_runner(runner, pause)}\n  Start Tower to try it again.")
        if problem := leftovers.describe_unrecorded(self._survey):
            status["notices"].append(f"Runs that are not listed here {problem}.")
        live = self._store.runs.live.values()
        states = {self._run(record)["state"] for record in live if record.node is None}
        if AbortMark(self._home.folder).is_set():
            status["notices"].append(
                "The work here was aborted. The next engine records that, and runs none of it."
            )
        elif "interrupted" in states:
            status["notices"].append(
                "Some runs have no process. Start Tower to record or recover them; `tower stop --now` aborts them."
            )
        if "frozen" in states:
            status["notices"].append(
                "Runs are frozen with no engine. Start Tower to resume them; `tower stop --now` ends them."
            )
        if nodes := sorted({record.node for record in live if record.node}):
            status["notices"].append(
                f"Runs on {', '.join(nodes)} were not asked, and freeze with no engine. "
                "Start Tower to resume them; `tower stop --now` ends them."
            )
        if self._change_waits():
            status["notices"].append(_CHANGE_WAITS)
        return status

    def _change_waits(self) -> bool:
        return bool(self._store.setting("exposed")) and self._load().sources != self._store.setting("sources")

    def _holds(self) -> list[Cause]:
        store = self._store
        runs = store.runs.having("id", list(store.parked.runs.live))
        dry = (store.itineraries[run.itinerary] for run in runs if store.parked.waits_for(run) == "fuel")
        return [
            *causes.of_requests(
                store, request_rows.parked_prompts(store), request_rows.parked_questions(store)
            ),
            *causes.of_fuel(store, {each.id: shortage(each) or "reserve" for each in dry}),
            *causes.of_stranded_runs(store),
            *([Cause("change", _CHANGE_WAITS, ())] if self._change_waits() else ()),
        ]

    def _run_details(self, request: requests.GetRun) -> views.RunDetails | Refusal:
        from tower.node.launches.folders import read_briefing  # slow to import, and seldom needed

        if isinstance(run := self._history.find_run(request.id), Refusal):
            return run
        stdin = read_briefing(self._home, run.id, BRIEFING_BYTES)
        if run.node:
            stdin = f"Its input is on the node {run.node}; `tower serve` lets Tower read it.".encode()
        return self._history.run(run.id, stdin, self._run)

    @cached_property
    def _survey(self) -> Survey:
        return leftovers.survey(self._home)

    def _run(self, record: Run) -> views.RunRow:
        view = rows.run(record, self._store.denials.of(record), self._store.parked.waits_for(record))
        # This machine cannot see the processes of a node.
        if record.ended_at is None and record.node is None:
            launch = Record(f"{self._home.live}/{record.id}").load()
            view["pid"] = launch.program or None
            if not (launch.shim and self._survey.is_alive(launch)):
                view["state"] = "aborted" if AbortMark(self._home.folder).is_set() else "interrupted"
        return view

    def _cluster(self) -> ClusterView | Refusal:
        """Ask the scheduler alone, so that no node takes this command for an engine."""
        from tower.engine.core.nodes import cluster_in_force
        from tower.engine.status import node_rows

        loaded, store = self._load(), self._store
        if loaded.factory is None:
            error = next(each for each in loaded.problems if each.severity == "error")
            raise BadUsage(f"the factory does not load: {error}")
        if (settings := cluster_in_force(loaded.factory, store)) is None:
            return node_rows.NO_CLUSTER
        from tower.cluster.opening import survey

        status = asyncio.run(survey(settings.address, settings.keys))
        return (
            node_rows.cluster(loaded.factory, status, store.node_conditions(), store) or node_rows.NO_CLUSTER
        )

    def _scents(self) -> list[views.ScentRow]:
        factory = self._load(self._store.setting("sources")).factory
        field = Field(factory.half_lives if factory else HALF_LIVES, self._store.scents())
        return [rows.scent(reading, self._store) for reading in field.readings(time.time())]

    def _services(self) -> results.ServiceList:
        factory = self._load().factory
        services = [rows.service(each) for each in self._store.services.live.values()]
        return {"templates": list(factory.templates) if factory else [], "services": services}

    def _secrets(self) -> Secrets:
        """The secrets that an engine would have if this command started it."""
        secrets = Secrets(os.environ)
        if factory := self._load().factory:
            secrets.learn(factory)
        return secrets

    def _load(self, sources: Mapping[str, str] | None = None) -> "Loaded":
        from tower.factory.loader import load

        return load(Path(self._home.factory), sources=sources)
