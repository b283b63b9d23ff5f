"""Checks that a node has what a run needs: its variables, its sandbox and its CLI.

What a node has is remembered until the node or the factory changes. What it lacks makes it unfit for that need.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial

from tower.engine.core.context import Context
from tower.engine.core.executions import cause_of
from tower.engine.health.node_health import NodeHealth
from tower.factory.model import Runner
from tower.node.cluster import NodeLost, NodeState
from tower.node.launches.interface import Launches, Variables
from tower.node.shortage import patiently
from tower.rules.health.node_health import SANDBOX, runner_need, variable_need

_Check = Callable[[Launches], Awaitable[str | None]]
"""Returns the cause and the fix, if the node fails it."""


class NodeChecks:
    """Each answer is False while its check is under way, which wakes the queue when it is done."""

    def __init__(self, context: Context, node_health: NodeHealth) -> None:
        self._context = context
        self._node_health = node_health
        self._passed: dict[str, set[tuple[str, Hashable]]] = {}
        """By node: each need, and what else its check depends on."""
        self._under_way: set[tuple[str, str, Hashable]] = set()
        self._counts: Counter[str] = Counter()
        context.signals.factory_changed.connect(self._passed.clear)
        context.signals.nodes_changed.connect(self._forget_absent)
        node_health.changed.connect(self._forget_failed)

    def is_checking(self, node: str) -> bool:
        return self._counts[node] > 0

    def has_variables(self, node: str, names: Sequence[str]) -> bool:
        are_set = [self._has_passed(node, variable_need(it), None, partial(_variable, it)) for it in names]
        return all(are_set)

    def has_sandbox(self, node: str) -> bool:
        return self._has_passed(node, SANDBOX, None, _sandbox)

    def has_cli(self, node: str, runner: Runner, variables: Variables) -> bool:
        identity = runner.cli, runner.program, variables.literal.get("PATH")
        return runner.cli is None or self._has_passed(
            node, runner_need(runner.name), identity, partial(_cli, runner, variables)
        )

    def _has_passed(self, node: str, need: str, identity: Hashable, check: _Check) -> bool:
        if (need, identity) in self._passed.get(node, ()):
            return True
        if (node, need, identity) not in self._under_way:
            self._under_way.add((node, need, identity))
            self._counts[node] += 1
            self._context.spawn(self._run(node, need, identity, check))
        return False

    async def _run(self, node: str, need: str, identity: Hashable, check: _Check) -> None:
        context, health = self._context, self._node_health
        with suppress(NodeLost):
            if why := await self._verdict(node, need, check):
                await context.persist(partial(health.mark_unfit, node, why, need))
            else:
                if identity is None:  # Only the model's answer shows that a CLI is logged in.
                    await context.persist(partial(health.mark_fit, node, need))
                self._passed.setdefault(node, set()).add((need, identity))
        self._under_way.remove((node, need, identity))
        self._counts[node] -= 1
        context.signals.wake()

    async def _verdict(self, node: str, need: str, check: _Check) -> str | None:
        try:
            return await patiently(partial(check, self._context.nodes.named(node).launches))
        except NodeLost:
            raise
        except Exception as error:
            return cause_of(error, f"the {need} of the node {node}")

    def _forget_absent(self) -> None:
        """A node may come back as another process, with another environment."""
        up = {node.name for node in self._context.nodes.status().nodes if node.state is NodeState.UP}
        for node in self._passed.keys() - up:
            del self._passed[node]

    def _forget_failed(self) -> None:
        for node, passed in self._passed.items():
            passed -= {each for each in passed if self._node_health.lacks(node, [each[0]])}


async def _variable(name: str, launches: Launches) -> str | None:
    is_unset = await launches.unset([name])
    return f"{name} is not in its environment. Set it there, and start the node again." if is_unset else None


async def _sandbox(launches: Launches) -> str | None:
    fault = await launches.probe_sandbox()
    return fault and f"{fault}; or set `sandbox = false` to fly without it"


async def _cli(runner: Runner, variables: Variables, launches: Launches) -> None:
    await launches.vet(runner, variables)
