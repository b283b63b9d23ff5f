"""Renders Markdown as paragraphs of toned text. Links and HTML stay text, and every address is shown."""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from widgets.spans import Line, Paragraph, Span, text_of, width_of
from widgets.tones import Tone

_LONGEST, _MOST_CELLS = 20_000, 5000
_DEEPEST = 40
"""The parser's tree is built by recursion."""
_WIDEST_COLUMN = 40
_INLINE_TONES: dict[str, Tone] = {"strong": "strong", "em": "emphasis", "link": "accent", "image": "accent"}


@cache
def _parser() -> MarkdownIt:
    # The rules that are switched off would hide or replace text.
    return MarkdownIt("js-default").disable(["reference", "entity", "strikethrough"])


@lru_cache(64)
def rendered(text: str) -> tuple[Paragraph, ...]:
    """Text that is too costly to parse, or that would lose words, stays as it was written."""
    lines = text.split("\n")
    if len(text) <= _LONGEST and len(lines) * max(line.count("|") for line in lines) <= _MOST_CELLS:
        tokens = _parser().parse(text)
        if _depth(tokens) < _DEEPEST:
            paragraphs = tuple(_blocks(SyntaxTreeNode(tokens).children))
            if _letters(text_of(each.body) for each in paragraphs) >= _letters(lines):
                return paragraphs
    return tuple(Paragraph([(line, "")]) for line in lines)


def _letters(texts: Iterable[str]) -> int:
    return sum(map(str.isalpha, "".join(texts)))


def _depth(tokens: Iterable[Token]) -> int:
    return max(
        (each.level + (1 + _depth(each.children) if each.children else 0) for each in tokens), default=0
    )


def _blocks(nodes: Iterable[SyntaxTreeNode], *, spaced: bool = True) -> Iterator[Paragraph]:
    for index, node in enumerate(nodes):
        if index and spaced:
            yield Paragraph()
        yield from _block(node)


def _block(node: SyntaxTreeNode) -> Iterable[Paragraph]:
    match node.type:
        case "fence" | "code_block":
            lines = node.content.removesuffix("\n").split("\n")
            label = [Paragraph([(node.info.strip(), "faint")], [("  ", "")])] if node.info.strip() else []
            return [*label, *(Paragraph([(line, "info")], [("  ", "")]) for line in lines)]
        case "bullet_list" | "ordered_list":
            return (paragraph for item in node.children for paragraph in _item(item))
        case "blockquote":
            return (each.within([("│ ", "faint")]) for each in _blocks(node.children))
        case "table":
            return _table([row for part in node.children for row in part.children])
        case "hr":
            return [Paragraph([("───", "faint")])]
    return map(Paragraph, _lines(_spans(node, "strong" if node.type == "heading" else "")))


def _item(item: SyntaxTreeNode) -> Iterator[Paragraph]:
    bullet = f"{item.info}. " if item.info else "• "
    first, *rest = list(_blocks(item.children, spaced=False)) or [Paragraph()]
    yield Paragraph(first.body, [(bullet, "muted"), *first.margin, *first.gutter])
    yield from (each.within([(" " * len(bullet), "")]) for each in rest)


def _table(rows: list[SyntaxTreeNode]) -> Iterator[Paragraph]:
    cells = [
        [list(_spans(each, "strong" if each.type == "th" else "")) for each in row.children] for row in rows
    ]
    widths = [min(max(map(width_of, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    for row in cells:
        line: list[Span] = []
        for cell, width in zip(row[:-1], widths, strict=False):
            line += [*cell, (" " * (width - width_of(cell)), ""), (" │ ", "faint")]
        yield Paragraph([*line, *row[-1]])


def _spans(node: SyntaxTreeNode, tone: Tone) -> Iterator[Span]:
    match node.type:
        case "text" | "text_special":
            yield node.content, tone
        case "code_inline":
            yield node.content, "info"
        case "softbreak" | "hardbreak":
            yield "\n", tone
    for child in node.children:
        yield from _spans(child, _INLINE_TONES.get(node.type, tone))
    if node.type in ("link", "image") and node.markup != "autolink":
        yield f" ({' '.join(str(each) for each in node.attrs.values() if each)})", "muted"


def _lines(spans: Iterable[Span]) -> list[Line]:
    lines: list[list[Span]] = [[]]
    for span in spans:
        if span[0] == "\n":
            lines.append([])
        else:
            lines[-1].append(span)
    return [*lines]
