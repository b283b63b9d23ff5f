"""Reads an agent's instructions, replacing each `@include` line with the file that it names."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tower.factory.model import Passage
from tower.factory.problems import Finding, Problem, Severity, Unreadable, Where, position, quoted
from tower.factory.schema import tables
from tower.factory.text import layover
from tower.factory.text.sources import Missing, Sources, absolute

DEEPEST = 8
# A few small files that each include the next many times would otherwise fill the memory.
_MOST_CHARACTERS = 4 * 1024 * 1024
_MOST_INCLUDES = 1000

_DIRECTIVE = re.compile(r"^[^\S\n]*(@include(?![\w-]).*)\n?", re.MULTILINE)
_PARTS = re.compile(
    r"@include(?:\s*\(\s*(?P<negated>!?)\s*(?P<flag>[^\s()!]+)\s*\)|(?=\s+[^\s(]))(?P<path>.+)"
)

Blame = Callable[[Severity, str, str], Finding | Problem]
"""Makes a report, from a severity, message and fix, at the line that asked for something."""
Conditions = tuple[tuple[str, bool], ...]


@dataclass
class PromptText:
    passages: list[Passage] = field(default_factory=list)
    flags: dict[str, Blame] = field(default_factory=dict)
    """The flags that its includes test, each with the first line that does."""
    reports: list[Finding | Problem] = field(default_factory=list)


def read_prompt(name: str, agent: tables.AgentTable, folder: Path, sources: Sources) -> PromptText:
    reader = _PromptReader(folder, sources)
    try:
        if agent.prompt_file is not None:
            blame = partial(_at_key, ("agents", name, "prompt_file"))
            reader.include(agent.prompt_file, folder, (), (), blame)
        elif agent.prompt:
            blame = partial(_at_key, ("agents", name, "prompt"))
            reader.expand(agent.prompt, folder, (), (), lambda _offset: blame)
    except _TooLarge:
        message = f"in all, this prompt has over 4 MB of text or {_MOST_INCLUDES:,} includes"
        reader.prompt.reports.append(blame("error", message, "include less"))
    return reader.prompt


class _TooLarge(Exception):
    pass


def _at_key(where: Where, severity: Severity, message: str, fix: str) -> Finding:
    return Finding(where, message, fix, severity, at_value=True)


def _at_offset(file: str, text: str, offset: int) -> Blame:
    return lambda severity, message, fix: Problem(file, *position(text, offset), severity, message, fix)


class _PromptReader:
    def __init__(self, folder: Path, sources: Sources) -> None:
        self.prompt = PromptText()
        self._folder = folder
        self._sources = sources
        self._characters = self._includes = 0

    def include(
        self, written: str, base: Path, when: Conditions, chain: tuple[Path, ...], blame: Blame
    ) -> None:
        path = absolute(written, base)
        name = self._sources.name(path)
        if refusal := next(self._refusals(path, chain), None):
            self.prompt.reports.append(blame("error", *refusal))
            return
        try:
            text = self._sources.read(path)
        except Missing:
            fix = f"write it, or fix the path, which starts from {quoted(self._sources.name(base))}"
            self.prompt.reports.append(blame("error", f"there is no prompt file {quoted(name)}", fix))
        except Unreadable as fault:
            whole = partial(blame, "error", f"{quoted(name)}: {fault.message}", fault.fix)
            self.prompt.reports.append(fault.problem(name) if fault.line else whole())
        else:
            if not chain and not text.strip():
                self.prompt.reports.append(blame("warning", f"{quoted(name)} is empty", "write the prompt"))
            self._characters += len(text)
            if self._characters > _MOST_CHARACTERS:
                raise _TooLarge
            self.expand(text, path.parent, when, (*chain, path), partial(_at_offset, name, text))

    def _refusals(self, path: Path, chain: tuple[Path, ...]) -> Iterator[tuple[str, str]]:
        name, real = self._sources.name, self._sources.real
        if not (path.is_relative_to(self._folder) and real(path).is_relative_to(real(self._folder))):
            message = f"{quoted(name(path))} leads out of the prompt folder, {quoted(name(self._folder))}"
            yield message, "move the file inside, or change `prompt_dir`"
        if path in chain:
            cycle = " → ".join(name(link) for link in (*chain[chain.index(path) :], path))
            yield f"these includes form a cycle: {cycle}", "remove one of them"
        if len(chain) > DEEPEST:
            yield f"includes are nested more than {DEEPEST} deep", "include this file from higher up"

    def expand(
        self, text: str, base: Path, when: Conditions, chain: tuple[Path, ...], at: Callable[[int], Blame]
    ) -> None:
        for offset, message, fix in layover.foreign_tools(text):
            self.prompt.reports.append(at(offset)("warning", message, fix))
        done = 0
        for line in _DIRECTIVE.finditer(text):
            self._includes += 1
            if self._includes > _MOST_INCLUDES:
                raise _TooLarge
            self._add(text[done : line.start()], when)
            done, blame = line.end(), at(line.start(1))
            parts = _PARTS.fullmatch(line[1].rstrip())
            if not parts or not (path := _unquoted(parts["path"].strip())) or "\0" in path:
                fix = "write `@include path`, `@include(flag) path` or `@include(!flag) path`"
                self.prompt.reports.append(blame("error", "this `@include` cannot be read", fix))
                continue
            if path[0] in "“‘":
                self.prompt.reports.append(
                    blame("error", f"{path[0]} is a curly quote", "use straight quotes")
                )
                continue
            inner = when
            if flag := parts["flag"]:
                self.prompt.flags.setdefault(flag, blame)
                inner = (*when, (flag, not parts["negated"]))
            before = len(self.prompt.passages)
            self.include(path, base, inner, chain, blame)
            # The file replaces a line, so what follows must start on a new one.
            if any(not passage.text.endswith("\n") for passage in self.prompt.passages[before:][-1:]):
                self._add("\n", inner)
        self._add(text[done:], when)

    def _add(self, text: str, when: Conditions) -> None:
        if text:
            self.prompt.passages.append(Passage(text, when))


def _unquoted(path: str) -> str:
    return path[1:-1] if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'" else path
