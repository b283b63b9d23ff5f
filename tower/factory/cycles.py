"""Finds cycles among routes.

A dense graph has too many to list, so only the shortest cycle through each route is reported.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

Chain = tuple[str, ...]


def shortest_chains(start: str, receivers: Callable[[str], Iterable[str]]) -> dict[str, Chain]:
    """Return the shortest chain of agents from `start` to each that it can reach, with both ends."""
    chains: dict[str, Chain] = {start: (start,)}
    frontier = [start]
    for sender in frontier:
        for to in receivers(sender):
            if to not in chains:
                chains[to] = (*chains[sender], to)
                frontier.append(to)
    return chains


def cycles(receivers: Mapping[str, Iterable[str]]) -> Iterator[Chain]:
    """Return enough cycles to cover every route that lies on one. A cycle does not repeat its first agent."""
    unshown: dict[str, dict[str, None]] = {agent: {} for agent in receivers}
    for sender, reached in receivers.items():
        for to in reached:
            unshown[to][sender] = None
    for start, senders in unshown.items():
        if not senders:
            continue
        for last, chain in shortest_chains(start, receivers.__getitem__).items():
            if last in senders:
                for sender, to in zip(chain, (*chain[1:], start), strict=True):
                    unshown[to].pop(sender, None)
                yield chain
