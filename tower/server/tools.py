"""The agents' tools. A method's docstring is what the model reads, and its signature is the schema."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from tower import durations
from tower.engine.coordination.notes import Notebooks
from tower.engine.core.idempotency import Once, Result
from tower.engine.core.live_runs import LiveRun
from tower.engine.engine import Engine
from tower.engine.status import rows
from tower.engine.tasks.backlog.planning import Planning
from tower.factory.model import MINUTE, ScentKind
from tower.rules.calls import (
    EDIT,
    READ,
    SEND,
    SHELL,
    WEB,
    Call,
    unknown,
)
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.coordination.lifecycle import Move
from tower.rules.coordination.permits import Target
from tower.rules.flights.dispatch import runs_remaining
from tower.rules.flights.fuel import remaining_usd
from tower.rules.flights.itinerary import Outcome
from tower.rules.records import Flight, Service, ServiceState
from tower.rules.refusal import RUN_ENDING, Refusal
from tower.rules.steering.notes import LOGBOOK, LONGEST_NOTES, why_withheld
from tower.rules.tasks.importing import BacklogItem
from tower.text import one_line

Name = Annotated[str, Field(max_length=1000)]
Operation = Annotated[str, Field(max_length=200)] | None
Duration = str | float

_LONGEST_WAIT = 30 * MINUTE
_LONGEST_REPORT = 20_000
_GATE_KEYS = {READ: "path", EDIT: "path", SHELL: "command", WEB: "url"}


@dataclass(frozen=True)
class Caller:
    run: LiveRun
    operation: str | None = None
    """The id that `tower call` gives to all attempts at one request."""


class Tools:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._context = engine.context
        self._store = engine.context.store
        self._notebooks = Notebooks(engine.context)
        self._planning = Planning(engine.context, engine.transitions, engine.gate)

    async def send(self, caller: Caller, /, to: Name, body: str, operation: Operation = None) -> Result:
        """Hand work to a peer. It flies when you have ended."""
        run, dispatcher = caller.run, self._engine.dispatcher
        once = Once(self._context, run.id, operation or caller.operation, "send", to, body)
        if (earlier := once.earlier()) is not None:
            return earlier
        if isinstance(refusal := dispatcher.propose(run.record, to, body), Refusal):
            return refusal
        verdict = await self._engine.gate.judge(run, Call(SEND, {"to": to, "body": body}, destination=to))
        if not verdict.allowed:
            return Refusal("blocked", verdict.message)
        return once.do(lambda: _flight(dispatcher.send(run.record, to, body)))

    async def add_task(
        self,
        caller: Caller,
        /,
        title: Name,
        body: str,
        pipeline: Name | None = None,
        key: Name | None = None,
        after: Annotated[list[Name], Field(max_length=100)] | None = None,
        operation: Operation = None,
    ) -> Result:
        """Add a task to the backlog. Its agent is told only the title and body. `after` lists the keys or ids
        of tasks that must be done first."""
        run, item = caller.run, BacklogItem(title, body, key or None, tuple(after or ()))
        once = Once(self._context, run.id, operation or caller.operation, "add_task", pipeline, vars(item))
        if (earlier := once.earlier()) is not None:
            return earlier
        if isinstance(to := await self._planning.propose(run, item, pipeline), Refusal):
            return to
        return once.do(lambda: self._planning.add(run.record, item, to))

    async def peers(self, caller: Caller, /) -> Result:
        """Whom you may send to."""
        factory, run = self._context.factory, caller.run.record
        names = factory.routes.leaving(run.agent, run.pipeline)
        return {"peers": [{"name": name, "description": factory.agents[name].description} for name in names]}

    async def status(self, caller: Caller, /) -> Result:
        """What is left of your hops, fuel and runs, and your taint label."""
        await self._engine.supervisor.catch_up(caller.run)
        run = caller.run.record
        itinerary = self._store.itineraries[run.itinerary]
        return {
            "hops_remaining": run.hops_remaining,
            "fuel_remaining_usd": remaining_usd(itinerary),
            "runs_remaining": runs_remaining(itinerary, self._store.pending(itinerary.id)),
            "taint": run.taint.label,
            "untrusted": run.taint.untrusted,
        }

    async def report(self, caller: Caller, /, summary: str, outcome: Outcome | None = None) -> Result:
        """Tell the operator, briefly, what you did. Outcome: done if the work is complete, failed if it is
        wrong or you reject it, blocked if you lack something that you need."""
        if outcome is not None and caller.run.record.ended_at is not None:
            return RUN_ENDING
        self._engine.itineraries.report(caller.run.id, summary[:_LONGEST_REPORT], outcome)
        return {"kept": True, "cut_at": _LONGEST_REPORT} if len(summary) > _LONGEST_REPORT else {"kept": True}

    async def help(
        self, caller: Caller, /, question: Annotated[str, Field(min_length=1, max_length=_LONGEST_REPORT)]
    ) -> Result:
        """Ask the operator, and wait. The answer is null if there is none."""
        answer = await self._engine.questions.ask(caller.run, question)
        await self._context.released.wait()
        return {"answer": answer}

    async def defer(self, caller: Caller, /, after: Duration, body: str) -> Result:
        """Set work down, to come back to you after a time such as "30m"."""
        if isinstance(seconds := _seconds(after), Refusal):
            return seconds
        once = Once(self._context, caller.run.id, caller.operation, "defer", after, body)
        return once.do(lambda: _flight(self._engine.dispatcher.defer(caller.run.record, seconds, body)))

    async def memory_read(self, caller: Caller, /, shared: bool = False) -> Result:
        """Your notes from earlier runs, or with `shared`, the logbook of all agents."""
        run, agent = caller.run, caller.run.agent
        notes = self._notebooks.read(LOGBOOK if shared else agent.name)
        if self._context.factory.taint.enabled and (why := why_withheld(notes, agent)):
            return Refusal("blocked", why)
        step = f"{agent.name} read {'the logbook' if shared else 'its notes'}"
        self._engine.run_labels.rise(run, [notes.taint.then(step)])
        return {"text": notes.text}

    async def memory_write(
        self,
        caller: Caller,
        /,
        text: Annotated[str, Field(max_length=LONGEST_NOTES)],
        append: bool = False,
        shared: bool = False,
    ) -> Result:
        """Replace your notes for later runs, or `append` to them. `shared` adds an entry to the logbook of all
        agents."""
        run = caller.run.record

        def write() -> Result:
            return self._notebooks.write(run, text, append=append, shared=shared) or {"text": text}

        if not (append or shared):
            return write()
        return Once(self._context, run.id, caller.operation, "memory_write", text, shared).do(write)

    async def claim(self, caller: Caller, /, target: Name) -> Result:
        """Keep others off a path or task. An edit claims its file by itself."""
        if not one_line(target):
            return {"claimed": False, "target": ""}
        resolved = await self._engine.scents.target(caller.run, target)
        claim = RUN_ENDING if caller.run.is_over else self._engine.scents.claim(caller.run, resolved)
        return claim if isinstance(claim, Refusal) else {"claimed": True, "target": claim.target}

    async def release(self, caller: Caller, /, target: Name) -> Result:
        """Drop your claim."""
        resolved = await self._engine.scents.target(caller.run, target)
        return {"released": self._engine.scents.release(caller.run, resolved)}

    async def mark(
        self,
        caller: Caller,
        /,
        kind: Literal["done", "stuck", "avoid"],
        target: Name,
        intensity: Annotated[float, Field(gt=0)] = 1.0,
    ) -> Result:
        """Leave a fading mark on a path or task, for other agents."""
        resolved = await self._engine.scents.target(caller.run, target)
        refusal = self._engine.scents.mark(caller.run, ScentKind(kind), resolved, intensity)
        return refusal or {"marked": bool(one_line(target))}

    async def sync(self, caller: Caller, /) -> Result:
        """What others have claimed and marked."""
        text, mark = await self._engine.scents.sync(caller.run.record)
        self._engine.run_labels.rise(caller.run, [mark])
        return {"text": text}

    async def wait(self, caller: Caller, /, target: Name, timeout: Duration = "10m") -> Result:
        """Wait until a claim is free or a service is live; at most 30m."""
        run, engine = caller.run, self._engine
        if isinstance(seconds := _seconds(timeout), Refusal):
            return seconds
        resolved = await engine.scents.target(run, target)
        services = (
            []
            if engine.scents.is_taken(run, resolved)
            else engine.services.named(target, run.agent, run.record.itinerary)
        )
        if services[1:]:
            return Refusal("bad_request", "more than one service has that name; wait for its id")
        service = next(iter(services), None)
        if service is None and target.startswith("svc-"):
            return Refusal(
                "no_such_service", "you can see no such service; `services` lists those that you can"
            )
        waiting = asyncio.ensure_future(self._wait_for(run, resolved, service))
        deadline = self._context.timers.after(min(seconds, _LONGEST_WAIT), waiting.cancel)
        try:
            with engine.live_runs.waiting(run, f"waiting for {one_line(target, 120)}"):
                await asyncio.wait([waiting])
        finally:
            waiting.cancel()
            deadline.cancel()
        ready = not waiting.cancelled() and waiting.result()
        if ready and service:
            live = self._store.services[service.id]
            return await engine.services.forwarded.refusal(run.record.node, live) or {"ready": True}
        if not ready:
            self._context.friction(FrictionSignal.WAIT_TIMEOUT, run.record)
        return {"ready": ready}

    async def gate(
        self,
        caller: Caller,
        /,
        tool: Annotated[str, Field(min_length=1, max_length=200)],
        input: dict[str, Any],
    ) -> Result:
        """Ask before you act: read or edit {path}, shell {command}, web {url}, or any other tool."""
        key = _GATE_KEYS.get(tool)
        subject = input.get(key or "")
        if key is None:
            call = unknown(tool, input)
        elif not subject or not isinstance(subject, str):
            return {
                "allowed": False,
                "message": f"[blocked] The gate cannot judge `{tool}` without a `{key}`.",
            }
        else:
            pattern, cwd = (
                value if isinstance(value := input.get(name), str) else None for name in ("pattern", "cwd")
            )
            call = Call(
                tool,
                input,
                paths=(subject,) if key == "path" else (),
                pattern=pattern,
                command=subject if tool == SHELL else "",
                destination=subject if tool == WEB else None,
                cwd=cwd,
            )
        verdict = await self._engine.gate.judge(caller.run, call)
        return {"allowed": verdict.allowed, "message": verdict.message}

    async def services(self, caller: Caller, /) -> Result:
        """The templates that you may deploy, and the services that you may use."""
        run, services = caller.run, self._engine.services
        listed = []
        for service in services.visible(run.agent, run.record.itinerary):
            listed.append(row := rows.service(service))
            if await services.forwarded.refusal(run.record.node, service):
                row["address"] = None
        return {"templates": list(run.agent.deploy), "services": listed}

    async def register(
        self, caller: Caller, /, template: Name, name: Name, operation: Operation = None
    ) -> Result:
        """Make a service from a template."""
        agent = caller.run.agent
        once = Once(self._context, agent.name, operation or caller.operation, "register", template, name)
        return once.do(lambda: _service(self._engine.services.register(template, name, agent)))

    async def start(self, caller: Caller, /, id: Name, operation: Operation = None) -> Result:
        """Start a service; `wait` for its id to know that it is live."""
        return await self._move(caller, Move.START, id, operation)

    async def stop(self, caller: Caller, /, id: Name, operation: Operation = None) -> Result:
        """Stop a service."""
        return await self._move(caller, Move.STOP, id, operation)

    async def retire(self, caller: Caller, /, id: Name, operation: Operation = None) -> Result:
        """Stop a service for good."""
        return await self._move(caller, Move.RETIRE, id, operation)

    async def ready(self, service: Service, /) -> Result:
        """Say that this service is up."""
        return _service(self._engine.services.ready(service))

    async def _move(self, caller: Caller, move: Move, key: str, operation: str | None) -> Result:
        agent, services = caller.run.agent, self._engine.services
        once = Once(self._context, agent.name, operation or caller.operation, move, key)
        if (earlier := once.earlier()) is not None:
            return earlier
        result = once.do(lambda: _service(services.change(key, move, agent, caller.run.record.itinerary)))
        if move is not Move.START and not isinstance(result, Refusal) and result["running"]:
            launch = self._store.services[key].launch
            result = rows.service(await services.until(key, lambda _: not services.of_launch(launch)))
            once.amend(result)
        return result

    async def _wait_for(self, run: LiveRun, target: Target, service: Service | None) -> bool:
        if service is None:
            await self._engine.scents.wait_until_free(run, target)
            return True

        def is_settled(now: Service) -> bool:
            """A start that fails, or has failed, ends the wait at once."""
            has_exited = now.state is ServiceState.ASLEEP and now.starts > 0
            has_failed = not now.running and (has_exited or service.running or now.starts > service.starts)
            return now.state in (ServiceState.LIVE, ServiceState.RETIRED) or has_failed

        return (await self._engine.services.until(service.id, is_settled)).state is ServiceState.LIVE


def _seconds(written: Duration) -> float | Refusal:
    try:
        return durations.parse(written)
    except ValueError as error:
        return Refusal("bad_request", one_line(str(error), 300))


def _flight(flight: Flight | Refusal) -> Result:
    return flight if isinstance(flight, Refusal) else {"flight": flight.id}


def _service(service: Service | Refusal) -> Result:
    return service if isinstance(service, Refusal) else rows.service(service)
