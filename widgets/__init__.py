"""Textual widgets that are fed with plain data."""
