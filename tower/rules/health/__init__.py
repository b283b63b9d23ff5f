"""Decisions after a failure: whose fault it is, and for how long a runner or a node is avoided."""
