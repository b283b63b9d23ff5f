"""Opens the store and the node that an engine's parts share."""

import secrets
from collections.abc import Mapping
from pathlib import Path

from tower.engine.core.clock import Clock
from tower.engine.core.context import Context
from tower.engine.core.nodes import Nodes
from tower.engine.core.tokens import Tokens
from tower.factory.model import Factory
from tower.node import fingerprints
from tower.node.local import LocalNode
from tower.node.secrets import Secrets
from tower.node.trees import ProcessTrees
from tower.process.interface import Host
from tower.protocol.home import Home
from tower.store.opening import open_for_writing
from tower.store.store import Store
from tower.timers import Timers


def open_context(
    home: Home, host: Host, clock: Clock, environment: Mapping[str, str]
) -> tuple[Context, ProcessTrees]:
    """Return the context, whose factory is empty until `Reloads` has begun, and its node's processes."""
    store = Store(open_for_writing(home.store), home.store, clock.now)
    if (key := store.setting("token_key")) is None:
        store.set("token_key", key := secrets.token_hex(32))
    redactor = Secrets(environment, fingerprints.load(store) if home.live_folders() else [])
    path, timers = Path(home.factory), Timers()
    node = LocalNode(home, host, timers, environment, redactor)
    empty = Factory(path, path.parent.name, path.parent)
    nodes = Nodes(node, store, home.worktrees)
    return Context(home, store, clock, timers, nodes, Tokens(key), redactor, environment, empty), node.trees


def close_store(context: Context) -> None:
    """The fingerprints of secrets are kept only while a process that may hold them is left."""
    if not context.home.live_folders():
        context.attempt(lambda: fingerprints.save(context.store, []))
    context.store.close()
