"""Applies the factory's `[taint.programs]` and `unknown_programs` to the analysis of a command."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from tower.factory.model import ProgramLists, TaintPolicy
from tower.rules.shell.analysis import UNNAMED, Analysis, Doubt, Part, Reach


@dataclass(frozen=True)
class ProgramPolicy:
    """The keys of `[taint]` that class programs."""

    unknown_are_builds: bool = False
    lists: ProgramLists = field(default_factory=ProgramLists)

    @classmethod
    def of(cls, policy: TaintPolicy) -> "ProgramPolicy":
        return cls(policy.unknown_programs == "build", policy.programs)


def classed(analysis: Analysis, policy: ProgramPolicy, found_here: Callable[[Part], Reach]) -> Analysis:
    """Give each part its final reach. `found_here` gives that of an outbound part, by the machine's state."""

    def decided(part: Part) -> Part:
        lists = policy.lists
        if listed(part.program, lists.outbound):
            why = "the factory lists it as outbound"
            why = part.why if part.reach is Reach.OUTBOUND else why
            return replace(part, reach=Reach.OUTBOUND, why=why, doubt=None)
        if listed(part.program, lists.local):
            return replace(part, reach=Reach.LOCAL)
        if part.reach is Reach.LOCAL and listed(part.program, lists.build):
            return replace(part, reach=Reach.BUILD)
        if part.seems_to_send and policy.unknown_are_builds and not listed(part.program, lists.build):
            return replace(part, reach=Reach.OUTBOUND)
        if part.reach is not Reach.OUTBOUND:
            return part
        is_harmless = part.doubt is Doubt.NO_SIGN
        names_nowhere = is_harmless or not (part.destinations or part.doubt is Doubt.NAMES_A_PLACE)
        if (is_harmless and policy.unknown_are_builds) or (
            names_nowhere and listed(part.program, lists.build)
        ):
            return replace(part, reach=Reach.BUILD, whole=part.whole or part)
        reach = found_here(part)
        return part if reach is Reach.OUTBOUND else replace(part, reach=reach, whole=part.whole or part)

    parts = [decided(part) for part in analysis.parts]
    # A program that is held is judged as itself, so a rule for it covers whatever it may run.
    held = {part.program for part in parts if part.reach is Reach.OUTBOUND and part.inside is None}
    wholes = {part.program: part.whole for part in parts if part.inside is None}
    kept = (
        replace(part, whole=wholes.get(part.inside)) if part.inside else part
        for part in parts
        if part.inside not in held
    )
    return replace(analysis, parts=tuple(kept))


def is_trusted(script: str, analysis: Analysis, policy: ProgramPolicy) -> bool:
    """Whether a script or program outside the workspace counts as a build, as any unknown program would."""
    if listed(script, policy.lists.local):
        return True
    doubts = {part.doubt for part in analysis.parts if part.reach is Reach.BUILD}
    if listed(script, policy.lists.build):
        return Doubt.NAMES_A_PLACE not in doubts
    return policy.unknown_are_builds and doubts <= {None, Doubt.NO_SIGN}


def listed(program: str, patterns: Sequence[str]) -> bool:
    """`docker` covers `docker ps`, and `mytool` covers `./bin/mytool`."""
    if not patterns or program == UNNAMED:
        return False
    spellings = (program, program.partition(" ")[0], program.rpartition("/")[2])
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in spellings)
