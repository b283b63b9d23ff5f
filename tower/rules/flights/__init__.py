"""Decisions about flights: whether one starts, its fuel, its join, and how its itinerary ends."""
