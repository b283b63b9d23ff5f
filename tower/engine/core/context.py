"""The state that all parts of the engine share, and the signals between them."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVarTuple

from tower.callbacks import call_each
from tower.engine.core import eager
from tower.engine.core.clock import Clock
from tower.engine.core.nodes import Nodes
from tower.engine.core.tokens import Tokens
from tower.factory.model import Factory
from tower.node.cluster import NodeLost
from tower.node.interface import Node
from tower.node.secrets import Secrets
from tower.node.shortage import is_shortage
from tower.protocol.home import Home
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.records import Run
from tower.store.opening import StoreError
from tower.store.store import Store
from tower.timers import Timers

log = logging.getLogger("tower")

_Ts = TypeVarTuple("_Ts")
_RETRY_AFTER = 1.0


class Signal(Generic[*_Ts]):
    """A list of listeners. One that fails is logged, and affects neither the others nor the sender."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[*_Ts], object]] = []

    def connect(self, listener: Callable[[*_Ts], object]) -> Callable[[], None]:
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def __call__(self, *arguments: *_Ts) -> None:
        call_each(self._listeners, *arguments)


async def until(holds: Callable[[], bool], *signals: Signal[*tuple[Any, ...]]) -> None:
    """Wait for a condition, which is checked now and after any of the signals is sent."""
    news = asyncio.Event()
    with ExitStack() as listening:
        for signal in signals:
            listening.callback(signal.connect(lambda *_: news.set()))
        while not holds():
            news.clear()
            await news.wait()


@dataclass
class Signals:
    changed: Signal[str, str] = field(default_factory=Signal)
    """A topic of the board, and the id of the row that clients should be told of."""
    wake: Signal[()] = field(default_factory=Signal[()])
    """A queued flight may now be able to start."""
    run_started: Signal[Run] = field(default_factory=Signal)
    run_paused: Signal[str, bool] = field(default_factory=Signal)
    """A run's id, and whether it is now held."""
    run_ended: Signal[Run] = field(default_factory=Signal)
    checking: Signal[bool] = field(default_factory=Signal)
    """A pipeline's command that may run an agent's code is about to start, or has ended."""
    label_rose: Signal[Run] = field(default_factory=Signal)
    freezing: Signal[()] = field(default_factory=Signal[()])
    """The Ground Stop is being engaged, perhaps not for the first time."""
    ground_stop: Signal[bool] = field(default_factory=Signal)
    trouble: Signal[()] = field(default_factory=Signal[()])
    """The store could be written, and now cannot."""
    trouble_over: Signal[()] = field(default_factory=Signal[()])
    factory_changed: Signal[()] = field(default_factory=Signal[()])
    nodes_changed: Signal[()] = field(default_factory=Signal[()])
    """The cluster has been opened or closed, or its status has changed."""
    service_ports_changed: Signal[()] = field(default_factory=Signal[()])
    """A service has changed, or so have the nodes from which it can be reached."""
    operator_needed: Signal[str] = field(default_factory=Signal)
    operator_needed_for: Signal[str, str] = field(default_factory=Signal)
    """An itinerary, so that its task can be named, and what it needs."""


@dataclass
class Context:
    home: Home
    store: Store
    clock: Clock
    timers: Timers
    nodes: Nodes
    tokens: Tokens
    secrets: Secrets
    environment: Mapping[str, str]
    factory: Factory
    """The one that was last applied. It is empty until the file has loaded."""
    factory_files: set[str] = field(default_factory=set)
    """The real paths of the factory file and its prompts."""
    factory_names: set[str] = field(default_factory=set)
    """The paths by which they were read, which may lead through links."""
    api_url: str = ""
    """The address of the agent API."""
    draining: bool = False
    trouble: str | None = None
    background_failures: int = 0
    """Unexpected exceptions that had no caller to go to. `tower status` reports them."""
    signals: Signals = field(default_factory=Signals)
    released: asyncio.Event = field(default_factory=asyncio.Event)
    """Set while the Ground Stop is not engaged."""
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    finishing: set[asyncio.Task[Any]] = field(default_factory=set)

    @property
    def node(self) -> Node:
        """The engine's own node, which has the repositories. For a piece of work, use `nodes.of`."""
        return self.nodes.home

    @property
    def stopped(self) -> bool:
        return not self.released.is_set()

    def spawn(self, work: Coroutine[Any, Any, object], *, finish: bool = False) -> asyncio.Task[Any]:
        """Start a background task. Closing the engine cancels it or, with `finish`, waits for it."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        if finish:
            self.finishing.add(task)
        task.add_done_callback(self._reap)
        return task

    def at_once(self, request: Coroutine[Any, Any, object], *, finish: bool = False) -> None:
        """Make a request of the node from synchronous code. It runs now, and in the background if it suspends."""
        with suppress(NodeLost):
            if rest := eager.begin(request):
                self.spawn(rest, finish=finish)

    def insist(self, step: Callable[[], object]) -> None:
        """Run a step that nobody waits for, and retry it for as long as the store cannot be written.

        Never raises. Any other exception would only recur, so it is reported and the step is dropped.
        """
        try:
            done = self.attempt(step)
        except Exception as error:
            self._report_bug(error)
            return
        if not done:
            asyncio.get_running_loop().call_later(_RETRY_AFTER, self.insist, step)

    async def persist(self, step: Callable[[], object]) -> None:
        """Run a step, and retry it for as long as the store or the machine cannot take it. Other errors are raised."""
        while True:
            try:
                step()
            except (StoreError, OSError) as error:
                if not (isinstance(error, StoreError) or is_shortage(error)):
                    raise
                self.report_trouble(str(error))
                await asyncio.sleep(_RETRY_AFTER)
            else:
                return

    def attempt(self, step: Callable[[], object]) -> bool:
        """Run a step, and return False instead of raising if the store or the disk fails."""
        try:
            step()
        except (StoreError, OSError) as error:
            self.report_trouble(str(error))
            return False
        return True

    def report_trouble(self, trouble: str | None) -> None:
        if trouble != self.trouble:
            log.warning("%s", trouble or "the store can be written again")
            was_well, self.trouble = self.trouble is None, trouble
            if was_well:
                self.signals.trouble()
            elif trouble is None:
                self.signals.trouble_over()
            self.signals.changed("summary", "")

    def friction(
        self,
        signal: FrictionSignal,
        run: Run | None = None,
        *,
        agent: str | None = None,
        root: str | None = None,
    ) -> None:
        who, where = (run.agent, run.itinerary) if run else (agent, root)
        self.store.after_commit(lambda: self.attempt(lambda: self.store.friction.add(signal, who, where)))

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self.tasks.discard(task)
        self.finishing.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, NodeLost):
            self._report_bug(error)

    def _report_bug(self, error: BaseException) -> None:
        self.background_failures += 1
        log.error("a background task failed", exc_info=error)
