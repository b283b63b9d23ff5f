"""Branches, merges and scratch checkouts, with real git."""
