"""Measures a task's own change, which leaves out what the operator has taken off the target since it began."""

from typing import Any

from tower.node.jobs import Limits
from tower.node.repositories.interface import Measurement, Repositories


async def measure_work(
    repositories: Repositories, repository: str, branch: str, into: str, limits: Limits, *, start: str | None
) -> Measurement | None:
    """`start` is the commit of the target that the branch was last given. A reset or an amend may have removed it."""
    found = await repositories.measure(repository, branch, into, limits)
    if found is None or start is None or found.base == start:
        return found
    is_before_start = await repositories.reachable(repository, start, [found.base], limits)
    return await repositories.measure(repository, branch, start, limits) if is_before_start else found


def task_fields(work: Measurement) -> dict[str, Any]:
    return {name: getattr(work, name) for name in ("base", "tip", "files", "added", "removed")}
