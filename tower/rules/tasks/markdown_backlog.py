"""Finding the tasks in Markdown: its checkbox items, or else its `##` sections, or else its list items.

The parser says which lines are text, headings and code. Titles and bodies are cut from the text as written.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from tower.text import plain

_PARSER = MarkdownIt("commonmark").disable(["inline", "text_join"])
_MARKER = r"(?:[-*+•]|\d+[.)])"
_BOX = re.compile(rf"\s*{_MARKER}?\s*\[(?:\s*|\s?(?P<tick>[xX✓✔~-])\s?)\](?![(\[])(?P<title>.*)")
_BULLET = re.compile(rf"\s*{_MARKER}\s(?P<title>.*)")
_FIELD = re.compile(rf"(?:{_MARKER}\s+)?\**(key|after|priority)\**\s*:\**(.*)", re.IGNORECASE)
_TAB = 4


class BrokenLine(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


@dataclass(frozen=True)
class BacklogEntry:
    """A task as it is written, before its values are checked. Lines count from 1."""

    line: int
    fields: dict[str, object]
    field_lines: dict[str, int] = field(default_factory=dict)
    is_ticked: bool = False
    is_explicit: bool = False
    """It has a checkbox or is in a JSON array, which other text seldom has by chance."""


def markdown_entries(text: str) -> list[BacklogEntry]:
    """The tasks in text whose lines end in a line feed. Raises `BrokenLine`."""
    # Text pasted from a terminal has colours, and text from a web page has no-break spaces.
    lines = _dedent(plain(text).replace("\xa0", " ").split("\n"))
    tokens = _PARSER.parse("\n".join(lines))
    _require_closed_fences(tokens, lines)
    return (
        [replace(entry, is_explicit=True) for entry in _items(_BOX, tokens, lines)]
        or list(_sections(tokens, lines))
        or list(_items(_BULLET, tokens, lines))
    )


def _items(pattern: re.Pattern[str], tokens: list[Token], lines: list[str]) -> Iterator[BacklogEntry]:
    """An item under an open one is part of its body. One under a ticked item is a task of its own.

    A body goes by indentation, since people indent by less than CommonMark asks, as with two spaces under `10.`.
    """
    paragraphs = _paragraphs(tokens)
    matches = {
        index: match for span in paragraphs for index in span if (match := pattern.match(lines[index]))
    }
    wrapped = {index for span in paragraphs for index in span[1:]} - set(matches)
    taken = 0
    for start, match in matches.items():
        if start < taken:
            continue
        end, margin = start + 1, _indent(lines[start]) + 2
        while end < len(lines) and (not lines[end] or end in wrapped or _indent(lines[end]) >= margin):
            end += 1
        is_ticked = bool(match.groupdict().get("tick"))
        taken = taken if is_ticked else end
        yield _entry(start + 1, match["title"], _dedent(lines[start + 1 : end]), is_ticked=is_ticked)


def _sections(tokens: list[Token], lines: list[str]) -> Iterator[BacklogEntry]:
    headings = [
        (_span(token)[0], token.markup, inline.content)
        for token, inline in pairwise(tokens)
        if token.type == "heading_open" and token.level == 0 and token.markup in ("#", "##")
    ]
    for (start, markup, title), (end, _, _) in pairwise([*headings, (len(lines), "", "")]):
        if markup == "##":
            yield _entry(start + 1, title, lines[start + 1 : end])


def _entry(line: int, title: str, body: list[str], *, is_ticked: bool = False) -> BacklogEntry:
    """Take the lines that set a field out of the body. Those in code, or in a nested item's text, stay."""
    settings = {index: match for index, text in enumerate(body) if (match := _FIELD.match(text))}
    prose = set(chain(*_paragraphs(_PARSER.parse("\n".join(body))))) if settings else set()
    settings = {index: match for index, match in settings.items() if index in prose}
    kept = "\n".join(text for index, text in enumerate(body) if index not in settings)
    entry = BacklogEntry(line, {"title": title, "body": kept}, is_ticked=is_ticked)
    for index, match in settings.items():
        name, value = match[1].lower(), match[2].strip()
        if name == "after" and name in entry.fields:
            value = f"{entry.fields[name]}, {value}"
        elif name in entry.fields and not is_ticked:
            raise BrokenLine(line + 1 + index, f"line {entry.field_lines[name]} has set `{name}` already")
        entry.fields[name] = value
        entry.field_lines[name] = line + 1 + index
    return entry


def _require_closed_fences(tokens: list[Token], lines: list[str]) -> None:
    """A code block that is never closed would hide every task below it."""
    for token in tokens:
        if token.type == "fence" and token.level == 0:
            span = _span(token)
            if len(span) < 2 or not lines[span[-1]].lstrip().startswith(token.markup):
                raise BrokenLine(span[0] + 1, f"this code block is never closed; end it with {token.markup}")


def _paragraphs(tokens: list[Token]) -> list[range]:
    """The lines of each block of text, which leaves out code and comments."""
    return [_span(token) for token in tokens if token.type == "inline"]


def _span(token: Token) -> range:
    return range(*token.map or (0, 0))


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(_TAB))


def _dedent(lines: list[str]) -> list[str]:
    """Remove the common margin, whether it is of tabs or spaces. Tabs beyond it stay, as a Makefile needs."""
    margin = min((_indent(line) for line in lines if line.strip()), default=0)

    def cut(line: str) -> str:
        return line[next(end for end in range(margin + 1) if _indent(line[:end]) >= margin) :]

    return [cut(line) if line.strip() else "" for line in lines]
