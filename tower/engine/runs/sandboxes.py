"""Putting a run in a sandbox, and the one socket through which it reaches anything else."""

import asyncio
import json
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from urllib.parse import urlsplit

from tower.engine.coordination.services import Services
from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.engine.core.run_scope import scope_of
from tower.engine.gate import net_proxy
from tower.engine.gate.connections import Connection, Stream, is_loopback, splice
from tower.engine.gate.gate import Gate
from tower.factory.model import Label
from tower.node.files.interface import MountRequest
from tower.node.jobs import Limits
from tower.node.workspaces.interface import WorkspaceError
from tower.process import sandbox
from tower.process.interface import Launch
from tower.protocol.sockets import at_address
from tower.rules.records import Run
from tower.rules.refusal import Refusal
from tower.rules.taint import within
from tower.rules.uses import host_matches
from tower.runners.interface import Needs, Unfit

_FIRST_PROXY_PORT = 3128
_MOST_CONNECTIONS = 512


class Sandboxes:
    def __init__(self, context: Context, gate: Gate, services: Services) -> None:
        self._context = context
        self._gate = gate
        self._services = services
        self._fitness: Refusal | bool | None = None
        self._exits: dict[str, asyncio.Task[None]] = {}
        context.signals.run_ended.connect(self._run_ended)

    def fitness(self) -> Refusal | bool:
        """False while it is being tried. After a failure, the next flight tries again."""
        verdict = self._fitness
        if verdict is None:
            self._fitness = False
            self._context.spawn(self._probe())
        elif isinstance(verdict, Refusal):
            self._fitness = None
        return False if verdict is None else verdict

    async def confine(self, run: LiveRun, launch: Launch, needs: Needs) -> Launch:
        """The same launch, inside a sandbox whose exit is open."""
        if (bwrap := sandbox.find(self._context.environment)) is None:
            raise Unfit("its sandbox needs `bwrap`, which has gone from PATH")
        models = [endpoint for url in needs.models if (endpoint := _endpoint(url))]
        ports = _fixed_ports(self._context, run, models)
        proxy = next(port for port in count(_FIRST_PROXY_PORT) if port not in ports)
        launch = replace(launch, env={**launch.env, **_environment(proxy)})
        mounts = await self._context.node.files.plan_mounts(self._mount_request(run, launch, needs))
        await self._spare_git(run, mounts.private)
        scratch, exit = run.folder / "tmp", run.folder / "exit"
        for folder in (scratch, exit):
            folder.mkdir(mode=0o700)
        sandbox.install_bridge(exit)
        (exit / "terms").write_text(
            json.dumps({"models": models, "proxy": proxy, "ports": sorted(ports), "hidden": mounts.hidden})
        )
        self.open_exit(run)
        for contents in mounts.excludes.values():
            (exit / "exclude").write_bytes(contents)
        stand_ins = dict.fromkeys(mounts.excludes, str(exit / "exclude"))
        confinement = sandbox.Confinement(
            mounts.access, stand_ins, str(scratch), str(exit), [proxy, *sorted(ports)], str(launch.cwd)
        )
        return replace(launch, argv=sandbox.confine(launch.argv, confinement, bwrap))

    def _mount_request(self, run: LiveRun, launch: Launch, needs: Needs) -> MountRequest:
        env = launch.env
        named = (*env.get("PATH", "").split(os.pathsep), *launch.argv, *env.values())
        return MountRequest(
            scope_of(self._context, run.record),
            run.record.project,
            read_only=run.agent.read_only,
            hides_private_files=run.agent.taint is not Label.PRIVATE,
            prompt_dir=str(self._context.factory.prompt_dir),
            named=tuple(word for word in named if word != env.get("XDG_RUNTIME_DIR")),
            created=tuple(map(str, run.agent.writable)),
            writable=tuple(map(str, needs.writable)),
            settings=tuple(map(str, needs.settings)),
            log_in=tuple(map(str, needs.log_in)),
        )

    def open_exit(self, run: LiveRun) -> None:
        """Also for a run that is adopted, which keeps the terms that it started with."""
        folder = run.folder / "exit"
        terms = json.loads((folder / "terms").read_bytes())
        del terms["hidden"]  # `RunPaths` reads it from this file
        (folder / sandbox.SOCKET).unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        at_address(str(folder / sandbox.SOCKET), listener.bind)
        listener.listen(_MOST_CONNECTIONS)
        exit = _Exit(self._context, self._gate, self._services, run, **terms)
        self._exits[run.id] = task = self._context.spawn(exit.serve(listener))
        task.add_done_callback(lambda _: listener.close())

    async def _probe(self) -> None:
        fault = await asyncio.to_thread(sandbox.fault, self._context.environment)
        mend = "; or set `sandbox = false` to fly without it"
        self._fitness = Refusal("sandbox_unavailable", fault + mend) if fault else True
        self._context.signals.wake()

    async def _spare_git(self, run: LiveRun, hidden: Sequence[str]) -> None:
        """Git would fail on a tracked file that is hidden. Only in Tower's own worktree can it be told not to look."""
        worktree = f"{self._context.home.worktrees}/{run.record.itinerary}"
        if paths := [path for path in hidden if within(path, worktree)]:
            with suppress(WorkspaceError):
                limits = Limits(self._context.factory.timeout)
                await self._context.node.workspaces.assume_unchanged(worktree, paths, limits)

    def _run_ended(self, run: Run) -> None:
        if exit := self._exits.pop(run.id, None):
            exit.cancel()


