"""Attempts at tasks: linking them to itineraries, and judging them when they end."""
