"""`tower check`: a factory's problems, and its pre-flight report."""

from __future__ import annotations

import json
import os
import re
import sys
import textwrap
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tower import amounts, text
from tower.cli import options, output
from tower.protocol.errors import BadUsage
from tower.protocol.home import factory_file

if TYPE_CHECKING:
    from tower.factory.problems import Problem

_WIDEST = 100
_NARROWEST = 20
_TOKEN = r"""@include.*|"(?:\\.|[^"\\])+"|'[^']+'|\[\[?[^][]*\]\]?|\{[^{}]*\}|[\w.+-]+|."""
"""What is underlined: an include, a text, a header or list, a table, a word, or else one character."""


@click.command(epilog=options.examples("tower check", "tower check --strict team/factory.toml"))
@click.argument("file", required=False, type=click.Path(readable=False))
@options.factory_option
@click.option("--strict", is_flag=True, help="Count warnings as errors.")
@options.json_option
@click.option("--schema", is_flag=True, help="Print the JSON Schema of the factory file, for editors.")
def check(file: str | None, strict: bool, as_json: bool, schema: bool) -> None:
    """Check the factory file, and show what it can cost and leak.

    Nothing is started. The exit code is 2 when there is an error.
    """
    # The parsers are slow to import, and `tower --help` loads this module.
    from tower.factory.loader import load
    from tower.factory.schema.validation import json_schema
    from tower.preflight.report import preflight
    from tower.preflight.text import MARGIN, render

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
            {"ok": sound, "problems": [*map(_as_json, problems)], "preflight": report and asdict(report)}
        )
    else:
        lines = {name: source.split("\n") for name, source in loaded.sources.items()}
        for problem in problems:
            _show(problem, lines.get(os.path.abspath(problem.file), []))
        if report:
            for line in (*render(report), ""):
                _say_wrapped(line, MARGIN + 4, _style_of(line))
        output.say(_verdict(_from_here(path), problems), "green" if sound else "red")
    if not sound:
        click.get_current_context().exit(BadUsage.exit_code)


def _from_here(path: Path) -> str:
    """A path that an editor can follow from the working folder."""
    return str(path.relative_to(here) if path.is_relative_to(here := Path.cwd()) else path)


def _as_json(problem: Problem) -> dict[str, object]:
    """Return the problem's fields, with `fix` under its released key, `mend`."""
    fields = asdict(problem)
    fields["mend"] = fields.pop("fix")
    return fields


def _show(problem: Problem, lines: list[str]) -> None:
    colour = "red" if problem.severity == "error" else "yellow"
    place, message = text.one_line(problem.place), text.one_line(problem.message)
    severity = output.paint(problem.severity, colour, sys.stdout)
    print(f"{output.paint(place, 'bold', sys.stdout)}: {severity}: {message}")
    if 0 < problem.line <= len(lines) and lines[problem.line - 1].strip():
        before, fault, after = _excerpt(lines[problem.line - 1], problem.column - 1)
        print(output.paint(f"{problem.line:>6} |", "dim", sys.stdout), before + fault + after)
        carets = "^" * max(1, output.width_of(fault))
        marks = " " * output.width_of(before) + output.paint(carets, colour, sys.stdout)
        print(output.paint("       |", "dim", sys.stdout), marks)
    _say_wrapped(f"       = {text.one_line(problem.fix)}", 9, "cyan")
    output.say()


def _excerpt(line: str, column: int) -> tuple[str, ...]:
    """What comes before the fault, the fault and the rest, cut to fit and with credentials starred out."""
    from tower.factory.credentials import without_secrets

    start = max(0, column - _WIDEST + 30)
    shown = without_secrets(line)[start : start + _WIDEST]
    before, rest = shown[: column - start], shown[column - start :]
    fault = match[0] if (match := re.match(_TOKEN, rest)) else ""
    parts = "…" * bool(start) + before, fault, rest[len(fault) :] + "…" * (len(line) > start + _WIDEST)
    return tuple(text.visible(part).replace("\t", " ") for part in parts)


def _say_wrapped(line: str, margin: int, style: str | None) -> None:
    """On a terminal a long line goes on under its own text. A pipe gets it whole."""
    if not (line and sys.stdout.isatty()):
        output.say(line, style)
        return
    width = max(output.columns(sys.stdout), margin + _NARROWEST)
    for part in textwrap.wrap(line, width, subsequent_indent=" " * margin, break_on_hyphens=False):
        output.say(part, style)


def _style_of(line: str) -> str | None:
    if not line.startswith(" "):
        return "bold" if line else None
    return "yellow" if line.lstrip().startswith("passes") else None


def _verdict(file: str, problems: list[Problem]) -> str:
    severities = [problem.severity for problem in problems]
    counts = [
        amounts.count(severities.count(kind), kind) for kind in ("error", "warning") if kind in severities
    ]
    state = "fails the check" if "error" in severities else "passes the check"
    return f"{file} {state}{', with ' if counts else ''}{' and '.join(counts)}"
