"""Which tools a caller has, and the checks that every call goes through."""

from collections.abc import Awaitable, Callable, Mapping
from time import monotonic

from tower.engine.core.context import log
from tower.engine.core.idempotency import Result
from tower.engine.core.live_runs import LiveRun
from tower.engine.engine import Engine
from tower.factory.clis import capabilities
from tower.protocol.characters import whole_characters
from tower.rules.records import Service
from tower.rules.refusal import RUN_ENDING, Refusal, listing, nearest, quoted
from tower.server import arguments
from tower.server.tools import Caller, Tools
from tower.store.opening import StoreError

Holder = LiveRun | Service
Tool = Callable[..., Awaitable[Result]]

NAMES = tuple(name for name in vars(Tools) if not name.startswith("_"))
_JUDGED = ("send", "add_task", "gate")
"""These may need a prompt of their own, so it is the gate that makes them wait their turn."""


class Toolbox:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._context = engine.context
        tools = Tools(engine)
        self._all: Mapping[str, Tool] = {name: getattr(tools, name) for name in NAMES}

    def shown_to(self, holder: Holder) -> dict[str, Tool]:
        """A tool that is left out still answers a run, with the refusal that says why it is of no use."""
        if isinstance(holder, Service):
            return {"ready": self._all["ready"]}
        agent, run = holder.agent, holder.record
        has_peers = bool(self._context.factory.routes.leaving(agent.name, run.pipeline))
        useful = {
            **dict.fromkeys(("send", "peers"), has_peers),
            **dict.fromkeys(("claim", "release"), not agent.read_only),
            **dict.fromkeys(("register", "start", "stop", "retire"), bool(agent.deploy)),
            "add_task": bool(agent.adds_tasks),
            "services": bool(agent.deploy or agent.call),
            "gate": not capabilities(run.cli).has_hooks,
            "ready": False,
        }
        return {name: tool for name, tool in self._all.items() if useful.get(name, True)}

    async def call(self, holder: Holder, name: str, given: object, operation: str | None = None) -> Result:
        tool = self._all.get(name)
        if tool is None or isinstance(holder, Service) != (name == "ready"):
            shown = self.shown_to(holder)
            code = "no_such_tool" if tool is None else "not_permitted"
            return Refusal(
                code, f"you have no tool {quoted(name)}{nearest(name, shown)}; you have: {listing(shown)}"
            )
        if arguments.are_too_many(given):
            return Refusal("bad_request", f"too many arguments for {name}")
        try:
            given = whole_characters(given)
            # The gate judges the exact text that will run, and blanks them only to show them.
            checked = arguments.check(
                tool, given if name == "gate" else self._context.secrets.blank_all(given)
            )
            if isinstance(checked, Refusal):
                return checked
            if isinstance(holder, Service):
                await self._context.released.wait()
                return await tool(self._context.store.services[holder.id], **checked)
            return await self._for_run(holder, name) or await tool(Caller(holder, operation), **checked)
        except RecursionError:
            return Refusal("bad_request", "the arguments are nested too deeply")
        except StoreError as error:
            self._context.report_trouble(str(error))
            return Refusal("failed", "Tower cannot write its store, so nothing was done; try again later")
        except Exception:
            log.exception("the tool %s failed", name)
            return Refusal("failed", "Tower failed to do this; the cause is in its log")

    async def _for_run(self, run: LiveRun, name: str) -> Refusal | None:
        if refusal := run.allowance.spend(monotonic()):
            return refusal
        self._engine.supervisor.heard(run)
        if name in ("send", "defer"):
            # What it has spent so far counts against the flight.
            await self._engine.supervisor.catch_up(run)
        await (self._context.released.wait() if name in _JUDGED else self._engine.gate.turn(run))
        return RUN_ENDING if run.is_over else None
