"""Loads a factory file and its prompts, and reports every problem with them at once."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from tower.factory.checks import checkout, cluster, consistency, fallbacks, machine, reach
from tower.factory.model import Factory
from tower.factory.problems import Finding, Problem, Unreadable, Where, listed, position, quoted
from tower.factory.schema import tables
from tower.factory.schema.build import build
from tower.factory.schema.prompts import read_prompt
from tower.factory.schema.validation import MOST_ERRORS, table_around, validate
from tower.factory.text import layover, pasted_servers, syntax
from tower.factory.text.positions import locate
from tower.factory.text.sources import Sources, absolute
from tower.factory.text.translation import Translation

MOST_AGENTS = 1000
_AGENT_HEADER = re.compile(r"^[ \t]*\[agents\.[\w-]+\]", re.MULTILINE)


@dataclass(frozen=True)
class Loaded:
    factory: Factory | None
    """`None` when any problem is an error."""
    problems: tuple[Problem, ...]
    sources: Mapping[str, str]
    """The text of each file that was read, by its absolute path."""
    watched: tuple[Path, ...] = ()
    """The files that affect the result: those that were read, and those that were missing."""


def load(path: Path, *, sources: Mapping[str, str] | None = None) -> Loaded:
    """Load a factory.

    Never raises. Given the `sources` of an earlier load, it reads those instead of the disk.
    """
    files = Sources(path, sources)
    name = files.name(files.factory)
    factory: Factory | None = None
    try:
        text = files.read(files.factory)
        data = _parse(text)
    except Unreadable as fault:
        problems = [fault.problem(name)]
    else:
        translation = Translation()
        layover.translate(data, translation)
        pasted_servers.translate(data, translation)
        factory, reports = _examine(data, files)
        problems = _placed([*translation.findings, *reports], name, text, translation)
    if any(problem.severity == "error" for problem in problems):
        factory = None
    return Loaded(factory, tuple(problems), files.texts, tuple(files.watched))


def _parse(text: str) -> dict[str, Any]:
    # Parsing many thousands of agents takes seconds, so stop at the first one over the limit.
    if header := next(islice(_AGENT_HEADER.finditer(text), MOST_AGENTS, None), None):
        _refuse_too_many(text[: header.end()])
    data = syntax.parse(text)
    if not data:
        raise Unreadable("the file declares nothing", "give it a runner and an agent, as `tower init` does")
    if isinstance(agents := data.get("agents"), dict) and len(agents) > MOST_AGENTS:
        _refuse_too_many(text)
    return data


def _refuse_too_many(text: str) -> None:
    starts = sorted(at for where, at in locate(text).starts.items() if where[:-1] == ("agents",))
    if len(starts) > MOST_AGENTS:
        message = f"a factory may have {MOST_AGENTS:,} agents, and this is one more"
        raise Unreadable(message, "split it into several factories", *position(text, starts[MOST_AGENTS]))


def _examine(data: dict[str, Any], files: Sources) -> tuple[Factory, list[Finding | Problem]]:
    """Build a factory from the valid parts, so that one mistake neither hides nor causes another."""
    document, mistakes, spoilt = validate(data)

    def sound(where: Where) -> bool:
        return not any(where[:length] in spoilt for length in range(1, len(where) + 1))

    def stands(report: Finding | Problem) -> bool:
        if isinstance(report, Problem):
            return True
        table, _ = table_around(report.where)
        return sound(report.where) and all(sound((*table, key)) for key in report.rests_on)

    prompts_are = absolute(document.tower.prompt_dir, files.factory.parent)
    prompts = {name: read_prompt(name, agent, prompts_are, files) for name, agent in document.agents.items()}
    factory = build(document, files.factory, prompts)
    reports: list[Finding | Problem] = []
    # If a whole section is invalid, every name in it would seem undeclared.
    if all(sound((section,)) for section in ("agents", "runners", "pipelines", "templates")):
        reports += _until_too_many(consistency.check(document))
    if sound(("defaults", "runner")):
        reports += _without_runner(document)
    if sound(("tower", "prompt_dir")):
        reports += (report for prompt in prompts.values() for report in prompt.reports)
    if not any(where[0] == "flags" or where[:1] + where[2:3] == ("pipelines", "flags") for where in spoilt):
        reports += reach.check_flags(factory, prompts)
    errors = [each.where for each in reports if isinstance(each, Finding) and each.severity == "error"]
    if not any(map(_shapes_the_graph, (*spoilt, *errors))):
        reports += reach.check_routes(factory, document)
    reports += cluster.check(document, is_declared="cluster" in data)
    if not any(where[0] == "pipelines" for where in spoilt):
        reports += cluster.unused(document)
    reports += fallbacks.check(factory)
    reports += machine.check(factory, document)
    reports += checkout.check(factory)
    return factory, [*mistakes, *filter(stands, reports)]


def _until_too_many(findings: Iterator[Finding]) -> Iterator[Finding]:
    errors = 0
    for finding in findings:
        yield finding
        if (errors := errors + (finding.severity == "error")) == MOST_ERRORS:
            return


def _without_runner(document: tables.DocumentTable) -> Iterator[Finding]:
    choices = (
        f" to {listed(document.runners, 'or')}" if document.runners else ", and declare it under [runners]"
    )
    for name, agent in document.agents.items():
        if not (agent.runner or document.defaults.runner):
            fix = f"set `runner`, here or under [defaults]{choices}"
            yield Finding(("agents", name, "runner"), f"agent {quoted(name)} has no runner", fix)


def _shapes_the_graph(where: Where) -> bool:
    match where:
        case ("routes" | "pipelines" | "agents",) | ("routes" | "pipelines" | "agents", _):
            return True
        case ("routes", _, key, *_):
            return key in ("from", "to", "pipelines", "mode")
        case ("pipelines" | "agents", _, key, *_):
            return key in ("entry", "ends_at", "access", "routes_from", "resumes", "adds_tasks")
    return False


def _placed(
    reports: list[Finding | Problem], name: str, text: str, translation: Translation
) -> list[Problem]:
    """Add positions to the problems, and sort them in file order with those in prompts last."""
    problems = [report for report in reports if isinstance(report, Problem)]
    if findings := [report for report in reports if isinstance(report, Finding)]:
        positions = locate(text)
        line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        for finding in findings:
            offset = positions.of(translation.as_written(finding.where), value=finding.at_value)
            line = bisect_right(line_starts, offset)
            column = offset - line_starts[line - 1] + 1
            problems.append(Problem(name, line, column, finding.severity, finding.message, finding.fix))
    return sorted(
        dict.fromkeys(problems), key=lambda each: (each.file != name, each.file, each.line, each.column)
    )
