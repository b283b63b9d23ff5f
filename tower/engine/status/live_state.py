"""The engine's live state, as the rows that clients are shown."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from tower.amounts import count
from tower.durations import brief
from tower.engine.coordination.questions import Questions
from tower.engine.coordination.scents import Scents
from tower.engine.core.context import Context
from tower.engine.core.ground_stop import GroundStop
from tower.engine.core.live_runs import LiveRuns
from tower.engine.flights.fuel import Fuel
from tower.engine.flights.schedules import Schedules
from tower.engine.gate.approvals import Approvals
from tower.engine.gate.grants import Grants
from tower.engine.health.node_health import NodeHealth
from tower.engine.lifetime import Lifetime
from tower.engine.reloads import Reloads
from tower.engine.runs.headroom import Headroom
from tower.engine.runs.runner_health import RunnerHealth
from tower.engine.status import causes, request_rows, rows, task_rows
from tower.engine.status.history import History
from tower.engine.status.live_nodes import LiveNodes
from tower.engine.status.pacing import Pacer
from tower.engine.tasks.merging.queues import MergeQueues
from tower.engine.tasks.scheduling.node_waits import NodeWaits
from tower.engine.tasks.scheduling.scheduler import Scheduler
from tower.factory.clis import capabilities
from tower.factory.model import Agent, Flag, Pipeline, ScentKind
from tower.factory.problems import Problem
from tower.protocol import requests, task_views, unreached, views
from tower.protocol.cluster import news
from tower.rules.health.pauses import notice_of_runner
from tower.rules.records import FlightState, Itinerary, Run
from tower.rules.tasks.summary import Cause
from tower.store.table import RecordTable


class EngineParts(Protocol):
    """The parts of the engine that hold state which clients are shown."""

    context: Context
    history: History
    live_runs: LiveRuns
    ground_stop: GroundStop
    lifetime: Lifetime
    reloads: Reloads
    scents: Scents
    questions: Questions
    fuel: Fuel
    schedules: Schedules
    approvals: Approvals
    grants: Grants
    runner_health: RunnerHealth
    node_health: NodeHealth
    headroom: Headroom
    merge_queues: MergeQueues
    scheduler: Scheduler
    node_waits: NodeWaits


@dataclass(frozen=True)
class Topic:
    keys: Callable[[], Iterable[str]]
    row: Callable[[str], object]
    """`None` for a row that has gone."""


class LiveState:
    def __init__(self, engine: EngineParts) -> None:
        self._engine = engine
        self._context = context = engine.context
        store = context.store
        self.nodes = LiveNodes(context, engine.node_health)
        self.singles: Mapping[str, Callable[[], object]] = {
            "summary": self.summary,
            "factory": self.factory,
            "cluster": self.nodes.view,
        }
        self.tables = {
            "itineraries": _ended_and_live(store.itineraries, self.itinerary),
            "runs": _ended_and_live(store.runs, self.run, also=store.parked.runs.live),
            "refusals": _ended_and_live(store.refusals, rows.refusal),
            "tasks": _ended_and_live(store.tasks, partial(task_rows.task, store=store), order="added_at"),
            "merge_queues": Topic(
                lambda: list(self._merge_queues()), lambda key: self._merge_queues().get(key)
            ),
            "flights": _of(store.flights.live, engine.history.flight),
            "services": _of(store.services.live, rows.service),
            "prompts": Topic(engine.approvals.all.keys, self.prompt),
            "questions": Topic(engine.questions.all.keys, self.question),
            "grants": Topic(engine.grants.all.keys, self.grant),
            "scents": Topic(
                lambda: dict.fromkeys(rows.scent_id(each.place) for each in engine.scents.field), self._scent
            ),
        }
        for table in (
            store.itineraries,
            store.runs,
            store.refusals,
            store.flights,
            store.services,
            store.tasks,
        ):
            table.listeners.append(partial(context.signals.changed, table.name))
        for journal in (store.events, store.friction):
            journal.listeners.append(lambda: context.signals.changed("summary", ""))
        for needed in (context.signals.operator_needed, context.signals.operator_needed_for):
            needed.connect(lambda *_: context.signals.changed("summary", ""))
        engine.merge_queues.changed.connect(partial(context.signals.changed, "merge_queues"))
        engine.scents.changed.connect(lambda place: context.signals.changed("scents", rows.scent_id(place)))

    async def status(self, request: requests.GetStatus) -> views.Status:
        engine, pacer = self._engine, Pacer()
        store = self._context.store
        for table in (store.itineraries, store.runs, store.refusals):
            table.recent(request.recent if request.itineraries is None else 0)  # Slow the first time.
            await pacer.pause_if_due()
        stopped = engine.ground_stop.is_engaged()
        status, flights = engine.history.status(
            request, stopped=stopped, itinerary=self.itinerary, run=self.run
        )
        runs = {run["id"] for run in status["runs"]}
        status["pid"], status["claims_rejected"] = os.getpid(), engine.scents.rejected
        status["notices"] += self._notices()
        status["prompts"] = [
            dict(row)
            for row in map(self.prompt, engine.approvals.all)
            if row and not runs.isdisjoint(row["runs"])
        ]
        status["questions"] = [
            dict(row) for row in map(self.question, engine.questions.all) if row and row["run"] in runs
        ]
        for flight in flights:
            await pacer.pause_if_due()
            status["flights"].append(dict(engine.history.flight(flight)))
        return status

    def summary(self) -> views.Summary:
        engine, context, store = self._engine, self._context, self._context.store
        since = context.clock.now() - context.factory.reserve.window
        return {
            "pid": os.getpid(),
            "ground_stop": context.stopped,
            "frozen": engine.ground_stop.frozen,
            "unanswered": engine.ground_stop.unanswered,
            "draining": context.draining,
            "detached": engine.lifetime.detached,
            "at_rest": engine.lifetime.is_at_rest,
            "flying": len(engine.live_runs.runs),
            "queued": store.count_flights(FlightState.QUEUED),
            "spent_usd": round(engine.fuel.window_spent(), 9),
            "unmetered": sum(run.cost_usd is None and run.started_at >= since for run in store.runs.recent()),
            "reserve_usd": context.factory.reserve.fuel_usd,
            "window": context.factory.reserve.window,
            "claims_rejected": engine.scents.rejected,
            "paused_runners": {
                runner: {
                    "until": pause.until,
                    "why": pause.why,
                    "needs_operator": pause.needs_operator,
                    "fallback": engine.runner_health.standing_in(runner),
                }
                for runner, pause in engine.runner_health.in_force().items()
            },
            "next_firings": engine.schedules.next_firings(),
            "deferred": store.count_flights(FlightState.DEFERRED),
            "trouble": context.trouble,
            "shortage": engine.headroom.shortage or engine.node_waits.shortage,
            "source_faults": causes.news_of_sources(store),
            "stuck": [cause.text for cause in self.stuck()],
            "last_event": store.events.last,
            "last_friction": store.friction.last,
        }

    def factory(self) -> views.FactoryView:
        factory, reloads = self._context.factory, self._engine.reloads
        return {
            "name": factory.name,
            "path": str(factory.path),
            "loaded": reloads.applied is not None,
            "problems": [self._problem(problem) for problem in reloads.on_disk.problems],
            "waiting_change": reloads.waiting,
            "parks": factory.parks,
            "agents": [self._agent(agent) for agent in factory.agents.values()],
            "pipelines": [
                {
                    "name": each.name,
                    "entry": each.entry,
                    "description": each.description,
                    "has_message": bool(each.message),
                    "merges": each.merge != "none",
                    "trigger": _trigger(each),
                    "flags": _flags(each.flags),
                }
                for each in factory.pipelines.values()
            ],
            "routes": [
                {
                    "senders": list(each.senders),
                    "to": list(each.to),
                    "spawn": each.spawn,
                    "pipelines": None if each.pipelines is None else sorted(each.pipelines),
                }
                for each in factory.routes.bundles
            ],
            "flags": _flags(factory.flags),
            "templates": list(factory.templates),
        }

    def itinerary(self, record: Itinerary) -> views.ItineraryRow:
        return rows.itinerary(
            record, self._context.store.made_secret_by(record.id), self._engine.fuel.needs(record.id)
        )

    def run(self, record: Run) -> views.RunRow:
        store = self._context.store
        view = rows.run(record, store.denials.of(record), store.parked.waits_for(record))
        if (live := self._engine.live_runs.runs.get(record.id)) and record.ended_at is None:
            is_frozen = self._context.stopped or live.is_paused
            view["state"] = "frozen" if is_frozen else "held" if live.held_for else "running"
            view["held_for"], view["doing"], view["silent"] = live.held_for, live.doing, live.silent
            view["pid"] = live.execution.pid
            if record.node in self.nodes.silent:
                view["doing"], view["silent"] = "its node does not answer", True
        return view

    def prompt(self, key: str) -> views.PromptRow | None:
        context, approvals = self._context, self._engine.approvals
        if (prompt := approvals.all.get(key)) is None or not (runs := approvals.runs(prompt)):
            return None
        row = request_rows.prompt(
            context.store, key, runs, prompt.asked, prompt.asked_at, context.secrets.blank
        )
        row["always"], row["parks"] = list(approvals.programs_to_allow(key)), context.factory.parks
        if prompt.deadline is not None and not context.stopped:
            row["expires_at"] = context.clock.now() + prompt.deadline.left
        return row

    def question(self, key: str) -> views.QuestionRow | None:
        if (asked := self._engine.questions.all.get(key)) is None:
            return None
        return request_rows.question(self._context.store, key, asked.run, asked.question, asked.asked_at)

    def grant(self, key: str) -> views.GrantRow | None:
        grant, blank = self._engine.grants.all.get(key), self._context.secrets.blank
        if grant is None:
            return None
        return {
            "id": key,
            "agent": grant.agent,
            "tool": grant.tool,
            "program": grant.program and blank(grant.program),
            "destination": "*" if grant.anywhere else grant.destination and blank(grant.destination),
            "up_to": grant.up_to.value,
            "trusted_only": grant.trusted_only,
            "covers": blank(grant.describe()),
        }

    def _merge_queues(self) -> dict[str, task_views.MergeQueueRow]:
        return {row["id"]: row for row in self._engine.merge_queues.rows()}

    def _scent(self, key: str) -> views.FadingScentRow | None:
        field, now = self._engine.scents.field, self._context.clock.now()
        project, kind, target = key.split("\0")
        reading = field.read((project, ScentKind(kind), target), now)
        return rows.fading_scent(field, reading, self._context.store, now) if reading else None

    def stuck(self) -> list[Cause]:
        """Leave out causes that have a row of their own: the cluster's, and a reserve that holds a run."""
        held = self._engine.scheduler.held(besides=["no_node"])
        if held and "reserve" in map(self._engine.fuel.needs, self._context.store.itineraries.live):
            held = self._engine.scheduler.held(besides=["no_node", "reserve_exhausted"])
        return [*causes.of_pipelines(held), *causes.of_stranded_runs(self._context.store)]

    def _notices(self) -> list[str]:
        engine, context = self._engine, self._context
        notices = [each for each in (context.trouble, engine.headroom.shortage) if each]
        notices += (*engine.node_waits.notices, *(cause.text for cause in self.stuck()))
        if engine.reloads.on_disk.factory is None:
            notices.append(engine.reloads.broken().message.replace("the factory", "The factory", 1))
        if engine.reloads.waiting is not None:
            notices.append(causes.of_change(engine.reloads.waiting).text)
        for runner, pause in engine.runner_health.in_force().items():
            fallback = engine.runner_health.standing_in(runner)
            notices.append(notice_of_runner(runner, pause, context.clock.now(), fallback))
        if unanswered := engine.ground_stop.unanswered:
            notices.append(unreached.not_frozen(unanswered))
        if cluster := self.nodes.view():
            notices += news(cluster)
        if context.background_failures:
            notices.append(
                f"The engine has had {count(context.background_failures, 'internal error')}; see {context.home.log}. "
                "If work is stuck, `tower cancel` it."
            )
        if context.draining:
            notices.append(
                "The engine is draining: it takes no new work, and ends when what flies has ended."
            )
        return notices

    def _agent(self, agent: Agent) -> views.AgentRow:
        factory = self._context.factory
        runner = factory.runners.get(agent.runner or "")
        return {
            "name": agent.name,
            "description": agent.description,
            "entry": agent.entry,
            "runner": agent.runner,
            "gate": capabilities(runner.cli).gate if runner and factory.taint.enabled else "off",
            "sandbox": agent.sandbox,
            "proxied": list(agent.mcp),
        }

    def _problem(self, problem: Problem) -> views.ProblemRow:
        blank, path = self._context.secrets.blank, os.path.join(self._context.factory.folder, problem.file)
        lines = self._engine.reloads.on_disk.sources.get(path, "").split("\n")
        # The line of a credential that was written out is the credential.
        is_shown = 0 < problem.line <= len(lines) and "credential" not in problem.message
        return {
            "severity": problem.severity,
            "text": blank(str(problem)),
            "line": problem.line or None,
            "source": blank(lines[problem.line - 1])[:500] if is_shown else None,
        }


