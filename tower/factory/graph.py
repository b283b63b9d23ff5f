"""The route graph: who may send to whom, and in which pipelines."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal


@dataclass(frozen=True)
class Join:
    senders: tuple[str, ...]
    to: str
    mode: Literal["all", "any"] = "all"
    timeout: float | None = None

    @property
    def name(self) -> str:
        return f"{' + '.join(self.senders)} → {self.to}"


@dataclass(frozen=True)
class Edge:
    sender: str
    to: str
    spawn: bool = False
    departs_now: bool = False
    join: Join | None = None
    pipelines: frozenset[str] | None = None
    """`None` means every itinerary, including those with no pipeline."""

    def serves(self, pipeline: str | None) -> bool:
        return self.pipelines is None or pipeline in self.pipelines


@dataclass(frozen=True)
class RouteGraph:
    edges: tuple[Edge, ...] = ()

    @cached_property
    def _by_sender(self) -> dict[str, list[Edge]]:
        index: dict[str, list[Edge]] = {}
        for edge in self.edges:
            index.setdefault(edge.sender, []).append(edge)
        return index

    def leaving(self, sender: str, pipeline: str | None) -> dict[str, Edge]:
        """Return outgoing edges by receiver.

        Among duplicates, prefer the scoped one, then the join, then the first.
        """
        serving = [edge for edge in self._by_sender.get(sender, ()) if edge.serves(pipeline)]
        chosen: dict[str, Edge] = {}
        for edge in serving:
            rival = chosen.get(edge.to)
            if rival is None or _precedence(edge) > _precedence(rival):
                chosen[edge.to] = edge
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
