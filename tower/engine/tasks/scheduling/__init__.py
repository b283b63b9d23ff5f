"""Starts waiting tasks in order, and says why the others wait."""
