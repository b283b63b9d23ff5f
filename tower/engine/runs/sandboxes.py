"""Plans each sandbox for the node, and serves the connections that come out of it."""

import asyncio
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from urllib.parse import urlsplit

from tower.engine.coordination.services import Services
from tower.engine.core.context import Context
from tower.engine.core.executions import cause_of
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.core.run_scope import scope_of
from tower.engine.gate.connections import Connection
from tower.engine.gate.gate import Gate
from tower.engine.runs.sandbox_exit import SandboxExit
from tower.factory.model import Agent, Label
from tower.node.files.interface import MountRequest
from tower.node.interface import Node
from tower.node.jobs import Limits
from tower.node.launches.interface import Prepared, SandboxSpec, SandboxTerms
from tower.node.shortage import patiently
from tower.node.workspaces.interface import WorkspaceError
from tower.protocol.loopback import is_loopback
from tower.rules.files.paths import within
from tower.rules.refusal import Refusal
from tower.rules.taint import Taint

_FIRST_PROXY_PORT = 3128


class Sandboxes:
    def __init__(self, context: Context, live_runs: LiveRuns, gate: Gate, services: Services) -> None:
        self._context = context
        self._live_runs = live_runs
        self._gate = gate
        self._services = services
        self._fitness: Refusal | bool | None = None
        self._exits: dict[str, asyncio.Task[None]] = {}
        context.signals.run_ended.connect(lambda run: self._stop_serving(run.id))

    def fitness(self) -> Refusal | bool:
        """Return False while the node is being probed. After a failure, the next flight probes again."""
        verdict = self._fitness
        if verdict is None:
            self._fitness = False
            self._context.spawn(self._probe())
        elif isinstance(verdict, Refusal):
            self._fitness = None
        return False if verdict is None else verdict

    async def confine(self, run: LiveRun, prepared: Prepared) -> None:
        """Make a prepared run start inside a sandbox."""
        context = self._context
        models = [endpoint for url in prepared.needs.models if (endpoint := _endpoint(url))]
        ports = _fixed_ports(await api_port(context, context.nodes.of(run.record)), run, models)
        mounts = await context.nodes.of(run.record).files.plan_mounts(self._mount_request(run, prepared))
        worktree = f"{context.home.worktrees}/{run.record.itinerary}"
        await hide_from_git(context, context.nodes.at(worktree), worktree, mounts.private)
        terms = SandboxTerms(models, proxy_port(ports), sorted(ports), mounts.hidden)
        self._stop_serving(run.id)
        label = run.record.taint.join(Taint(context.factory.taint.workspace))
        await context.nodes.of(run.record).launches.confine(
            run.id,
            SandboxSpec(terms, mounts.access, mounts.replaced, label, mounts.sources, links=mounts.links),
        )
        self.serve(run, terms)

    async def show_to_git(self, run: LiveRun) -> None:
        """Undo `hide_from_git` for a run that can edit private files, or git would not show or undo its edits."""
        context = self._context
        worktree = f"{context.home.worktrees}/{run.record.itinerary}"
        can_edit = not (run.agent.read_only or _hides_private_files(run.agent))
        in_worktree = within(run.record.work_dir, worktree)
        if can_edit and in_worktree and any(map(_hides_private_files, context.factory.agents.values())):
            workspaces = context.nodes.at(worktree).workspaces
            with suppress(WorkspaceError):
                await workspaces.notice_changes(worktree, Limits(context.factory.timeout))

    def serve(self, run: LiveRun, terms: SandboxTerms) -> None:
        """Serve a sandbox's connections until its run ends."""

        async def serve() -> None:
            with self._live_runs.failing(run, "serve its sandbox's connections"):
                admission = partial(Connection, self._context, self._gate, run)
                services = partial(self._services.ports, run.agent, run.record.node)
                node = self._context.nodes.of(run.record)
                await SandboxExit(self._context, node, services, run.id, terms, admission).serve()

        self._exits[run.id] = self._context.spawn(serve())

    def _mount_request(self, run: LiveRun, prepared: Prepared) -> MountRequest:
        return MountRequest(
            scope_of(self._context, run.record),
            run.record.project,
            read_only=run.agent.read_only,
            hides_private_files=run.agent.taint is not Label.PRIVATE,
            prompt_dir=str(self._context.factory.prompt_dir),
            named=prepared.named_paths,
            created=tuple(map(str, run.agent.writable)),
            writable=tuple(map(str, prepared.needs.writable)),
            settings=tuple(map(str, prepared.needs.settings)),
            log_in=tuple(map(str, prepared.needs.log_in)),
            shown=tuple(map(str, prepared.needs.shown)),
            lasting=(f"{self._context.home.conversations}/{run.record.first_run}",),
        )

    async def _probe(self) -> None:
        try:
            fault = await patiently(self._context.node.launches.probe_sandbox)
        except Exception as error:
            fault = f"the sandbox could not be tried ({cause_of(error, 'the sandbox')})"
        fix = "; or set `sandbox = false` to fly without it"
        self._fitness = Refusal("sandbox_unavailable", fault + fix) if fault else True
        self._context.signals.wake()

    def _stop_serving(self, key: str) -> None:
        if exit := self._exits.pop(key, None):
            exit.cancel()


async def api_port(context: Context, node: Node) -> int:
    return int((await node.network.api_url(context.api_url)).rpartition(":")[2])


def proxy_port(taken: Container[int]) -> int:
    return next(port for port in count(_FIRST_PROXY_PORT) if port not in taken)


async def hide_from_git(context: Context, node: Node, worktree: str, hidden: Sequence[str]) -> None:
    """Tell git not to look at hidden tracked files, on which it would fail. Only for Tower's own worktrees."""
    if paths := [path for path in hidden if within(path, worktree)]:
        with suppress(WorkspaceError):
            await node.workspaces.assume_unchanged(worktree, paths, Limits(context.factory.timeout))


def _hides_private_files(agent: Agent) -> bool:
    return agent.sandbox and agent.taint is not Label.PRIVATE


def _endpoint(url: str) -> tuple[str, int] | None:
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"https://{url}")
        if parts.hostname:
            return parts.hostname, parts.port or (80 if parts.scheme == "http" else 443)
    return None


def _fixed_ports(api: int, run: LiveRun, models: Sequence[tuple[str, int]]) -> set[int]:
    local_models = (port for host, port in models if is_loopback(host))
    return {api, *run.agent.loopback_ports, *local_models}
