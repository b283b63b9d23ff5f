"""`Files` on this machine. Work whose cost depends on a run's input goes to worker processes."""

import asyncio
import pickle
import socket
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from tower.node.files import targets
from tower.node.files.interface import (
    Facts,
    FileName,
    LabelChanges,
    Location,
    MountPlan,
    MountRequest,
    Outdated,
    RunScope,
    Surveyed,
    TooLarge,
)
from tower.node.files.run_paths import Machine
from tower.node.threads import in_thread
from tower.node.workers import forking
from tower.node.workers.pool import WorkerPool
from tower.protocol.home import Home, root
from tower.rules.calls import EDIT, READ, SHELL, Call
from tower.rules.coordination.permits import Target
from tower.rules.damage.losses import Loss
from tower.rules.damage.ownership import Baseline, Ownership
from tower.rules.taint import Taint

CALL_TIMEOUT = 300.0
_WALK_TIMEOUT = 600.0
_AT_ONCE_FOR_A_RUN = 4
"""So that no run can take all the workers."""
_SERVICE = "tower.node.files.service"


class LocalFiles:
    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        self._pool = WorkerPool(self._start_worker, Machine(home, root(), dict(environment)))
        self._indexer: socket.socket | None = None
        self._turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def update_labels(self, changes: LabelChanges) -> None:
        shared: dict[Hashable, object] = {
            (table, key): value for table, entries in vars(changes).items() for key, value in entries.items()
        }
        self._pool.share(shared)

    async def inspect(self, scope: RunScope, label: Taint, call: Call) -> Facts:
        facts: Facts = await self._for_run(scope, "inspect", label, _lean(call))
        return facts

    async def inspect_result(self, scope: RunScope, label: Taint, call: Call, result: str) -> Facts:
        facts: Facts = await self._for_run(scope, "inspect_result", label, _lean(call), result)
        return facts

    async def losses(self, scope: RunScope, call: Call, ownership: Ownership) -> Sequence[Loss]:
        found: list[Loss] = await self._for_run(scope, "losses", _lean(call), ownership)
        return found

    async def baseline(self, scope: RunScope, ownership: Ownership) -> Baseline:
        found: Baseline = await self._for_run(scope, "baseline", ownership)
        return found

    async def inspect_prompt(
        self, scope: RunScope, label: Taint, instructed_by: Sequence[str], prompt: str
    ) -> Facts:
        facts: Facts = await self._for_run(scope, "inspect_prompt", label, instructed_by, prompt)
        return facts

    async def inspect_check(self, scope: RunScope, label: Taint, files: Sequence[str], output: str) -> Taint:
        taint: Taint = await self._for_run(scope, "inspect_check", label, files, output)
        return taint

    async def survey(self, scope: RunScope) -> Sequence[Surveyed]:
        found: list[Surveyed] = await self._call("survey", scope, timeout=_WALK_TIMEOUT)
        return found

    async def outdated_labels(self, files: Sequence[FileName]) -> Sequence[Outdated]:
        found: list[Outdated] = await self._call("outdated_labels", files, timeout=_WALK_TIMEOUT)
        return found

    async def plan_mounts(self, request: MountRequest) -> MountPlan:
        plan: MountPlan = await self._call("plan_mounts", request, timeout=_WALK_TIMEOUT)
        return plan

    async def locate(self, work_dir: str) -> Location:
        return await in_thread(targets.locate, work_dir)

    async def target(self, written: str, where: Location, *, is_path: bool = False) -> Target:
        return await in_thread(targets.of_text, written, where, is_path)

    async def existing(self, project: str, names: Sequence[str]) -> Sequence[str]:
        return await in_thread(targets.existing, project, names)

    def close(self) -> None:
        """The workers and the indexer end as their sockets close."""
        self._pool.close()
        if self._indexer is not None:
            self._indexer.close()

    async def _for_run(self, scope: RunScope, method: str, *arguments: object) -> Any:
        turn = self._turns.get(scope.run) or self._turns.setdefault(
            scope.run, asyncio.Semaphore(_AT_ONCE_FOR_A_RUN)
        )
        async with turn:
            return await self._call(method, _packed(scope), *arguments, timeout=CALL_TIMEOUT)

    async def _call(self, method: str, *arguments: object, timeout: float) -> Any:
        try:
            return await self._pool.call(method, *arguments, timeout=timeout)
        except TimeoutError:
            raise TooLarge(f"its files took over {timeout:.0f} seconds to check; name fewer") from None

    def _start_worker(self, requests: socket.socket) -> None:
        workers_end, indexers_end = socket.socketpair()
        with workers_end, indexers_end:
            try:
                socket.send_fds(self._indexer or self._start_indexer(), [b"w"], [indexers_end.fileno()])
            except ConnectionError:
                socket.send_fds(self._start_indexer(), [b"w"], [indexers_end.fileno()])
            forking.fork(_SERVICE, "run_worker", [requests, workers_end])

    def _start_indexer(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            forking.fork(_SERVICE, "run_indexer", [theirs])
            if self._indexer is not None:
                self._indexer.close()
            self._indexer = socket.socket(fileno=ours.detach())
        self._indexer.setblocking(False)
        return self._indexer


@lru_cache(maxsize=1024)
def _packed(scope: RunScope) -> bytes:
    """A run's scope is the same for call after call, so it is pickled once, and unpickled once in each worker."""
    return pickle.dumps(scope)


def _lean(call: Call) -> Call:
    """The call without its raw arguments where its other fields say all, since a whole file may be among them."""
    return replace(call, input={}) if call.tool in (READ, EDIT, SHELL) else call
