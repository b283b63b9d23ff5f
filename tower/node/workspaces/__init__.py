"""Worktrees, their set-up and their git state, on the disk of one node."""
