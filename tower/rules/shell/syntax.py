"""Parsing with tree-sitter-bash, and refusing the trees in which it and bash disagree."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import tree_sitter_bash
from tree_sitter import Language, Node, Parser, Point

from tower.rules.shell.findings import Findings, NotUnderstood

UNPARSED = "it does not parse"

_BASH = Language(tree_sitter_bash.language())
_CHUNK = 64
_CONTINUATION = "\\\n"


@dataclass(frozen=True)
class Source:
    """A piece of shell text and its tree."""

    data: bytes
    root: Node

    @classmethod
    def parse(cls, text: str, findings: Findings) -> "Source":
        data = text.encode(errors="replace")

        # The parser goes back over some inputs again and again. Feeding it in chunks puts that on the budget.
        def read(offset: int, _: Point) -> bytes:
            try:
                findings.spend()
            except NotUnderstood:
                return b""
            return data[offset : offset + _CHUNK]

        root = Parser(_BASH).parse(read).root_node
        findings.spend()
        return cls(data, root)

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
        """To bash, a `#` starts a comment only at the start of a word."""
        before = self.between(max(node.start_byte - 80, 0), node.start_byte).replace(_CONTINUATION, "")
        if before and (before[-1] not in " \t\n;&|()" or before[-2:-1] == "\\"):
            raise NotUnderstood(UNPARSED)

    def here_document(self, node: Node) -> tuple[str, bool]:
        """Its text, and whether the shell expands it. It must end on the line where bash ends it."""
        pieces = {child.type: child for child in node.children}
        if not {"heredoc_start", "heredoc_body", "heredoc_end"} <= pieces.keys():
            raise NotUnderstood(UNPARSED)
        opening = self.text(pieces["heredoc_start"])
        if not re.fullmatch(r"""\\?[\w.-]+|'[^'\\]+'|"[^"\\]+\"""", opening):
            raise NotUnderstood(UNPARSED)
        delimiter = opening.strip("'\"\\")
        header = node.children[node.children.index(pieces["heredoc_body"]) - 1]
        start = self.data.find(b"\n", header.end_byte) + 1
        end = self.data.find(b"\n", pieces["heredoc_end"].end_byte)
        text = self.between(start, len(self.data) if end < 0 else end)
        expands = opening == delimiter
        lines = (text.replace(_CONTINUATION, "") if expands else text).split("\n")
        if "<<-" in pieces:
            lines = [line.lstrip("\t") for line in lines]
        swallowed = "\n" in self.between(node.start_byte, header.start_byte).replace(_CONTINUATION, "")
        if swallowed or delimiter in lines[:-1] or lines[-1] not in (delimiter, delimiter + ")"):
            raise NotUnderstood(UNPARSED)
        return "\n".join(lines[:-1]), expands
