"""The engine's end of the parts of a node: each sends its requests over a `Channel`."""
