"""Flights and itineraries: sending, joining, scheduling, fuel and worktrees."""
