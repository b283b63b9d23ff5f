"""Starts background work for a widget."""

from collections.abc import Awaitable, Callable

from textual.dom import DOMNode


def in_background(node: DOMNode, work: Callable[[], Awaitable[None]], *, exclusive: bool = False) -> None:
    """Run an async function in a worker.

    Textual is given the function, because a coroutine is never awaited if its worker is cancelled before it starts.
    """
    node.run_worker(work, exclusive=exclusive)
