"""Finds how a project runs its tests, and what a fresh worktree needs first. None of the project's code is run."""

from pathlib import Path

from tower.cli.starting.suites import others, python
from tower.cli.starting.suites.suite import Suite


def find_suites(folder: Path) -> list[Suite]:
    """Return at most one for each language or build tool, the likeliest first."""
    found = [others.find_node(folder), *others.find_by_manifest(folder)]
    found.insert(0 if python.is_declared(folder) else len(found), python.find(folder))
    return [suite for suite in found if suite]
