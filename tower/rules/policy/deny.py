"""`[[taint.deny]]`: a call that a rule matches is refused, and one that it may match is put to the operator."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tower.factory.model import DenyRule
from tower.rules.calls import BUILD, LOCAL_SHELL, NET, SHELL, UNKNOWN
from tower.rules.gate import NOWHERE, Use
from tower.rules.policy.programs import Match, starts
from tower.rules.shell import Analysis, Part, Reach
from tower.rules.shell.analysis import UNKNOWN_PROGRAM, Started

_CLASSES = {Reach.LOCAL: LOCAL_SHELL, Reach.BUILD: BUILD, Reach.OUTBOUND: SHELL}
_REMOTE = "remote:"


@dataclass(frozen=True)
class Denial:
    rule: DenyRule
    tool: str
    destination: str | None = None
    is_certain: bool = True

    @property
    def why(self) -> str:
        why = self.rule.why or f"a rule denies {self.rule.describe()}"
        return why if self.is_certain else f"Tower cannot tell whether a deny rule covers it ({why})"

    @property
    def message(self) -> str:
        """What the agent gets."""
        if self.is_certain:
            advice = "The factory denies this call. Do not try another way; carry on without it."
        else:
            advice = "Name each program and host in plain words, or carry on without it."
        return f"[blocked] {self.why.rstrip('.')}. {advice}"

    def as_use(self, text: str) -> Use:
        """What holds a call that the rule may match. A grant for it covers only the very same text."""
        return Use(self.tool, UNKNOWN, UNKNOWN, text=text, why=self.why, may_be_denied=True)


def rules_for(rules: Iterable[DenyRule], agent: str) -> tuple[DenyRule, ...]:
    return tuple(rule for rule in rules if not rule.agents or agent in rule.agents)


def surest(denials: Iterable[Denial | None]) -> Denial | None:
    return max(filter(None, denials), key=lambda denial: denial.is_certain, default=None)


def of_uses(rules: Sequence[DenyRule], uses: Sequence[Use]) -> Denial | None:
    """Check all but a command's programs, which `of_command` sees more of."""

    def each() -> Iterator[Denial]:
        for use in (use for use in uses if use.tool not in _CLASSES.values()):
            for rule in rules:
                is_named = not rule.programs or any(fnmatchcase(use.program or "", p) for p in rule.programs)
                is_covered = fnmatchcase(use.tool, rule.tool) or (use.tool == NET and _closes_hosts(rule))
                if is_covered and is_named and (match := _leads_to(rule, use.destination or NOWHERE)):
                    yield Denial(rule, use.tool, use.destination, match is Match.YES)

    return surest(each())


def of_command(rules: Sequence[DenyRule], analysis: Analysis, *, sandboxed: bool) -> Denial | None:
    def each() -> Iterator[Denial]:
        for rule in rules:
            if not any(fnmatchcase(tool, rule.tool) for tool in _CLASSES.values()):
                continue
            for found, part in _suspects(rule, analysis):
                # An unknown program may not run what is among its arguments.
                match = min(found, Match.PERHAPS) if part.inside else found
                # In the sandbox, the connection itself will show where it leads.
                if match is Match.PERHAPS and sandboxed and _closes_hosts(rule):
                    continue
                if match:
                    named = (each for each in part.destinations if _leads_to(rule, each) is Match.YES)
                    yield Denial(rule, SHELL, next(named, None), match is Match.YES)

    return surest(each())


def _suspects(rule: DenyRule, analysis: Analysis) -> Iterator[tuple[Match, Part]]:
    for part in analysis.parts:
        is_named = not rule.programs or any(fnmatchcase(part.program, each) for each in rule.programs)
        if is_named:
            yield _covers(rule, part), part
        if part.is_opaque:
            yield Match.PERHAPS, part
    for started in analysis.invocations if rule.programs else ():
        if match := max(starts(pattern, started) for pattern in rule.programs):
            yield from ((min(match, _covers(rule, part)), part) for part in _parts_of(started))


def _parts_of(started: Started) -> Sequence[Part]:
    return started.parts or (Part(started.name, Reach.LOCAL),)


def _covers(rule: DenyRule, part: Part) -> Match:
    """Whether the rule's `tool` and `to` match. `shell` stands for every class of command."""
    if not any(fnmatchcase(tool, rule.tool) for tool in (SHELL, _CLASSES[part.reach])):
        return Match.NO
    # A network program may take its host from its settings. An unknown one is trusted no less than a script.
    unseen = [UNKNOWN] if part.reach is Reach.OUTBOUND and part.why != UNKNOWN_PROGRAM else []
    return max(_leads_to(rule, each) for each in part.destinations or (NOWHERE, *unseen))


def _closes_hosts(rule: DenyRule) -> bool:
    """A host that is denied to every command is denied to the connections that they make."""
    return bool(rule.to) and not rule.programs and fnmatchcase(SHELL, rule.tool)


def _leads_to(rule: DenyRule, destination: str) -> Match:
    patterns = [pattern.lower().rstrip(".") for pattern in rule.to]
    if not patterns or (destination == NOWHERE and NOWHERE in patterns):
        return Match.YES
    if destination == NOWHERE:
        return Match.NO
    if "*" in patterns or any(fnmatchcase(destination.lower(), pattern) for pattern in patterns):
        return Match.YES
    # Git's settings say which host a remote is, and which remote is the default.
    names_hosts = any(not pattern.startswith(_REMOTE) and pattern != NOWHERE for pattern in patterns)
    is_unknown = destination in (UNKNOWN, f"{_REMOTE}default")
    return Match.PERHAPS if is_unknown or (destination.startswith(_REMOTE) and names_hosts) else Match.NO
