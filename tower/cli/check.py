"""`tower check`: a factory's problems, and its pre-flight report."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tower import text
from tower.cli import options, output
from tower.client.errors import BadUsage
from tower.client.home import factory_file

if TYPE_CHECKING:
    from tower.factory.problems import Problem

_WIDEST = 100


@click.command(epilog=options.examples("tower check", "tower check --strict team/factory.toml"))
@click.argument("file", required=False, type=click.Path(readable=False))
@options.factory_option
@click.option("--strict", is_flag=True, help="Count warnings as errors.")
@options.json_option
@click.option("--schema", is_flag=True, help="Print the JSON Schema of the factory file, for editors.")
def check(file: str | None, strict: bool, as_json: bool, schema: bool) -> None:
    """Report a factory's problems, and what it can cost and leak.

    Nothing is started. The exit code is 2 when there is an error.
    """
    # The parsers are slow to import, and `tower --help` loads this module.
    from tower.factory.loader import load
    from tower.factory.preflight import preflight, render
    from tower.factory.validation import json_schema

    if schema:
        print(json.dumps(json_schema(), indent=2))
        return
    path = Path(factory_file(file or options.given_file()))
    loaded = load(path)
    sound = loaded.factory is not None and not (strict and loaded.problems)
    report = preflight(loaded.factory) if loaded.factory else None
    problems = [
        replace(each, file=_from_here(path.parent / each.file), severity="error" if strict else each.severity)
        for each in loaded.problems
    ]
    if as_json:
        output.data(
            {"ok": sound, "problems": [*map(asdict, problems)], "preflight": report and asdict(report)}
        )
    else:
        lines = {name: source.split("\n") for name, source in loaded.sources.items()}
        for problem in problems:
            _show(problem, lines.get(os.path.abspath(problem.file), []))
        if report:
            for line in (*render(report), ""):
                output.say(line, _style_of(line))
        output.say(_verdict(_from_here(path), problems), "green" if sound else "red")
    if not sound:
        click.get_current_context().exit(BadUsage.exit_code)


def _from_here(path: Path) -> str:
    """A path that an editor can follow from the working folder."""
    return str(path.relative_to(here) if path.is_relative_to(here := Path.cwd()) else path)


def _show(problem: Problem, lines: list[str]) -> None:
    from tower.factory.credentials import without_secrets

    colour = "red" if problem.severity == "error" else "yellow"
    place, message = text.one_line(problem.place), text.one_line(problem.message)
    print(f"{place}: {output.paint(problem.severity, colour, sys.stdout)}: {message}")
    if 0 < problem.line <= len(lines):
        line, column = without_secrets(lines[problem.line - 1]), problem.column - 1
        start = max(0, column - _WIDEST + 20)
        before, after = (
            text.visible(part).replace("\t", " ")
            for part in (line[start:column], line[column : start + _WIDEST])
        )
        before = "…" + before if start else before
        output.say(f"{problem.line:>6} | {before}{after}{'…' if len(line) > start + _WIDEST else ''}")
        output.say(f"       | {' ' * len(before)}^", colour)
    output.say(f"       = {text.one_line(problem.mend)}\n", "cyan")


def _style_of(line: str) -> str | None:
    if not line.startswith(" "):
        return "bold" if line else None
    return "yellow" if line.lstrip().startswith("passes") else None


def _verdict(file: str, problems: list[Problem]) -> str:
    severities = [problem.severity for problem in problems]
    counts = [
        output.count(severities.count(kind), kind) for kind in ("error", "warning") if kind in severities
    ]
    state = "fails the check" if "error" in severities else "is ready to fly"
    return f"{file} {state}{': ' if counts else ''}{', '.join(counts)}"
