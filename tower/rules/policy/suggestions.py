"""Finds the allow rules that would have freed the most of the calls that the gate has held."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tower.factory.model import AllowRule, Label, TaintPolicy
from tower.rules.calls import BUILD, DESTROY, LOCAL_SHELL, NET, SEND, SHELL, UNKNOWN, WEB
from tower.rules.gate import NOWHERE, Grant, Held, Use, judge
from tower.rules.policy import deny
from tower.rules.policy.always import runs_anything
from tower.rules.shell import Reach, analyse
from tower.rules.shell.classing import ProgramPolicy, classed

_MOST_CANDIDATES = 50


@dataclass(frozen=True)
class Hold:
    """A call that was held, with the uses that nothing covered."""

    agent: str
    label: Label
    uses: tuple[Use, ...]
    call: str = ""
    was_refused: bool = False
    """The operator has denied such a call."""
    untrusted: bool = False


@dataclass(frozen=True)
class Suggestion:
    rules: tuple[AllowRule, ...]
    """Several if the calls need them all."""
    frees: int
    """The holds that these rules free alone, and no earlier suggestion does."""
    example: str
    risk: str


def still_held(policy: TaintPolicy, holds: Iterable[Hold]) -> Counter[Hold]:
    """Count the holds that the policy would ask about again, each with the uses that it would ask about."""
    left: Counter[Hold] = Counter()
    for hold, times in Counter(holds).items():
        decision = judge(
            policy, hold.agent, hold.label, _as_classed_now(policy, hold), untrusted=hold.untrusted
        )
        denial = _denial(policy, hold)
        if isinstance(decision, Held) and not (denial and denial.is_certain):
            left[replace(hold, uses=decision.uses)] += times
    return left


def suggest(policy: TaintPolicy, held: Counter[Hold], most: int) -> list[Suggestion]:
    # No allow rule frees a call that a deny rule may cover.
    held = Counter({hold: times for hold, times in held.items() if not _denial(policy, hold)})
    left = held.copy()
    candidates = list(_candidates(held))
    frees = {
        rules: [hold for hold in held if _frees(replace(policy, allow=rules), hold)] for rules in candidates
    }
    chosen: list[Suggestion] = []
    while frees and len(chosen) < most:
        # Of two that free as many, the narrower.
        rules = max(frees, key=lambda each: (sum(left[hold] for hold in frees[each]), -len(each)))
        freed = Counter({hold: left.pop(hold) for hold in frees.pop(rules) if hold in left})
        if not freed:
            break
        risks = list(dict.fromkeys(map(_risk, rules)))
        risks += ["You have denied such a call."] * any(hold.was_refused for hold in freed)
        risks += ["Runs that had seen untrusted text made such calls."] * any(
            hold.untrusted for hold in freed
        )
        chosen.append(Suggestion(rules, freed.total(), freed.most_common(1)[0][0].call, " ".join(risks)))
    return chosen


def _as_classed_now(policy: TaintPolicy, hold: Hold) -> list[Use]:
    """Since the hold, the factory may have made one of its programs local, or a build."""
    if all(use.tool != SHELL for use in hold.uses):
        return list(hold.uses)
    parts = classed(analyse(hold.call), ProgramPolicy.of(policy), lambda part: part.reach).parts
    reach = {part.program: part.reach for part in sorted(parts, key=lambda part: part.reach)}
    lowered = {Reach.LOCAL: Use(LOCAL_SHELL), Reach.BUILD: Use(BUILD)}
    return [
        lowered.get(reach.get(use.program or "", Reach.OUTBOUND), use) if use.tool == SHELL else use
        for use in hold.uses
    ]


def _denial(policy: TaintPolicy, hold: Hold) -> deny.Denial | None:
    if not (rules := deny.rules_for(policy.deny, hold.agent)):
        return None
    is_a_command = any(use.tool in (SHELL, BUILD) for use in hold.uses)
    by_text = deny.of_command(rules, analyse(hold.call), sandboxed=False) if is_a_command else None
    return deny.surest([by_text, deny.of_uses(rules, hold.uses)])


def _frees(policy: TaintPolicy, hold: Hold) -> bool:
    return not isinstance(judge(policy, hold.agent, hold.label, hold.uses, untrusted=hold.untrusted), Held)


def _candidates(held: Counter[Hold]) -> Iterator[tuple[AllowRule, ...]]:
    """The narrowest rules for each common kind of hold, for the agents that met it."""
    counts: Counter[tuple[AllowRule, ...]] = Counter()
    agents: dict[tuple[AllowRule, ...], set[str]] = {}
    for hold, times in held.items():
        if rules := _rules_for(hold.uses, hold.label):
            counts[rules] += times
            agents.setdefault(rules, set()).add(hold.agent)
    for rules, _ in counts.most_common(_MOST_CANDIDATES):
        yield tuple(replace(rule, agents=tuple(sorted(agents[rules]))) for rule in rules)


def _rules_for(uses: Sequence[Use], label: Label) -> tuple[AllowRule, ...]:
    rules = set()
    for use in uses:
        # A rule that left out marked runs would free only the first of a run's fetches.
        rule = Grant.of("", use, label, untrusted=True).as_rule()
        is_open_ended = UNKNOWN in (use.tool, use.program, use.destination) or runs_anything(
            use.program or ""
        )
        if rule is None or is_open_ended or use.tool == DESTROY:
            return ()
        rules.add(rule)
    return tuple(sorted(rules, key=repr))


def _risk(rule: AllowRule) -> str:
    data, to = f"{rule.up_to} data", next((each for each in rule.to if each != NOWHERE), None)
    if rule.tool == BUILD:
        return f"Any test or script, including one that the agent wrote, could send {data} anywhere."
    if rule.tool == SEND:
        return f"{to} would be given {data}, above its clearance."
    if rule.tool == SHELL:
        where = to or "wherever its own settings say"
        return f"`{', '.join(rule.programs)}`, with any other arguments, could send {data} to {where}."
    if rule.tool in (WEB, NET):
        return f"Requests could carry {data} to {f'any account at {to}' if to else 'the search provider'}."
    return f"{rule.tool} could be given {data}, and do all that it can do, unasked."
