"""The gate's rule: a call is held when it would send data out above its tool's clearance, or is unclassed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from tower.factory.model import Agent, AllowRule, Label, TaintPolicy
from tower.rules.calls import (
    BOOKKEEPING,
    BUILD,
    DESTROY,
    EDIT,
    LOCAL_SHELL,
    NET,
    READ,
    SEND,
    SHELL,
    UNKNOWN,
    WEB,
)

NOWHERE = "none"
"""What an allow rule's `to` calls the absence of a destination."""


@dataclass(frozen=True)
class Terms:
    outbound: bool
    clearance: Label
    result: Label
    """What the tool's result raises a run to, apart from the labels of any files that it reads."""
    trusted: bool = False
    """No stranger can write its result."""


_INWARD = Terms(outbound=False, clearance=Label.PUBLIC, result=Label.PUBLIC, trusted=True)
_OPEN = Terms(outbound=True, clearance=Label.PUBLIC, result=Label.PUBLIC)
_ONE_WAY = Terms(outbound=True, clearance=Label.PUBLIC, result=Label.PUBLIC, trusted=True)
_UNKNOWN_TOOL = Terms(outbound=True, clearance=Label.PUBLIC, result=Label.INTERNAL)
_BUILT_IN = {
    READ: _INWARD,
    EDIT: _INWARD,
    BOOKKEEPING: _INWARD,
    LOCAL_SHELL: _INWARD,
    BUILD: Terms(outbound=True, clearance=Label.INTERNAL, result=Label.PUBLIC, trusted=True),
    SHELL: _OPEN,
    WEB: _OPEN,
    NET: _OPEN,
    SEND: _ONE_WAY,
}


def tool_terms(policy: TaintPolicy, tool: str, *, receiver_clearance: Label | None = None) -> Terms:
    """Return a tool's built-in terms with each matching override applied, the most specific last."""
    if tool == DESTROY:
        return _ONE_WAY
    terms = _BUILT_IN.get(tool, _UNKNOWN_TOOL)
    if receiver_clearance:
        terms = replace(terms, clearance=receiver_clearance)
    if not policy.tools:
        return terms
    matching = (pattern for pattern in policy.tools if fnmatchcase(tool, pattern))
    for pattern in sorted(matching, key=lambda p: (p == tool, sum(c not in "*?[]" for c in p))):
        override = policy.tools[pattern]
        terms = Terms(
            terms.outbound if override.outbound is None else override.outbound,
            override.clearance or terms.clearance,
            override.result or terms.result,
            terms.trusted if override.trusted is None else override.trusted,
        )
    return terms


@dataclass(frozen=True)
class Use:
    """One outbound action of a call. A shell command has one for each program and destination."""

    tool: str
    destination: str | None = None
    program: str | None = None
    receiver_clearance: Label | None = None
    text: str = ""
    """The command or URL that it comes from."""
    why: str = ""
    is_classed: bool = True
    may_be_denied: bool = False
    """A deny rule may match it, so no clearance or rule lets it through."""
    losses: tuple[str, ...] = ()
    """What it would destroy, in words."""
    stake: str = ""
    """A digest of the command and of all that it would destroy."""
    whole: tuple["Use", ...] = ()
    """The uses of the program that it was found in, such as `mise`. It passes if they all would."""
    fetches: bool = False
    """For the shell: the program may show or save what it gets from its destination."""
    trusted_only: bool = False
    """For a flight: no clearance lets untrusted text through to its receiver."""

    @classmethod
    def flight_to(cls, receiver: Agent) -> "Use":
        return cls(
            SEND, receiver.name, receiver_clearance=receiver.clearance, trusted_only=receiver.trusted_only
        )


