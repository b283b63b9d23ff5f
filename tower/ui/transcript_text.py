"""Turns a transcript's entries into paragraphs that read as a conversation."""

from collections.abc import Iterable, Iterator

from rich.style import Style
from rich.text import Text

from tower.protocol.transcript import Entry
from tower.text import coloured, plain
from widgets.spans import Line, Paragraph, Span
from widgets.tones import Tone

_LONGEST_LINE = 4000
_SUBAGENT: Line = [("  │ ", "info-fading")]
_OPERATOR: Line = [("┃ ", "good")]
_LOOKS: dict[str, tuple[Span, Tone]] = {
    "output": (("", ""), ""),
    "stderr": (("", ""), "warn-fading"),
    "earlier_call": (("› ", "faint"), "faint"),
    "result": (("  └ ", "faint"), "muted"),
    "failed_call": (("  ✗ ", "bad"), "bad"),
    "error": (("✗ ", "bad"), "bad"),
    "note": (("· ", "faint"), "muted"),
}
"""The mark before an entry's first line, and the tone of its text."""


def paragraphs(entries: Iterable[Entry], before: Entry | None) -> Iterator[Paragraph]:
    """`before` is the entry above the first, if there is one."""
    for entry in entries:
        if (
            before
            and not entry.parent
            and (entry.kind in ("message", "operator") or before.kind == "operator")
        ):
            yield Paragraph()
        if entry.kind == "subagent":
            yield Paragraph(_line(entry.text, "info"), [("  ╭ ", "info-fading")])
        elif entry.parent:
            yield from (each.within(_SUBAGENT) for each in _entry(entry))
        else:
            yield from _entry(entry)
        before = entry


def _entry(entry: Entry) -> Iterable[Paragraph]:
    first, *rest = entry.text.split("\n")
    match entry.kind:
        case "message":
            from widgets.markdown import rendered  # Its parser is slow to import.

            return rendered(plain(entry.text).expandtabs(4))
        case "operator":
            label, colon, words = first.partition(": ")
            opening = [*_line(label + colon, "good-strong"), *_line(words, "")]
            return (each.within(_OPERATOR) for each in _marked(("", ""), opening, rest, ""))
        case "call":
            tool, space, subject = first.partition(" ")
            opening = [*_line(tool + space, "accent-strong"), *_line(subject, "accent")]
            return _marked(("› ", "accent"), opening, rest, "accent")
    mark, tone = _LOOKS["failed_call" if entry.kind == "error" and entry.call else entry.kind]
    return _marked(mark, _line(first, tone), rest, tone)


def _marked(mark: Span, first: Line, rest: list[str], tone: Tone) -> list[Paragraph]:
    indent: Line = [(" " * len(mark[0]), "")]
    return [Paragraph(first, [mark]), *(Paragraph(_line(text, tone), indent) for text in rest)]


def _line(text: str, tone: Tone) -> Line:
    """Clean one line, and keep any colours that a program gave it."""
    text = coloured(text).expandtabs(4)
    if len(text) > _LONGEST_LINE:
        text = coloured(text[:_LONGEST_LINE]) + "…"
    if "\x1b" not in text:
        return [(text, tone)]
    styled = Text.from_ansi(text)
    spans: list[Span] = []
    at = 0
    for start, end, style in styled.spans:
        spans += [
            (styled.plain[at:start], tone),
            (styled.plain[start:end], style if isinstance(style, Style) else tone),
        ]
        at = end
    return [*spans, (styled.plain[at:], tone)]
