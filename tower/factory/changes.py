"""Describes the differences between two factories, for the operator who must approve the change.

It walks the model's fields, so a field that is added there is covered here.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, Field, fields, is_dataclass
from pathlib import Path
from typing import Any

from tower import durations
from tower.amounts import count
from tower.factory.credentials import without_secrets
from tower.factory.graph import Edge, RouteGraph
from tower.factory.model import AllowRule, DenyRule, Factory, Passage, Trigger
from tower.factory.problems import dotted
from tower.factory.schema.tables import DefaultsTable, TowerTable
from tower.text import visible

Key = tuple[str, ...]

# Where the file's key is not the model's field. `()` puts a group's fields in the table around it.
_FACTORY_KEYS: Mapping[str, Key] = {
    **{name: ("tower", name) for name in TowerTable.model_fields},
    **{name: ("defaults", name) for name in DefaultsTable.model_fields},
    "parks": ("tower", "unanswered"),
    "rails": ("defaults",),
    "resumers": ("pipelines",),
    "usd_per_credit": ("copilot", "usd_per_credit"),
    "half_lives": ("scent", "half_life"),
    "warn_on_conflict": ("scent", "on_conflict"),
}
_KEYS: Mapping[str, Key] = {
    "rails": (),
    "tuning": (),
    "tunings": ("agents",),
    "read_only": ("access",),
    "per_itinerary": ("workspace",),
    "serves_caller": ("workspace",),
}
_CHOICES = {
    "read_only": ("read-write", "read-only"),
    "per_itinerary": ("shared", "per-itinerary"),
    "serves_caller": ("shared", "caller"),
    "parks": ("deny", "park"),
    "warn_on_conflict": ("refuse", "warn"),
}
_DURATIONS = re.compile(r"(.*_)?timeout|.*_after|every|lease|window|half_lives")
_WITHHELD = ("env", "headers")


def describe(old: Factory, new: Factory) -> list[str]:
    """Return a line for each difference, under the file's own keys. Empty only when the two are equal."""
    return [visible(line).replace("\n", r"\n") for line in _differences((), "", old, new)]


def _differences(key: Key, field: str, old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    name = dotted(key)
    if isinstance(new, RouteGraph):
        yield from _items("route", [*map(_edge, old.edges)], [*map(_edge, new.edges)])
    elif field == "allow":
        yield from _items("allow rule", [*map(_rule, old)], [*map(_rule, new)])
    elif field == "deny":
        yield from _items("deny rule", [*map(_denial, old)], [*map(_denial, new)])
    elif field == "prompt":
        yield f"{name}: {_prompt_change(old, new)}"
    elif isinstance(new, Mapping):
        yield from _entries(key, field, old, new)
    elif _is_table(old) and _is_table(new):
        for each in fields(new):
            inner = _key_of(key, each.name)
            yield from _differences(inner, each.name, getattr(old, each.name), getattr(new, each.name))
    elif field in ("source", "cluster"):
        yield from _entries(key[:-1], field, {field: old} if old else {}, {field: new} if new else {})
    else:
        before, after = _shown(field, old), _shown(field, new)
        yield (
            f"{name}: {before} → {after}" if before != after else f"{name}: a hidden part of {after} changed"
        )


def _is_table(value: object) -> bool:
    return is_dataclass(value) and not isinstance(value, Trigger)


def _key_of(table: Key, field: str) -> Key:
    return (*table, *(_KEYS if table else _FACTORY_KEYS).get(field, (field,)))


def _entries(key: Key, field: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for entry in {**old, **new}:
        inner = (*key, entry)
        if entry not in new:
            yield f"{dotted(inner)}: removed"
        elif entry not in old:
            yield f"{dotted(inner)}: added"
            if _is_table(new[entry]):
                yield from _settings(inner, new[entry])
        elif field not in _WITHHELD:
            yield from _differences(inner, field if field == "half_lives" else "", old[entry], new[entry])
        elif old[entry] != new[entry]:
            yield f"{dotted(inner)}: its value changed"


def _settings(key: Key, table: Any) -> Iterator[str]:
    """List what a new table sets, since that is what approving it grants."""
    for each in fields(table):
        inner, value, default = _key_of(key, each.name), getattr(table, each.name), _default(each)
        if value == default or each.name == "name":
            continue
        if _is_table(value):
            yield from _settings(inner, value)
        elif isinstance(value, Mapping) or each.name == "prompt":
            yield from _differences(inner, each.name, default, value)
        else:
            yield f"{dotted(inner)}: {_shown(each.name, value)}"


def _default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _items(kind: str, old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    before, after = Counter(old), Counter(new)
    yield from (f"{kind} removed: {item}" for item in before - after)
    yield from (f"{kind} added: {item}" for item in after - before)
    if [item for item in old if after[item] == before[item]] != [
        item for item in new if after[item] == before[item]
    ]:
        yield f"{kind}s are in another order"


def _edge(edge: Edge) -> str:
    notes = [
        edge.spawn and "spawns",
        edge.departs_now and "departs now",
        edge.join and f"joins {edge.join.mode} of {', '.join(edge.join.senders)}",
        edge.join and edge.join.timeout and f"for up to {_duration(edge.join.timeout)}",
        edge.pipelines is not None and f"only in {', '.join(sorted(edge.pipelines))}",
    ]
    detail = "; ".join(note for note in notes if isinstance(note, str))
    return f"{edge.sender} → {edge.to}" + (f" ({detail})" if detail else "")


def _rule(rule: AllowRule) -> str:
    programs = f" ({', '.join(rule.programs)})" if rule.programs else ""
    return (
        f"{', '.join(rule.agents) or 'every agent'} may use {rule.tool}{programs} "
        f"to {', '.join(rule.to) or 'any destination'}, with data up to {rule.up_to}"
        + ", unless it has seen untrusted text"
        * rule.trusted_only
    )


def _denial(rule: DenyRule) -> str:
    return rule.describe() + (f": {rule.why}" if rule.why else "")


def _prompt_change(old: Sequence[Passage], new: Sequence[Passage]) -> str:
    before, after = (
        Counter((line, passage.when) for passage in prompt for line in passage.text.splitlines())
        for prompt in (old, new)
    )
    counts = {"added": (after - before).total(), "removed": (before - after).total()}
    said = [f"{count(number, 'line')} {verb}" for verb, number in counts.items() if number]
    return ", ".join(said) or "its lines are rearranged"


def _duration(seconds: float) -> str:
    """Format a duration without rounding, which could hide a small change."""
    brief = durations.brief(seconds)
    return brief if durations.parse(brief) == seconds else f"{seconds:.12g}s"


def _shown(field: str, value: Any) -> str:
    if field in _CHOICES:
        return _CHOICES[field][value]
    if value is None or value == math.inf:
        return "no cap" if value else "none"
    if isinstance(value, Trigger):
        return {"every": f"every {_duration(value.every)}", "cron": f"cron {value.cron}"}.get(
            value.kind, value.kind
        )
    if _is_table(value):
        value = vars(value)
    elif _DURATIONS.fullmatch(field):
        return _duration(value)
    elif isinstance(value, float):
        return f"{value:.12g}"
    return without_secrets(json.dumps(value, ensure_ascii=False, default=Path.__str__))
