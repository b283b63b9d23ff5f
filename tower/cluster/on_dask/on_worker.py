"""What the engine has a worker run: the actor, and the task that holds a slot."""

from collections.abc import Callable, Sequence
from pathlib import Path

from distributed import get_worker
from distributed.worker_state_machine import SecedeEvent

from tower.cluster.channel import Greeting, Served
from tower.cluster.on_dask.settings import SLOTS_RESOURCE
from tower.cluster.sessions.node_end import NodeHost

_host: NodeHost | None = None


def install(keys: Sequence[str], say: Callable[[str], None] | None = None) -> NodeHost:
    """Make the one host of this process. `keys` are the files or folders that runs must not see."""
    global _host

    async def open_served(greeting: Greeting, name: str) -> Served:
        from tower.cluster import serving

        return await serving.open_served(greeting, name, keys)

    _host = NodeHost(open_served)
    if say:
        _host.say = say
    return _host


def _the_host() -> NodeHost:
    if _host:
        return _host
    files = get_worker().security.get_tls_config_for_role("worker")
    # Dask also takes a key's own text in place of its path.
    paths = [files[role] for role in ("key", "cert") if files[role] and "\n" not in files[role]]
    return install([str(Path(path).resolve()) for path in paths])


class NodeActor:
    """Only a handle, which goes with its worker. The host lives as long as the process."""

    async def exchange(self, data: bytes) -> bytes:
        return await _the_host().exchange(data)


async def hold_slot(key: str, factory: str, sessions: frozenset[str], ticket: int) -> None:
    """Occupy one of the worker's resources. It starts nothing, because Dask repeats a task that it has lost."""
    worker = get_worker()
    if worker.state.nthreads <= worker.state.total_resources.get(SLOTS_RESOURCE, 0):
        # A worker counts even an asynchronous task against its threads, and this one has too few for its slots.
        worker.handle_stimulus(SecedeEvent(key=key, compute_duration=0, stimulus_id=f"secede-{key}"))
    await _the_host().hold_slot(factory, sessions, ticket)
