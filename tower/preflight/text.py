"""Formats the pre-flight report as text."""

from collections.abc import Iterator, Mapping, Sequence

from tower import durations
from tower.amounts import count, dollars
from tower.factory.clis import GateStrength
from tower.factory.cluster import ANY_NODE
from tower.factory.cycles import Chain
from tower.factory.model import Trigger
from tower.preflight.bounds import Bound, Bounds
from tower.preflight.exposure import Exposure
from tower.preflight.leaks import READS_A_FILE, Fate, Leak, Outlet
from tower.preflight.report import Gating, PreflightReport, Section, Start
from tower.preflight.vendors import Vendor

MARGIN = 16
"""The column at which the text beside each label starts."""
_SHOWN = 8

_HOOKS_SAID: Mapping[GateStrength, str] = {
    "fails closed": "gated by hooks that fail closed",
    "best effort": "gated by hooks at best effort: one that times out can let a call through",
    "asks": "not gated: the command runs as written, and may ask with `gate`",
}
_FATES_SAID: Mapping[Fate, str] = {
    "disabled": "passes unasked, as taint is disabled",
    "ungated": "passes unseen, unless the script calls `gate`",
    "clearance": "passes unasked, by clearance",
    "rule": "passes unasked, by rule",
    "held": "held at the gate",
}


def render(report: PreflightReport) -> list[str]:
    """Format the report as text, with each section indented under its heading."""
    lines: list[str] = []
    for index, section in enumerate(report.sections):
        twin = next((each for each in report.sections[:index] if each.leaks == section.leaks), None)
        lines += [*_render_section(section, twin), ""]
    for resumer in report.resumers:
        does = "picks up the deferred work that is due, with the routes that it had"
        lines += [f"Pipeline {resumer.name} ({_when(resumer.trigger)})", *_labelled("no entry", [does]), ""]
    lines += ["Deferred work comes on top: a trigger may defer `max_runs` jobs, each with fresh limits", ""]
    lines += _render_fallbacks(report.agents)
    if not report.taint_enabled:
        return [*lines, "The gate holds nothing, as taint is disabled"]
    alike: dict[tuple[str, ...], list[str]] = {}
    for gating in report.agents:
        alike.setdefault(tuple(_gating_said(gating)), []).append(gating.agent)
    for said, agents in alike.items():
        lines += [f"The gate, for {_names(agents)}", *said, ""]
    return lines[:-1]


def _render_fallbacks(agents: Sequence[Gating]) -> Iterator[str]:
    alike: dict[tuple[Vendor, ...], list[str]] = {}
    for gating in (each for each in agents if each.vendors[1:]):
        alike.setdefault(gating.vendors, []).append(gating.agent)
    for (first, *others), names in alike.items():
        yield f"Who may see the data of {_names(names)}"
        yield from _labelled("runner", [f"{first.runner}: {first.name}"])
        yield from _labelled("fallback", [f"{each.runner}: {each.name}" for each in others])
        yield ""


def _render_section(section: Section, twin: Section | None) -> Iterator[str]:
    """Format one section. `twin` is an earlier section whose private data takes the same paths."""
    for start in section.starts[:_SHOWN]:
        yield _heading(start)
        if start.source_every:
            polled = f"polled every {durations.brief(start.source_every)}; each new item counts as a trigger"
            yield from _labelled("source", [polled])
        yield from _labelled("one trigger", list(_one_trigger(start.bounds)))
        yield from _labelled("a day", [_a_day(start.bounds)])
        if start.lease:
            yield from _labelled("nodes", _nodes_said(start.nodes, start.lease))
    if len(section.starts) > _SHOWN:
        yield f"… and {len(section.starts) - _SHOWN:,} more entry agents"
    if len(section.starts) > 1:
        yield "From any entry agent"
    loops = [_chain((*cycle, cycle[0])) for cycle in section.cycles]
    yield from _labelled("cycles", _first([[loop] for loop in loops], section.more_cycles) or ["none"])
    leaks = _first(_leaks_said(section.leaks), section.more_leaks)
    if leaks and twin:
        leaks = [f"as in pipeline {twin.starts[0].name}"]
    yield from _labelled("private data", leaks or ["can reach no outbound tool"])
    exposed = _first(_exposures_said(section.exposures), more=False)
    if exposed and twin and twin.exposures == section.exposures:
        exposed = [f"as in pipeline {twin.starts[0].name}"]
    yield from _labelled("untrusted", exposed or ["meets private data and a way out in no agent"])


def _heading(start: Start) -> str:
    if start.kind == "agent":
        return f"Entry agent {start.name}"
    when = _when(start.trigger)
    if start.source_every:
        when = "from its source" if start.trigger.kind == "manual" else f"{when}, and from its source"
    return f"Pipeline {start.name} ({when})"


def _nodes_said(tags: Sequence[str], lease: float) -> list[str]:
    which = "any node" if ANY_NODE in tags else f"nodes tagged {' or '.join(tags)}"
    return [
        f"runs on {which}, with a clone of the repository",
        f"on top of the caps: up to {durations.brief(lease)} of spending on a node that is cut off,",
        "and a repeat of each run that a node loses",
    ]