def _of(records: Mapping[str, Any], view: Callable[[Any], object]) -> Topic:
    return Topic(records.keys, lambda key: view(records[key]) if key in records else None)


def _ended_and_live(
    table: RecordTable[Any],
    view: Callable[[Any], object],
    order: str = "started_at",
    also: Collection[str] = (),
) -> Topic:
    """`also` names ended records that are shown however old they are."""

    def keys() -> list[str]:
        records = (
            *table.recent(),
            *table.live.values(),
            *(table[key] for key in also if not table.in_view(key)),
        )
        return [each.id for each in sorted(records, key=lambda each: getattr(each, order, 0))]

    def row(key: str) -> object:
        record = table.in_view(key) or (table.get(key) if key in also else None)
        return view(record) if record else None

    return Topic(keys, row)


def _flags(flags: Mapping[str, Flag]) -> dict[str, views.FlagRow]:
    return {name: {"default": flag.default, "description": flag.description} for name, flag in flags.items()}


def _trigger(pipeline: Pipeline) -> str:
    trigger = pipeline.trigger
    timed = {"every": f"every {brief(trigger.every)}", "cron": f"cron {trigger.cron}"}.get(trigger.kind)
    polled = f"source every {brief(pipeline.source.every)}" if pipeline.source else None
    return ", ".join(filter(None, (timed, polled))) or trigger.kind
