"""The route graph: who may send to whom, and in which pipelines."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Join:
    senders: tuple[str, ...]
    to: str
    mode: Literal["all", "any"] = "all"
    timeout: float | None = None

    @property
    def name(self) -> str:
        return f"{' + '.join(self.senders)} → {self.to}"


class Edge(NamedTuple):
    """A tuple, which is quick to make: agents that are routed all to all have very many."""

    sender: str
    to: str
    spawn: bool = False
    departs_now: bool = False
    join: Join | None = None
    pipelines: frozenset[str] | None = None
    """`None` means every itinerary, including those with no pipeline."""

    def serves(self, pipeline: str | None) -> bool:
        return self.pipelines is None or pipeline in self.pipelines


class Bundle(NamedTuple):
    """The edges from each of some senders to each of some receivers."""

    senders: tuple[str, ...]
    to: tuple[str, ...]
    spawn: bool
    pipelines: frozenset[str] | None


@dataclass(frozen=True)
class RouteGraph:
    edges: tuple[Edge, ...] = ()

    @cached_property
    def _by_sender(self) -> dict[str, list[Edge]]:
        index: dict[str, list[Edge]] = {}
        for edge in self.edges:
            index.setdefault(edge.sender, []).append(edge)
        return index

    @cached_property
    def _leaving(self) -> dict[tuple[str, str | None], Mapping[str, Edge]]:
        return {}

    @cached_property
    def bundles(self) -> list[Bundle]:
        """The edges grouped for display, without their joins."""
        receivers: dict[tuple[str, bool, frozenset[str] | None], list[str]] = defaultdict(list)
        for edge in self.edges:
            receivers[edge.sender, edge.spawn, edge.pipelines].append(edge.to)
        senders: dict[tuple[tuple[str, ...], bool, frozenset[str] | None], list[str]] = defaultdict(list)
        for (sender, spawn, pipelines), to in receivers.items():
            senders[tuple(to), spawn, pipelines].append(sender)
        return [Bundle(tuple(names), *alike) for alike, names in senders.items()]

    def leaving(self, sender: str, pipeline: str | None) -> Mapping[str, Edge]:
        """Return outgoing edges by receiver.

        Among duplicates, prefer the scoped one, then the join, then the first.
        """
        if (known := self._leaving.get((sender, pipeline))) is not None:
            return known
        serving = [edge for edge in self._by_sender.get(sender, ()) if edge.serves(pipeline)]
        chosen: dict[str, Edge] = {}
        for edge in serving:
            rival = chosen.get(edge.to)
            if rival is None or _precedence(edge) > _precedence(rival):
                chosen[edge.to] = edge
        self._leaving[sender, pipeline] = chosen
        return chosen

    def reachable(
        self,
        starts: Iterable[str],
        pipeline: str | None,
        *,
        spawns: bool = True,
        avoiding: Container[str] = (),
    ) -> set[str]:
        """Return the starting agents and every agent that is reachable from them."""
        seen = {start for start in starts if start not in avoiding}
        frontier = list(seen)
        while frontier:
            for to, edge in self.leaving(frontier.pop(), pipeline).items():
                if to not in seen and to not in avoiding and (spawns or not edge.spawn):
                    seen.add(to)
                    frontier.append(to)
        return seen


def _precedence(edge: Edge) -> tuple[bool, bool]:
    return edge.pipelines is not None, edge.join is not None
