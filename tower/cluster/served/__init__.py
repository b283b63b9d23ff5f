"""The node's end of the parts of a node: each takes the engine's requests to a `LocalNode`."""
