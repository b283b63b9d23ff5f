"""The branch that tasks merge into."""

from typing import NamedTuple

from tower.node.jobs import Limits
from tower.node.repositories.interface import Squash
from tower.rules.tasks.records import Task

GIT_LIMITS = Limits(timeout=600.0)
LOOK_EVERY = 1.0
"""Seconds between looks at a repository, for what the operator has done to its branches."""


class MergeTarget(NamedTuple):
    repository: str
    into: str

    @classmethod
    def of(cls, task: Task) -> "MergeTarget":
        return cls(str(task.repository), str(task.into))

    @classmethod
    def named(cls, key: str) -> "MergeTarget":
        """The inverse of `id`. Git allows no colon in a branch's name."""
        repository, _, into = key.rpartition(":")
        return cls(repository, into)

    @property
    def id(self) -> str:
        return f"{self.repository}:{self.into}"


def ref_of(branch: str | None) -> str:
    return f"refs/heads/{branch}"


def squash_of(task: Task) -> Squash:
    return Squash(task.id, str(task.base), str(task.tip), task.title, task.report or "")
