"""The engine's handler for each request of the control socket."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack, aclosing
from functools import partial
from typing import Any

from tower.client.board import SINGLES, TABLES
from tower.engine.engine import Engine
from tower.engine.status import feed, rows
from tower.engine.status.history import BRIEFING_BYTES
from tower.engine.status.holds import holds
from tower.engine.status.journals import Journals, JournalThread
from tower.engine.status.node_rows import NO_CLUSTER
from tower.engine.status.task_history import TaskHistory
from tower.engine.tasks.backlog.adding import READING
from tower.factory.model import ScentKind
from tower.protocol import gate_events, requests, results, task_requests, task_views, views
from tower.protocol.cluster import ForgetNode, ListNodes
from tower.protocol.note_requests import ListNotes
from tower.rules.coordination.lifecycle import Move
from tower.rules.records import Service, ServiceState
from tower.rules.refusal import Refusal
from tower.server.control.note_changes import note_routes
from tower.server.control.task_changes import TaskChangeHandlers

_SETTLED: dict[Move, Callable[[Service], bool]] = {
    Move.START: lambda now: now.state is not ServiceState.ASLEEP or not now.running,
    Move.STOP: lambda now: not now.running or now.state is not ServiceState.HELD,
    Move.RETIRE: lambda now: not now.running,
}


class ControlHandlers:
    def __init__(self, engine: Engine, journals: JournalThread) -> None:
        self._engine = engine
        self._context = engine.context
        self._tasks = tasks = TaskHistory(engine.context.store, engine.context.clock.now)
        changes = TaskChangeHandlers(
            engine.context,
            engine.reloads,
            engine.transitions,
            lambda task: (engine.pull_requests.look_now if task.remote else engine.merge_queues.resume)(task),
            engine.messages,
            engine.retries,
        )
        routes = [
            requests.WatchBoard.served_by(self._watch),
            requests.StopEngine.served_by(self._stop),
            requests.EngageGroundStop.served_by(self._engage),
            requests.ConfirmGroundStop.served_by(self._confirm),
            requests.ReleaseGroundStop.served_by(self._release),
            requests.AbortRuns.served_by(self._abort),
            requests.DetachEngine.served_by(lambda _: engine.lifetime.detach()),
            requests.ReloadFactory.served_by(self._reload),
            requests.AddRoute.served_by(self._add_route),
            requests.SetReserve.served_by(self._set_reserve),
            requests.GetPreflight.served_by(self._preflight),
            requests.GetStatus.served_by(self._status),
            requests.GetRun.served_by(self._run),
            requests.ReadEvents.served_by(lambda it: journals.ask(Journals.events, it)),
            requests.GetSpend.served_by(lambda it: journals.ask(Journals.spend, it)),
            requests.ReadFriction.served_by(lambda it: journals.ask(Journals.friction, it)),
            requests.SummariseFriction.served_by(lambda it: journals.ask(Journals.friction_summary, it)),
            requests.SendFlight.served_by(self._send),
            requests.CancelWork.served_by(lambda it: engine.attempts.cancel(it.id)),
            requests.PauseWork.served_by(lambda it: engine.pauses.pause(it.id)),
            requests.ResumeWork.served_by(lambda it: engine.pauses.resume(it.id)),
            requests.TakeOver.served_by(engine.takeovers.begin),
            requests.EndTakeover.served_by(engine.takeovers.end),
            requests.RetryRun.served_by(self._retry),
            requests.ProbeRunners.served_by(self._probe),
            requests.AddFuel.served_by(lambda it: engine.fuel.refuel(it.itinerary, it.usd, it.tokens)),
            task_requests.ListTasks.served_by(tasks.listing),
            task_requests.GetTask.served_by(tasks.details),
            task_requests.GetTaskPatch.served_by(self._patch),
            task_requests.SummariseWork.served_by(
                lambda it: tasks.summary(
                    it, holds(engine, engine.live_state), engine.runner_health.standing_in
                )
            ),
            *changes.routes,
            ListNotes.served_by(lambda _: engine.history.notes()),
            ListNodes.served_by(lambda _: engine.live_state.nodes.view() or NO_CLUSTER),
            ForgetNode.served_by(lambda it: engine.node_health.forget(it.name)),
            *note_routes(engine.context),
            requests.AnswerQuestion.served_by(lambda it: engine.questions.answer(it.id, it.text)),
            requests.ListPrompts.served_by(self._list_prompts),
            requests.AnswerPrompt.served_by(self._answer_prompt),
            requests.ListGrants.served_by(self._list_grants),
            requests.RevokeGrant.served_by(self._revoke_grant),
            requests.SaveGrant.served_by(self._save_grant),
            requests.ListLabels.served_by(self._list_labels),
            requests.ClearLabels.served_by(self._clear_labels),
            requests.ListScents.served_by(self._list_scents),
            requests.MarkScent.served_by(self._mark_scent),
            requests.ClearScents.served_by(self._clear_scents),
            requests.ListServices.served_by(self._list_services),
            requests.RegisterService.served_by(self._register_service),
            requests.StartService.served_by(lambda it: self._move_service(it, Move.START)),
            requests.StopService.served_by(lambda it: self._move_service(it, Move.STOP)),
            requests.RetireService.served_by(lambda it: self._move_service(it, Move.RETIRE)),
        ]
        self.by_request = dict(routes)

    async def _watch(self, request: requests.WatchBoard) -> AsyncGenerator[dict[str, Any], None]:
        engine = self._engine
        engine.ground_stop.is_engaged()
        with ExitStack() as keeping:
            if request.screen or request.stay:
                keeping.enter_context(engine.lifetime.kept("operator" if request.screen else "command"))
            if request.backlog:
                keeping.enter_context(engine.lifetime.kept(request.backlog))
            wanted = (*SINGLES, *TABLES) if request.topics is None else request.topics
            async with aclosing(
                feed.updates(
                    self._context,
                    engine.live_state,
                    wanted,
                    engine.lifetime.over,
                    engine.ground_stop.explain_loss,
                )
            ) as updates:
                async for update in updates:
                    yield update

    def _stop(self, request: requests.StopEngine) -> None:
        if request.now:
            self._engine.lifetime.stop_now()
        else:
            self._engine.lifetime.drain()

    def _engage(self, _: requests.EngageGroundStop) -> views.GroundStopState | Refusal:
        return self._engine.ground_stop.engage() or self._ground_stop()

    def _release(self, _: requests.ReleaseGroundStop) -> views.GroundStopState:
        self._engine.ground_stop.release()
        return self._ground_stop()

    async def _confirm(self, _: requests.ConfirmGroundStop) -> views.GroundStopState | Refusal:
        return await self._engine.ground_stop.confirm() or self._ground_stop()

    async def _abort(self, _: requests.AbortRuns) -> views.GroundStopState:
        engine = self._engine
        engine.abort()
        await engine.lifetime.until_aborted()
        await engine.ground_stop.confirm()
        engine.ground_stop.reset_count()
        return self._ground_stop()

    def _ground_stop(self) -> views.GroundStopState:
        stop, engaged = self._engine.ground_stop, self._context.stopped
        return {"engaged": engaged, "frozen": stop.frozen, "engine": True, "unanswered": stop.unanswered}

    async def _reload(self, request: requests.ReloadFactory) -> results.AppliedChanges | Refusal:
        changes = await self._engine.reloads.apply(request.expected)
        return changes if isinstance(changes, Refusal) else {"changes": changes}

    async def _add_route(self, request: requests.AddRoute) -> Refusal | None:
        from tower.factory.edits import add_route

        return await self._engine.reloads.edit(partial(add_route, sender=request.sender, to=request.to))

    async def _set_reserve(self, request: requests.SetReserve) -> Refusal | None:
        from tower.factory.edits import set_reserve

        return await self._engine.reloads.edit(partial(set_reserve, usd=request.usd))

    async def _preflight(self, _: requests.GetPreflight) -> results.PreflightText:
        factory = self._context.factory

        def report() -> str:
            from tower.preflight.report import preflight
            from tower.preflight.text import render

            return "\n".join(render(preflight(factory)))

        return {"text": await asyncio.to_thread(report)}

    async def _status(self, request: requests.GetStatus) -> views.Status:
        await self._engine.reloads.check()
        return await self._engine.live_state.status(request)

    async def _run(self, request: requests.GetRun) -> views.RunDetails | Refusal:
        context, history = self._context, self._engine.history
        if isinstance(run := history.find_run(request.id), Refusal):
            return run
        stdin = await context.nodes.briefing(run.id, BRIEFING_BYTES)
        return history.run(run.id, stdin, self._engine.live_state.run, context.secrets.blank)

    async def _send(self, request: requests.SendFlight) -> results.SentFlight | Refusal:
        engine = self._engine
        await engine.reloads.check()
        if not engine.ground_stop.is_engaged() and engine.reloads.applied is None:
            return engine.reloads.broken()
        begun = engine.dispatcher.begin(
            request.target, request.message, request.flags or {}, attended=request.attended
        )
        return begun if isinstance(begun, Refusal) else {"itinerary": begun.id}

    async def _retry(self, request: requests.RetryRun) -> results.RetriedFlight | Refusal:
        await self._engine.reloads.check()
        flight = self._engine.retries.retry(request.run, fresh=request.fresh)
        return flight if isinstance(flight, Refusal) else {"itinerary": flight.itinerary, "flight": flight.id}

    async def _probe(self, request: requests.ProbeRunners) -> results.ProbedRunners | Refusal:
        await self._engine.reloads.check()
        runners = self._engine.runner_health.probe(request.runner)
        return runners if isinstance(runners, Refusal) else {"runners": runners}

    async def _patch(self, request: task_requests.GetTaskPatch) -> task_views.TaskPatch | Refusal:
        context = self._context
        read = partial(context.node.repositories.patch, limits=READING)
        return await self._tasks.patch(request, read, context.secrets.blank)

    def _list_prompts(self, _: requests.ListPrompts) -> list[views.PromptRow]:
        return [row for row in map(self._engine.live_state.prompt, self._engine.approvals.all) if row]

    async def _answer_prompt(self, request: requests.AnswerPrompt) -> Refusal | None:
        approvals = self._engine.approvals
        if request.answer == "always" and request.id in approvals.all:
            from tower.factory.edits import add_build_programs

            if not (programs := approvals.programs_to_allow(request.id)):
                return Refusal(
                    "not_permitted",
                    "`always` is for an unknown program that names no host and is no interpreter, "
                    "in a run that may build; answer `once`, `session` or `deny`",
                )
            refusal = await self._engine.reloads.edit(lambda path: add_build_programs(path, programs))
            if refusal or request.id not in approvals.all:
                return refusal
        return approvals.answer(request.id, request.answer, anywhere=request.anywhere)

    def _list_grants(self, _: requests.ListGrants) -> list[views.GrantRow]:
        return [row for row in map(self._engine.live_state.grant, self._engine.grants.all) if row]

    def _revoke_grant(self, request: requests.RevokeGrant) -> Refusal | None:
        if isinstance(grant := self._engine.grants.find(request.id), Refusal):
            return grant
        self._engine.grants.remove(request.id, gate_events.GrantRevoked)
        return None

    async def _save_grant(self, request: requests.SaveGrant) -> Refusal | None:
        from tower.factory.edits import add_allow_rule

        engine = self._engine
        if isinstance(grant := engine.grants.find(request.id), Refusal):
            return grant
        rule = grant.as_rule()
        if rule is None or self._context.secrets.blank(repr(rule)) != repr(rule):
            return Refusal(
                "not_permitted", "no rule can cover just this call, so it can only be granted for the session"
            )
        if refusal := await engine.reloads.edit(lambda path: add_allow_rule(path, rule)):
            return refusal
        # While the rule waits behind another change to the file, the grant is still needed.
        if rule in self._context.factory.taint.allow:
            engine.grants.remove(request.id, gate_events.GrantSaved)
        return None

    async def _list_labels(self, _: requests.ListLabels) -> list[views.LabelledFileRow]:
        await self._engine.file_labels.review()
        return self._engine.history.labels()

    async def _clear_labels(self, request: requests.ClearLabels) -> results.ClearedLabels:
        paths = [os.path.normpath(path) for path in request.paths if path]
        return {"cleared": await self._engine.file_labels.clear(paths)}

    def _list_scents(self, _: requests.ListScents) -> list[views.ScentRow]:
        readings = self._engine.scents.field.readings(self._context.clock.now())
        return [rows.scent(reading, self._context.store) for reading in readings]

    async def _mark_scent(self, request: requests.MarkScent) -> Refusal | None:
        return await self._engine.scents.mark_for_operator(
            ScentKind(request.kind), request.target, request.project, request.intensity
        )

    async def _clear_scents(self, request: requests.ClearScents) -> results.ClearedScents:
        return {"cleared": await self._engine.scents.clear(request.target, request.project)}

    def _list_services(self, _: requests.ListServices) -> results.ServiceList:
        services = [rows.service(each) for each in self._engine.services.visible(None)]
        return {"templates": list(self._context.factory.templates), "services": services}

    async def _register_service(self, request: requests.RegisterService) -> views.ServiceRow | Refusal:
        await self._engine.reloads.check()
        service = self._engine.services.register(request.template, request.name, None)
        return service if isinstance(service, Refusal) else rows.service(service)

    async def _move_service(self, request: requests.MoveService, move: Move) -> views.ServiceRow | Refusal:
        services = self._engine.services
        await self._engine.reloads.check()
        if isinstance(refusal := services.change(request.id, move, None), Refusal):
            return refusal
        return rows.service(await services.until(request.id, _SETTLED[move]))