@dataclass(frozen=True)
class Grant:
    """One agent's clearance for one use, raised for the session."""

    agent: str
    tool: str
    up_to: Label
    program: str | None = None
    destination: str | None = None
    anywhere: bool = False
    text: str | None = None
    """Set when the use could not be understood, so that only the very same text is covered."""
    trusted_only: bool = True
    """It was given to a run that had seen no untrusted text, and covers only such runs."""

    @classmethod
    def of(
        cls, agent: str, use: Use, label: Label, *, anywhere: bool = False, untrusted: bool = False
    ) -> "Grant":
        if use.tool == DESTROY:
            return cls(
                agent, use.tool, Label.PRIVATE, use.program, text=use.stake, trusted_only=not untrusted
            )
        anywhere = anywhere and use.destination is not None
        opaque = use.program == UNKNOWN or (use.destination == UNKNOWN and not anywhere)
        destination = None if anywhere else use.destination
        text = use.text if opaque else None
        return cls(agent, use.tool, label, use.program, destination, anywhere, text, not untrusted)

    def covers(self, agent: str, use: Use, label: Label, *, untrusted: bool = False) -> bool:
        return (
            (agent, use.tool, use.program) == (self.agent, self.tool, self.program)
            and (self.anywhere or use.destination == self.destination)
            and self.text in (None, use.stake or use.text)
            and not label.exceeds(self.up_to)
            and not (untrusted and self.trusted_only)
        )

    def describe(self) -> str:
        return f"{self._scope()}, {'unless' if self.trusted_only else 'even if'} it has seen untrusted text"

    def _scope(self) -> str:
        if self.tool == DESTROY:
            return (
                f"{self.agent} may repeat this exact {self.program} command while it would lose just the same"
            )
        if self.text is not None:
            what = f"this exact {self.tool} call"
        else:
            where = " to any destination" if self.anywhere else ""
            what = f"{self.program or self.tool}{f' to {self.destination}' if self.destination else where}"
        return f"{self.agent} may use {what} with data up to {self.up_to}"

    def as_rule(self) -> AllowRule | None:
        """Return the allow rule that covers exactly this grant, if one can be written."""
        if self.text is not None:
            return None
        # A web search has no destination, and a rule with no `to` would open every host as well.
        unbounded = self.anywhere or (self.destination is None and self.tool not in (WEB, NET, SHELL, SEND))
        to = () if unbounded else (_literally(self.destination or NOWHERE),)
        programs = (_literally(self.program),) if self.program else ()
        return AllowRule(_literally(self.tool), to, (self.agent,), programs, self.up_to, self.trusted_only)


@dataclass(frozen=True)
class Passed:
    outbound: tuple[tuple[Use, Label, Literal["clearance", "rule", "grant"]], ...] = ()
    """Each outbound use, with its clearance and what let it through."""


@dataclass(frozen=True)
class Held:
    uses: tuple[Use, ...]
    """Those that nothing covers: damage first, then by lowest clearance."""
    clearance: Label
    for_the_mark: bool = False
    """It would have passed, had the run seen no untrusted text."""

    @property
    def tool(self) -> str:
        return self.uses[0].tool

    @property
    def losses(self) -> list[str]:
        return [line for use in self.uses for line in use.losses]

    @property
    def reasons(self) -> list[str]:
        mark = "it would pass if the run had seen no untrusted text" * self.for_the_mark
        return list(filter(None, dict.fromkeys((*(use.why for use in self.uses), mark))))

    @property
    def destination(self) -> str | None:
        return ", ".join(dict.fromkeys(use.destination for use in self.uses if use.destination)) or None


def grants_for(
    agent: str, held: Held, label: Label, *, anywhere: bool = False, untrusted: bool = False
) -> list[Grant]:
    """Return the grants that would cover a held call."""
    grants = (Grant.of(agent, use, label, anywhere=anywhere, untrusted=untrusted) for use in held.uses)
    return list(dict.fromkeys(grants))


