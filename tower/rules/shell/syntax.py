"""Parsing with tree-sitter-bash, and refusing the trees in which it and bash disagree."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import tree_sitter_bash
from tree_sitter import Language, Node, Parser, Point

from tower.rules.shell import documents
from tower.rules.shell.findings import Findings, NotUnderstood

UNPARSED = "it does not parse"

_BASH = Language(tree_sitter_bash.language())
_CHUNK = 64
_CONTINUATION = "\\\n"
_ASCII_ONLY = bytes(range(128)) + b"%" * 128
"""The grammar's scanner indexes a C table by code point, and crashes the process on a high one.

To bash, all outside ASCII is part of a word but never of a name, and so is this stand-in.
"""


@dataclass(frozen=True)
class Source:
    """A piece of shell text and its tree."""

    data: bytes
    root: Node

    @classmethod
    def parse(cls, text: str, findings: Findings) -> "Source":
        written = text.encode(errors="replace")
        only_text: set[int] = set()
        while True:
            data, lifts = documents.lift(written, findings, only_text)
            root = _tree(data, findings)
            findings.spend(len(lifts))
            mistaken = next((lift for lift in lifts if not lift.holds(root)), None)
            if mistaken is None:
                return cls(data, root)
            only_text.add(mistaken.origin)

    @property
    def parses(self) -> bool:
        return not self.root.has_error and b"$\\\n" not in self.data

    def between(self, start: int, end: int) -> str:
        return self.data[start:end].decode(errors="replace")

    def text(self, node: Node) -> str:
        return self.between(node.start_byte, node.end_byte)

    def words(self, nodes: Iterable[Node]) -> list[list[Node]]:
        """Group nodes into the shell's words. The grammar splits some, as at a continued line."""
        words: list[list[Node]] = []
        for node in nodes:
            gap = self.between(words[-1][-1].end_byte, node.start_byte) if words else " "
            gap = gap.replace(_CONTINUATION, "")
            if re.search(r"^\\|[\n\r\v\f]", gap):
                raise NotUnderstood(UNPARSED)
            if gap:
                words.append([node])
            else:
                words[-1].append(node)
        return words

    def check_comment(self, node: Node) -> None:
        """Check a comment against bash, where `#` starts one only at the start of a word."""
        before = self.between(max(node.start_byte - 80, 0), node.start_byte).replace(_CONTINUATION, "")
        if before and (before[-1] not in " \t\n;&|()" or before[-2:-1] == "\\"):
            raise NotUnderstood(UNPARSED)

    def check_test(self, node: Node) -> None:
        """Check `[ … ]`, which the grammar reads as an expression although bash gives `&&` or `>` its usual meaning."""
        pending = list(node.children) if node.children[0].type == "[" else []
        if pending and "\n" in self.text(node).replace(_CONTINUATION, ""):
            raise NotUnderstood(UNPARSED)
        while pending:
            piece = pending.pop()
            if piece.type.endswith("_expression"):
                pending += piece.children
            elif not piece.is_named and re.search(r"[&|<>;]", piece.type):
                raise NotUnderstood(UNPARSED)


def _tree(data: bytes, findings: Findings) -> Node:
    # The parser backtracks heavily on some inputs. Feeding it in chunks charges that to the budget.
    def read(offset: int, _: Point) -> bytes:
        try:
            findings.spend()
        except NotUnderstood:
            return b""
        return data[offset : offset + _CHUNK].translate(_ASCII_ONLY)

    root = Parser(_BASH).parse(read).root_node
    findings.spend()
    return root
