"""Extracts here-documents and here-strings from a command before it is parsed.

The grammar misreads many of them: it ends one early, overlooks its substitutions, or rejects the rest of its
line. So each becomes a plain redirection from a marked name, and the tree confirms that it was one.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from tree_sitter import Node

from tower.rules.shell.findings import Findings
from tower.rules.shell.words import HERE_DOCUMENT, HERE_STRING

_OPENING = re.compile(
    rb"""(?<!<)<<(?:(<)|(-?)[ \t]*+(\\?[\w.-]++|'[^'\n]+'|"[^"\\\n]+")(?=[ \t\n;&|<>)]))[ \t]*"""
)
_QUOTING = re.compile(r".*(string|substitution|expansion)|word|concatenation")


@dataclass(frozen=True)
class Lift:
    origin: int
    """Where its `<<` was in the command."""
    at: int
    """Where its `<` is in what is parsed."""
    line_end: int | None
    """The end of that line, after which a document's text was taken."""

    def holds(self, root: Node) -> bool:
        """False if it was only text, as in a quotation or a comment."""
        operator = root.descendant_for_byte_range(self.at, self.at + 1)
        if operator is None or operator.parent is None or operator.parent.type != "file_redirect":
            return False
        if self.line_end is None:
            return True
        around = _quoting(operator)
        in_backticks = around is not None and around.children[0].type == "`"
        line_end = root.descendant_for_byte_range(self.line_end, self.line_end + 1)
        return not in_backticks and around == _quoting(line_end)


def lift(data: bytes, findings: Findings, leaving: Collection[int]) -> tuple[bytes, list[Lift]]:
    """Rewrite the command, apart from the openings at `leaving`. The texts go to `findings.documents`."""
    if b"<<" not in data:
        return data, []
    result = bytearray()
    lifts: list[Lift] = []
    position = 0
    while match := _OPENING.search(data, position):
        findings.spend()
        result += data[position : match.start()]
        position = match.end()
        rest_of_line = data.find(b"\n", position) + 1
        if match.start() in leaving:
            result += match[0]
        elif match[1]:
            lifts.append(Lift(match.start(), len(result), None))
            result += f"<{HERE_STRING}".encode()
        elif document := _document(data, rest_of_line, match, findings):
            text, end = document
            name = f"<{HERE_DOCUMENT}{len(findings.documents)} ".encode()
            findings.documents.append((text, match[3][:1] not in b"'\"\\"))
            lifts.append(
                Lift(match.start(), len(result), len(result) + len(name) + rest_of_line - 1 - position)
            )
            result += name + data[position:rest_of_line]
            position = end
        else:
            result += match[0]
    return bytes(result + data[position:]), lifts


def _document(
    data: bytes, start: int, opening: re.Match[bytes], findings: Findings
) -> tuple[str, int] | None:
    """Return a here-document's text and end offset, or None if the end is uncertain."""
    delimiter = opening[3][1:-1] if opening[3][:1] in b"'\"" else opening[3].lstrip(b"\\")
    if not start or data[start - 2 : start] == b"\\\n":
        return None
    # Where the text is expanded, a backslash joins a line to the next before the delimiter is looked for.
    line = rb"((?>(?:[^\n\\]|\\.)*))(?:\n|\Z)" if delimiter == opening[3] else rb"([^\n]*+)(?:\n|\Z)"
    pattern = re.compile(line, re.DOTALL)
    lines: list[bytes] = []
    while start < len(data) and (match := pattern.match(data, start)):
        findings.spend(1 if len(lines) % 16 == 0 else 0)
        text = match[1].replace(b"\\\n", b"")
        text = text.lstrip(b"\t") if opening[2] else text
        start = match.end()
        if text == delimiter:
            return b"\n".join(lines).decode(errors="replace"), start
        if text.startswith(delimiter) and b")" in text:  # Inside `$(…)`, bash ends the document here too.
            break
        lines.append(text)
    return None


def _quoting(node: Node | None) -> Node | None:
    while node is not None and not _QUOTING.fullmatch(node.type):
        node = node.parent
    return node
