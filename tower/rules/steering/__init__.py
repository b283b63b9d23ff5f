"""Decisions about work that is under way: messages, conversations, notes, parking and takeovers."""
