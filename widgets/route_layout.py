"""Graph layout for the route map. This is the only module that imports termaid."""

from collections.abc import Container, Mapping
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple

from rich.cells import cell_len

_MOST_NODES, _MOST_LINKS = 24, 40
"""Larger graphs take seconds to lay out and are unreadable."""
_MOST_LISTED = 8
"""How many of a node's targets are named, in a graph that is too large to draw."""
_LONGEST_NAME = 18
BADGE = 3
"""The cells reserved before each name for its state symbol."""


class Arrow(NamedTuple):
    source: str
    target: str
    dotted: bool = False


class Graph(NamedTuple):
    nodes: tuple[str, ...] = ()
    links: tuple[Arrow, ...] = ()
    left_out: tuple[tuple[str, int], ...] = ()
    """The nodes that have more links than these, and how many more."""


class Piece(NamedTuple):
    text: str
    part: Literal["space", "box", "name", "link", "link-name"]
    of: int = 0
    """The index of its node or link in the graph."""


class Drawing(NamedTuple):
    rows: list[list[Piece]]
    width: int


def graph_of(targets: Mapping[str, Mapping[str, bool]]) -> Graph:
    """Build a graph from each node's targets, which map to whether the link is dotted."""
    is_drawn = len(targets) <= _MOST_NODES and sum(map(len, targets.values())) <= _MOST_LINKS
    most = _MOST_LINKS if is_drawn else _MOST_LISTED
    return Graph(
        tuple(targets),
        tuple(Arrow(node, *link) for node, links in targets.items() for link in islice(links.items(), most)),
        tuple((node, len(links) - most) for node, links in targets.items() if len(links) > most),
    )


def diagrams(graph: Graph) -> list[Drawing]:
    """Lay out the graph three ways: left to right, the same but compact, and top down.

    Nodes with no link make those tall, so left to right is also drawn with such nodes in one line below.
    This is slow, so call it off the event loop.
    """
    if graph.left_out or not 0 < len(graph.nodes) <= _MOST_NODES or len(graph.links) > _MOST_LINKS:
        return []
    drawings = [_diagram(graph, graph.nodes, way, gap) for way, gap in (("LR", 4), ("LR", 2), ("TD", 2))]
    linked = {node for link in graph.links for node in (link.source, link.target)}
    lone = [
        Piece(" " * _name_width(node), "name", i) for i, node in enumerate(graph.nodes) if node not in linked
    ]
    if linked and lone:
        for gap in (4, 2):
            rows, width = _diagram(graph, linked, "LR", gap)
            drawings.append(Drawing([*rows, lone], max(width, _width(lone))))
    return drawings


@lru_cache(4)
def listing(graph: Graph, width: int) -> Drawing:
    """List each node with its targets, in as many columns as fit in `width`."""
    names = max(map(_name_width, graph.nodes), default=0)
    rows = {node: [Piece(" " * names, "name", index)] for index, node in enumerate(graph.nodes)}
    for index, link in enumerate(graph.links):
        row = rows[link.source]
        row += [Piece(", " if row[1:] else " → ", "space"), Piece(link.target, "link-name", index)]
    for node, number in graph.left_out:
        rows[node].append(Piece(f" and {number:,} more", "space"))
    widest = max(map(_width, rows.values()), default=0)
    columns = max((width + 2) // (widest + 2), 1)
    cells = list(rows.values())
    height = -(-len(cells) // columns)
    for cell in cells[: height * (columns - 1)]:
        cell.append(Piece(" " * (widest + 2 - _width(cell)), "space"))
    return Drawing([[piece for cell in cells[y::height] for piece in cell] for y in range(height)], width)


def _name_width(name: str) -> int:
    return BADGE + min(cell_len(name), _LONGEST_NAME) + 1


def _width(row: list[Piece]) -> int:
    return sum(cell_len(piece.text) for piece in row)


def _diagram(graph: Graph, nodes: Container[str], direction: str, gap: int) -> Drawing:
    import termaid

    # Names are replaced by placeholders, so that no name is parsed as Mermaid.
    number = {node: index for index, node in enumerate(graph.nodes) if node in nodes}
    source = [f"flowchart {direction}"]
    for node, index in number.items():
        source += [f"n{index}({'x' * _name_width(node)})", f"style n{index} fill:#000"]
    for link in graph.links:
        source.append(f"n{number[link.source]} {'-.->' if link.dotted else '-->'} n{number[link.target]}")
    source.append("linkStyle default stroke:#000")
    drawn = termaid.render_styled("\n".join(source), padding_x=0, gap=gap, max_label_width=80)
    rows = [[_piece(chunk["text"], chunk["style"]) for chunk in line] for line in drawn["lines"]]
    return Drawing(rows, max(map(_width, rows)))


def _piece(text: str, style: str) -> Piece:
    match style.split(":"):
        case ["nodestyle", node, *label]:
            return Piece(text, "name" if label else "box", int(node[1:]))
        case ["linkstyle", index]:
            return Piece(text, "link", int(index))
    return Piece(text, "space")
