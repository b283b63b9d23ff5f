"""What the operator can ask of the engine. `gate_answer` serves the request `gate.answer`, and so on."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack, aclosing
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from tower.client.board import SINGLES, TABLES
from tower.engine.engine import Engine
from tower.engine.status import feed, rows
from tower.factory.model import ScentKind
from tower.protocol import events
from tower.protocol import views as shapes
from tower.rules.lifecycle import Move
from tower.rules.records import Service, ServiceState
from tower.rules.refusal import Refusal
from tower.store.table import RECENT

Count = Annotated[int, Field(ge=0, lt=2**62)]


class OperatorOps:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._context = engine.context
        history = engine.history
        own = {
            name.replace("_", "."): getattr(self, name)
            for name in vars(OperatorOps)
            if not name.startswith("_")
        }
        self.all: dict[str, Callable[..., Any]] = {
            **{name.replace("ground.stop", "ground_stop"): op for name, op in own.items()},
            "events": history.events,
            "spend": history.spend,
            "friction.events": history.friction_events,
            "friction.summary": history.friction_summary,
            "detach": engine.lifetime.detach,
        }

    async def watch(
        self, topics: list[str] | None = None, screen: bool = False, stay: bool = False
    ) -> AsyncGenerator[dict[str, Any], None]:
        """The engine stays for a `screen`, and fires its triggers; with `stay` it only stays."""
        engine = self._engine
        engine.ground_stop.is_engaged()
        with ExitStack() as keeping:
            if screen or stay:
                keeping.enter_context(engine.lifetime.kept("operator" if screen else "command"))
            wanted = (*SINGLES, *TABLES) if topics is None else topics
            async with aclosing(
                feed.updates(self._context, engine.live_state, wanted, engine.lifetime.over)
            ) as updates:
                async for update in updates:
                    yield update

    def status(self, recent: Count = RECENT, itineraries: list[str] | None = None) -> shapes.Status:
        self._engine.reloads.check()
        return self._engine.live_state.status(recent, itineraries)

    def run(self, id: str) -> shapes.RunDetails | Refusal:
        return self._engine.history.run(id, self._engine.live_state.run, self._context.secrets.blank)

    def send(
        self, target: str, message: str = "", flags: dict[str, bool] | None = None, attended: bool = True
    ) -> dict[str, str] | Refusal:
        engine = self._engine
        engine.reloads.check()
        if not engine.ground_stop.is_engaged() and engine.reloads.applied is None:
            return engine.reloads.broken()
        begun = engine.dispatcher.begin(target, message, flags or {}, attended=attended)
        return begun if isinstance(begun, Refusal) else {"itinerary": begun.id}

    def cancel(self, id: str) -> Refusal | None:
        return self._engine.itineraries.cancel(id)

    def retry(self, run: str) -> dict[str, str] | Refusal:
        self._engine.reloads.check()
        flight = self._engine.dispatcher.retry(run)
        return flight if isinstance(flight, Refusal) else {"itinerary": flight.itinerary, "flight": flight.id}

    def refuel(
        self, itinerary: str, usd: Annotated[float, Field(ge=0, le=1_000_000)] = 0.0, tokens: Count = 0
    ) -> Refusal | None:
        return self._engine.fuel.refuel(itinerary, usd, tokens)

    def answer(self, id: str, text: str) -> Refusal | None:
        return self._engine.questions.answer(id, text)

    def ground_stop_engage(self) -> shapes.GroundStop | Refusal:
        return self._engine.ground_stop.engage() or self._ground_stop()

    def ground_stop_release(self) -> shapes.GroundStop:
        self._engine.ground_stop.release()
        return self._ground_stop()

    async def ground_stop_abort(self) -> shapes.GroundStop:
        """Answers once the last process has gone."""
        context, news = self._context, asyncio.Event()
        self._engine.abort()
        disconnect = context.signals.changed.connect(lambda *_: news.set())
        try:
            while not context.trouble and (
                self._engine.live_runs.runs or self._engine.services.any_running()
            ):
                news.clear()
                await news.wait()
        finally:
            disconnect()
        return self._ground_stop()

    def gate_list(self) -> list[shapes.Prompt | None]:
        return [self._engine.live_state.prompt(key) for key in self._engine.approvals.all]

    def gate_answer(self, id: str, answer: shapes.Answer, anywhere: bool = False) -> Refusal | None:
        return self._engine.approvals.answer(id, answer, anywhere=anywhere)

    def grants_list(self) -> list[shapes.Grant | None]:
        return [self._engine.live_state.grant(key) for key in self._engine.grants.all]

    def grants_revoke(self, id: str) -> Refusal | None:
        if isinstance(grant := self._engine.grants.find(id), Refusal):
            return grant
        self._engine.grants.remove(id, events.GrantRevoked)
        return None

    def grants_save(self, id: str) -> Refusal | None:
        from tower.factory.edits import add_allow_rule

        engine = self._engine
        if isinstance(grant := engine.grants.find(id), Refusal):
            return grant
        rule = grant.as_rule()
        if rule is None or self._context.secrets.blank(repr(rule)) != repr(rule):
            return Refusal(
                "not_permitted", "no rule can cover just this call, so it can only be granted for the session"
            )
        if refusal := engine.reloads.edit(lambda path: add_allow_rule(path, rule)):
            return refusal
        # While the rule waits behind another change to the file, the grant is still needed.
        if rule in self._context.factory.taint.allow:
            engine.grants.remove(id, events.GrantSaved)
        return None

    def labels_list(self) -> list[shapes.LabelledFile]:
        self._engine.file_labels.review()
        return self._engine.history.labels()

    def labels_clear(self, paths: list[str]) -> dict[str, list[str]]:
        return {"cleared": self._engine.file_labels.clear([os.path.normpath(path) for path in paths if path])}

    def scents_list(self) -> list[shapes.Scent]:
        return [
            rows.scent(reading) for reading in self._engine.scents.field.readings(self._context.clock.now())
        ]

    def scents_mark(
        self,
        kind: Literal["done", "stuck", "avoid"],
        target: str,
        project: str | None = None,
        intensity: Annotated[float, Field(gt=0)] = 1.0,
    ) -> Refusal | None:
        return self._engine.scents.mark_for_operator(ScentKind(kind), target, project, intensity)

    def scents_clear(self, target: str, project: str | None = None) -> dict[str, int]:
        return {"cleared": self._engine.scents.clear(target, project)}

    def services_list(self) -> dict[str, object]:
        services = [rows.service(each) for each in self._engine.services.visible(None)]
        return {"templates": list(self._context.factory.templates), "services": services}

    def services_register(self, template: str, name: str) -> shapes.Service | Refusal:
        self._engine.reloads.check()
        service = self._engine.services.register(template, name, None)
        return service if isinstance(service, Refusal) else rows.service(service)

    async def services_start(self, id: str) -> shapes.Service | Refusal:
        return await self._move(
            id, Move.START, lambda now: now.state is not ServiceState.ASLEEP or not now.running
        )

    async def services_stop(self, id: str) -> shapes.Service | Refusal:
        return await self._move(
            id, Move.STOP, lambda now: not now.running or now.state is not ServiceState.HELD
        )

    async def services_retire(self, id: str) -> shapes.Service | Refusal:
        return await self._move(id, Move.RETIRE, lambda now: not now.running)

    def reload(self, expected: list[str] | None = None) -> dict[str, list[str]] | Refusal:
        changes = self._engine.reloads.apply(expected)
        return changes if isinstance(changes, Refusal) else {"changes": changes}

    def routes_add(self, sender: str, to: str) -> Refusal | None:
        from tower.factory.edits import add_route

        return self._engine.reloads.edit(partial(add_route, sender=sender, to=to))

    async def preflight(self) -> dict[str, str]:
        from tower.preflight.report import preflight, render

        return {"text": "\n".join(render(await asyncio.to_thread(preflight, self._context.factory)))}

    def stop(self, now: bool = False) -> None:
        self._engine.lifetime.stop_now() if now else self._engine.lifetime.drain()

    def _ground_stop(self) -> shapes.GroundStop:
        return {"engaged": self._context.stopped, "frozen": self._engine.ground_stop.frozen, "engine": True}

    async def _move(
        self, key: str, move: Move, is_settled: Callable[[Service], bool]
    ) -> shapes.Service | Refusal:
        services = self._engine.services
        self._engine.reloads.check()
        moved = services.change(key, move, None)
        return moved if isinstance(moved, Refusal) else rows.service(await services.until(key, is_settled))