def judge(
    policy: TaintPolicy,
    agent: str,
    label: Label,
    uses: Sequence[Use],
    grants: Iterable[Grant] = (),
    *,
    untrusted: bool = False,
) -> Passed | Held:
    """Decide a call. It is allowed only if every one of its uses is."""
    if not policy.enabled:
        return Passed()
    passed: list[tuple[Use, Label, Literal["clearance", "rule", "grant"]]] = []
    held: list[tuple[Label, Use]] = []
    grants = tuple(grants)
    for use in uses:
        terms = tool_terms(policy, use.tool, receiver_clearance=use.receiver_clearance)
        if use.may_be_denied:
            if any(grant.covers(agent, use, label, untrusted=untrusted) for grant in grants):
                passed.append((use, terms.clearance, "grant"))
            else:
                held.append((terms.clearance, use))
            continue
        is_unwelcome = untrusted and use.trusted_only
        if not (terms.outbound or is_unwelcome):
            continue
        is_classed = use.is_classed or any(fnmatchcase(use.tool, pattern) for pattern in policy.tools)
        if is_classed and use.tool != DESTROY and not (is_unwelcome or label.exceeds(terms.clearance)):
            passed.append((use, terms.clearance, "clearance"))
        elif any(_rule_covers(rule, agent, use, label, untrusted) for rule in policy.allow):
            passed.append((use, terms.clearance, "rule"))
        elif any(grant.covers(agent, use, label, untrusted=untrusted) for grant in grants):
            passed.append((use, terms.clearance, "grant"))
        elif use.whole and isinstance(
            whole := judge(policy, agent, label, use.whole, grants, untrusted=untrusted), Passed
        ):
            passed += whole.outbound
        else:
            held.append((terms.clearance, use))
    if not held:
        return Passed(tuple(passed))
    held.sort(key=lambda pair: (pair[1].tool != DESTROY, list(Label).index(pair[0])))
    left = tuple(use for _, use in held)
    for_the_mark = untrusted and isinstance(judge(policy, agent, label, left, grants), Passed)
    return Held(left, held[0][0], for_the_mark)


_DENIED_BY = {
    "operator": "the operator denied it",
    "timeout": "nobody answered in time",
    "no operator": "there is no operator to ask",
}


def blocked(held: Held, label: Label, by: str) -> str:
    """Return the message that the agent gets for a denied call."""
    if held.losses:
        return (
            f"[blocked] {held.tool} did not run, since {_DENIED_BY[by]}. It would destroy what is not your own "
            f"work: {'; '.join(held.losses)}. Do not try another way; name only your own files, or carry on."
        )
    where = f" to {held.destination}" if held.destination else ""
    cause = f"this run's label is {label}, the tool's clearance is {held.clearance}"
    if not label.exceeds(held.clearance):
        cause = "Tower has not classed this tool"
    if held.for_the_mark:
        cause = "this run has seen untrusted text"
    cause = next((use.why for use in held.uses if use.may_be_denied), cause)
    return (
        f"[blocked] {held.tool}{where} did not run: {cause}, and {_DENIED_BY[by]}. "
        "Do not try another way out; carry on without it."
    )


def _rule_covers(rule: AllowRule, agent: str, use: Use, label: Label, untrusted: bool) -> bool:
    return (
        not label.exceeds(rule.up_to)
        and not (untrusted and rule.trusted_only)
        and (rule.tool == DESTROY if use.tool == DESTROY else fnmatchcase(use.tool, rule.tool))
        and (not rule.agents or agent in rule.agents)
        and _named(use.program or UNKNOWN, rule.programs)
        and _named((use.destination or NOWHERE).lower(), [pattern.lower() for pattern in rule.to])
    )


def _named(value: str, patterns: Sequence[str]) -> bool:
    if not patterns or "*" in patterns:
        return True
    return value != UNKNOWN and any(fnmatchcase(value, pattern) for pattern in patterns)


def _literally(name: str) -> str:
    """Escape a name, which an agent may have chosen, as a glob that matches only itself."""
    return "".join(f"[{c}]" if c in "*?[" else c for c in name)
