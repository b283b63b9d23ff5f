"""Worktrees and checkouts on a node that shares no disk with the engine.

The node has a clone of each repository, which only the engine feeds. Commits travel both ways as bundles.

    engine                                   node
    workspaces, repositories ── requests ──► served_worktrees ──► held, and its local node
    transfers ◄──────────────── bundles ───► served_clones ─────► clones
"""