class _Exit:
    """Where each connection from one sandbox may lead."""

    def __init__(
        self,
        context: Context,
        gate: Gate,
        services: Services,
        run: LiveRun,
        *,
        models: Sequence[tuple[str, int]],
        proxy: int,
        ports: Sequence[int],
    ) -> None:
        self._context = context
        self._gate = gate
        self._services = services
        self._run = run
        self._models = models
        self._proxy = proxy
        self._ports = ports

    async def serve(self, listener: socket.socket) -> None:
        loop, room = asyncio.get_running_loop(), asyncio.Semaphore(_MOST_CONNECTIONS)
        listener.setblocking(False)
        async with asyncio.TaskGroup() as connections:
            while await room.acquire():
                accepted, _ = await loop.sock_accept(listener)
                connections.create_task(self._take(accepted)).add_done_callback(lambda _: room.release())

    def is_open(self, host: str, port: int) -> bool:
        """Whether it needs no judging."""
        if is_loopback(host):
            return port in self._ports or port in self._service_ports()
        return any(host_matches(host, pattern) and port == theirs for pattern, theirs in self._models)

    async def _take(self, accepted: socket.socket) -> None:
        inside = Stream(*await asyncio.open_unix_connection(sock=accepted))
        try:
            with suppress(OSError, ValueError):
                port = int(await inside.reader.readline())
                if port == 0:
                    await self._announce(inside)
                elif port == self._proxy:
                    connection = Connection(self._context, self._gate, self._run)
                    await net_proxy.serve(inside, connection, self.is_open, self._context.environment)
                elif self.is_open("127.0.0.1", port):
                    await splice(inside, Stream(*await asyncio.open_connection("127.0.0.1", port)))
        finally:
            inside.writer.close()

    async def _announce(self, inside: Stream) -> None:
        def tell(_key: str = "") -> None:
            inside.writer.write(" ".join(map(str, self._service_ports())).encode() + b"\n")

        listeners = self._context.store.services.listeners
        listeners.append(tell)
        try:
            tell()
            await inside.reader.read(1)
        finally:
            listeners.remove(tell)

    def _service_ports(self) -> list[int]:
        return [each.port for each in self._services.visible(self._run.agent) if each.running and each.port]


def _endpoint(url: str) -> tuple[str, int] | None:
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"https://{url}")
        if parts.hostname:
            return parts.hostname, parts.port or (80 if parts.scheme == "http" else 443)
    return None


def _fixed_ports(context: Context, run: LiveRun, models: Sequence[tuple[str, int]]) -> set[int]:
    local_models = (port for host, port in models if is_loopback(host))
    return {int(context.api_url.rpartition(":")[2]), *run.agent.loopback_ports, *local_models}


def _environment(proxy: int) -> dict[str, str]:
    """Its loopback is its own, so that a test can reach a server which it has just started."""
    settings = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{proxy}")
    settings["no_proxy"] = "127.0.0.1,localhost,::1"
    return {
        **settings,
        **{name.upper(): value for name, value in settings.items()},
        "TMPDIR": "/tmp",
        "NODE_USE_ENV_PROXY": "1",
    }
