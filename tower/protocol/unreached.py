"""What the operator is told of the nodes that a stop or a pause has not reached. It is quick to import."""


def not_frozen(nodes: list[str]) -> str:
    return (
        f"No answer from {_named(nodes)}. A node that does not hear the engine freezes its runs by itself, "
        "at its lease, and they stay frozen until the stop is released."
    )


def not_paused(nodes: list[str]) -> str:
    return f"No answer from {_named(nodes)}. Runs there go on until the node answers or its lease lapses."


def not_ended(nodes: list[str]) -> str:
    return (
        f"No answer from {_named(nodes)}. The runs there freeze at the lease, and are ended without being "
        "thawed when an engine next hears from them."
    )


def left_frozen(nodes: list[str]) -> str:
    return (
        f"Work is left on {_named(nodes)}. It is frozen there by the end of the lease, for the next engine."
    )


def _named(nodes: list[str]) -> str:
    return f"the node{'s' * (len(nodes) > 1)} {', '.join(nodes)}"
