"""A node's connections: those out of its sandboxes, and those to its own loopback."""
