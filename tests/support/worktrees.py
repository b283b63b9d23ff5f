"""A factory whose pipeline `build` gives each itinerary a worktree."""

FACTORY = """
    [agents]
    coder = {}
    helper = {}
    [[routes]]
    from = "coder"
    to = "helper"
    mode = "spawn"
    depart = "now"
    [pipelines.build]
    entry = "coder"
    workspace = "per-itinerary"
"""
FILES = {"cart.py": "old", "gone.py": "old"}


def begin(shop):
    """Returns a new itinerary and its coder."""
    return shop.send("build"), shop.puppet("coder")