def _labelled(label: str, lines: Sequence[str]) -> Iterator[str]:
    return (f"  {'' if index else label:<{MARGIN - 2}}{line}" for index, line in enumerate(lines))


def _first(items: Sequence[Sequence[str]], more: bool) -> list[str]:
    lines = [line for item in items[:_SHOWN] for line in item]
    return (
        [*lines, "… and more; `tower check --json` lists further"] if more or len(items) > _SHOWN else lines
    )


def _names(names: Sequence[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else "")


def _chain(agents: Chain) -> str:
    return " → ".join(agents if len(agents) <= _SHOWN else (*agents[: _SHOWN - 2], "…", *agents[-2:]))


def _when(trigger: Trigger) -> str:
    said = {
        "start": "at start",
        "every": f"every {durations.brief(trigger.every)}",
        "cron": f"cron {trigger.cron}",
    }
    return said.get(trigger.kind, trigger.kind)


def _at_most(bound: Bound, dollars_are: str = "") -> str:
    runs = bound.runs and count(bound.runs, "run")
    usd = bound.usd and dollars(bound.usd) + dollars_are
    if runs and usd:
        return f"at most {runs} and {usd}"
    if runs or usd:
        return f"at most {runs or usd}, with no cap on {'dollars' if runs else 'runs'}"
    return "no cap on runs or dollars"


def _one_trigger(found: Bounds) -> Iterator[str]:
    tokens = f" ({found.rails.max_tokens:,} tokens an itinerary)" if found.rails.max_tokens else ""
    if found.spawns:
        yield f"no cap of its own: a run may spawn any number of itineraries{tokens}"
    else:
        yield _at_most(found.worst) + tokens
    counted = (
        f"{found.attempts:,} attempts" * (found.attempts > 1),
        f"up to {found.added_tasks:,} tasks that its agents add" * bool(found.added_tasks),
    )
    if any(counted):
        yield f"that counts {', and '.join(filter(None, counted))}"
    once, worst = found.once, found.worst
    if once.runs and once != worst:
        usd = f" and up to {dollars(once.usd)}" if once.usd and once.usd != worst.usd else ""
        of_one = " for one attempt," * any(counted)
        yield f"{count(once.runs, 'run')}{usd}{of_one} if each run sends once along each route"


def _a_day(found: Bounds) -> str:
    triggers = f"{count(found.triggers_a_day, 'trigger')}: " if found.triggers_a_day else ""
    return triggers + _at_most(found.day, " (the reserve)" if found.reserve_binds else "")


def _leaks_said(leaks: Sequence[Leak]) -> list[list[str]]:
    """Describe the leaks, grouping agents whose own private data has the same outcome."""
    alike: dict[tuple[object, ...], list[Leak]] = {}
    for leak in leaks:
        alike.setdefault((leak.origin, leak.exits, leak.path[1:] and leak.path), []).append(leak)
    items = []
    for first, *others in alike.values():
        who = _names([leak.path[0] for leak in (first, *others)])
        heading = f"{'if ' * (first.origin == READS_A_FILE)}{'any of ' if others else ''}{who} {first.origin}"
        if len(first.path) > 1:
            heading += f", then {_chain(first.path)}"
        fates = (
            [f"held at the gate: the flight {_chain(first.held_at)}"]
            if first.held_at
            else _fates(first.exits)
        )
        items.append([heading, *(f"  {fate}" for fate in fates)])
    return items


def _exposures_said(exposed: Sequence[Exposure]) -> list[list[str]]:
    """Group the agents that are exposed alike. Those with a way out that passes unasked come first."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for each in sorted(exposed, key=lambda it: all(outlet.fate == "held" for outlet in it.exits)):
        unasked = [outlet for outlet in each.exits if outlet.fate != "held"]
        facts = f"text: {each.untrusted}", f"data: {each.private}"
        alike.setdefault((*facts, *(_fates(unasked) or ["the gate holds each way out"])), []).append(
            each.agent
        )
    return [
        [f"meets private data and a way out in {_names(agents)}", *(f"  {line}" for line in lines)]
        for lines, agents in alike.items()
    ]


def _fates(exits: Sequence[Outlet]) -> list[str]:
    tools: dict[Fate, list[str]] = {fate: [] for fate in _FATES_SAID}
    for each in exits:
        tools[each.fate].append(f"{each.tool} ({each.only})" if each.only else each.tool)
    return [f"{_FATES_SAID[fate]}: {', '.join(names)}" for fate, names in tools.items() if names]


def _gating_said(gating: Gating) -> Iterator[str]:
    yield from _labelled("own tools", [_HOOKS_SAID[gating.hooks]])
    if gating.proxied:
        yield from _labelled("MCP servers", [f"gated by the proxy: {', '.join(gating.proxied)}"])
    confined = "every connection is gated, whichever program makes it"
    yield from _labelled(
        "sandbox", [confined if gating.sandbox else "none: its code can do whatever you can"]
    )
