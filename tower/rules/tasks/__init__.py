"""Decisions about tasks: their states, their order, and the merge queue."""
