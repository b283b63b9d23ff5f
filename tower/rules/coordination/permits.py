"""Decides what a run may claim and edit."""

from collections.abc import Iterable
from dataclasses import dataclass

from tower.durations import brief
from tower.factory.model import Agent, ScentKind
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.coordination.scent import Field
from tower.rules.files.paths import globs, relative, within
from tower.rules.records import OPERATOR, Run
from tower.rules.refusal import Refusal, listing

_EVERYTHING = ("**",)


@dataclass(frozen=True)
class Target:
    name: str
    """Its name in the scent field: a path from the project's root, or any other label."""
    path: str | None = None
    """The real path, unless it is only a label."""


@dataclass(frozen=True)
class Objection:
    refusal: Refusal
    signal: FrictionSignal


def objection(
    field: Field, agent: Agent, run: Run, target: Target, now: float, *, origin: str | None = None
) -> Objection | None:
    """Return why the run may not claim the target.

    `origin` is the checkout that its worktree was made from.
    """
    if agent.read_only:
        refusal = Refusal("role", f"{agent.name} is read-only; report what should change instead")
        return Objection(refusal, FrictionSignal.CLAIM_REFUSED_ROLE)
    if target.path is not None and not _in_paths(agent, run.work_dir, target.path):
        refusal = Refusal("permit", f"{agent.name} may not change {target.name}, only {listing(agent.paths)}")
        return Objection(refusal, FrictionSignal.CLAIM_REFUSED_PERMIT)
    for project in filter(None, (run.project, origin)):
        avoided = field.binding((project, ScentKind.AVOID, target.name), now, besides=run.id)
        if any(scent.run == OPERATOR for scent in avoided):
            refusal = Refusal("permit", f"the operator has marked {target.name} `avoid`; leave it as it is")
            return Objection(refusal, FrictionSignal.CLAIM_REFUSED_PERMIT)
    if holder := field.holder(run.project, target.name, now, besides=run.id):
        age = max(0.0, now - holder.at)
        refusal = Refusal(
            "already_claimed",
            f"{target.name} was claimed by {holder.agent} ({holder.run}) {brief(round(age))} ago; "
            "work on something else, or `wait` for it",
            {"holder": holder.agent, "run": holder.run, "age": round(age, 1)},
        )
        return Objection(refusal, FrictionSignal.CLAIM_CONFLICT)
    return None


def caution(field: Field, run: Run, target: Target, now: float) -> str:
    """Return any warning about a target that the run may edit."""
    avoided = next(field.binding((run.project, ScentKind.AVOID, target.name), now, besides=run.id), None)
    return f"{avoided.agent} has marked {target.name} `avoid`." if avoided else ""


def _in_paths(agent: Agent, work_dir: str, path: str) -> bool:
    if agent.paths == _EVERYTHING:
        return True
    if within(path, work_dir):
        return _matches(agent.paths, relative(path, work_dir))
    return names_outside(agent.paths, path)


def names_outside(patterns: Iterable[str], path: str) -> bool:
    """Whether an agent's `paths` name a place outside its working folder."""
    return _matches(tuple(pattern for pattern in patterns if pattern.startswith("/")), path)


def _matches(patterns: tuple[str, ...], name: str) -> bool:
    # A folder may be claimed when anything at all beneath it may be edited.
    return globs(patterns).match_file(name) or globs(patterns).match_file(f"{name}/\0")
