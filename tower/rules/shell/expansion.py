"""Shell word expansion: from syntax to the arguments that a program gets."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tree_sitter import Node

from tower.rules.shell.environment import matters
from tower.rules.shell.findings import Findings, NotUnderstood
from tower.rules.shell.scope import Scope
from tower.rules.shell.syntax import UNPARSED, Source
from tower.rules.shell.words import LISTED, LOOSE, RESERVED, REVISION, SCRATCH, START, UNKNOWN, computed

# Unquoted blanks and brace-list signs are swapped for surrogates, which decoded text never holds.
_BREAK, _OPEN, _COMMA, _CLOSE = "\ud800", "\ud801", "\ud802", "\ud803"
_ACTIVE = {"{": _OPEN, ",": _COMMA, "}": _CLOSE}
_INERT = str.maketrans({active: plain for plain, active in _ACTIVE.items()})
_BRACE_LIST = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}{_COMMA}]*{_COMMA}[^{_OPEN}{_CLOSE}]*){_CLOSE}")
_BRACE_RANGE = re.compile(rf"{_OPEN}-?\w+\.\.-?\w+(\.\.\d+)?{_CLOSE}")
_UNQUOTED = re.compile(r"\\.|[{,}\n`]|\$[({]", re.DOTALL)
_QUOTED = re.compile(r"\\[$`\"\\\n]|`|\$[({\[]|\$(?:[A-Za-z_]\w*|[\d@*#?$!-])")
_VARIABLE = re.compile(r"\s*\$(?:(\w+|[?$#!])|\{(\w+)\})")
_DEFAULT = re.compile(r"\$\{(\w+):?-([\w./~-]*)\}")
_ASSIGNS = re.compile(r"\$\{(\w+):?=([\w./-]*)\}")
_ARITHMETIC = re.compile(r"\([^()]*+(?>(\([^()]*+\)[^()]*+)*)\)\)")
_NUMBER = "0" + UNKNOWN
"""Some number: it is not known, but it cannot be an option or several words."""
_NUMBERS = frozenset("?$#!") | {"RANDOM", "SECONDS", "UID"}
_TEMPORARY = r'"?(/tmp|\$TMPDIR|\$\{TMPDIR(:-/tmp)?\})"?'
_TEMPLATE = r'[\w.-]+"?'
_NAMES_A_REVISION = (
    r"merge-base|describe|symbolic-ref|branch --show-current|rev-list(?!.*--objects)"
    r"|rev-parse(?= (--abbrev-ref|--short|--verify|[^-]))"
)
_KNOWN_OUTPUT = (
    (re.compile(r"git rev-parse --show-toplevel"), START),
    (re.compile(r"git rev-parse --(git|git-common|absolute-git)-dir"), f"{START}/.git"),
    (re.compile(rf"git ({_NAMES_A_REVISION})( [\w$\"'./@^~{{}}=-]+)*( 2> ?/dev/null)?"), REVISION),
    (
        re.compile(
            rf"mktemp( -[dq]+| --directory| (-p |--tmpdir=){_TEMPORARY}| (-d?t \"?|{_TEMPORARY}/){_TEMPLATE})*"
        ),
        SCRATCH,
    ),
    (re.compile(r"(mise activate|(py|rb|nod|go|j)env init|fnm env)( [\w-]+| -)*"), ":"),
    (re.compile(r"nproc|id -[ug]|date ['\"]?\+[%\w:.-]+['\"]?"), _NUMBER),
)
_LOCATES = re.compile(r"(?:which|command -v) (\w[\w.+-]*)")
_CLOSERS_TRIED = 16


@dataclass
class Expander:
    source: Source
    scope: Scope
    findings: Findings
    run: Callable[[str], None]
    """Follows the text of a substitution, in a shell of its own."""

    def fields(self, word: list[Node]) -> list[str]:
        """Expand one word into fields, with brace expansion and word splitting."""
        text = self._pieces(word)
        if text.isascii():
            return [text]
        return [field for item in self._braces(text) for field in item.split(_BREAK) if field]

    def value(self, node: Node) -> str:
        """Expand the right side of an assignment, which is not split."""
        return self._pieces([node]).translate(_INERT).replace(_BREAK, " ")

    def interpolate(self, text: str) -> str:
        """Expand text as between double quotes, where the grammar overlooks some substitutions."""
        result, position = [], 0
        while match := _QUOTED.search(text, position):
            self.findings.spend()
            value, end = self._interpolation(text, match)
            result += [text[position : match.start()], value]
            position = end
        return "".join([*result, text[position:]])

    def unquoted(self, text: str) -> str:
        """As `interpolate`, for a place where bash would start a process substitution too."""
        if re.search(r"[<>]\(", text):
            raise NotUnderstood(UNPARSED)
        return self.interpolate(text)

    def _interpolation(self, text: str, match: re.Match[str]) -> tuple[str, int]:
        sign, start = match[0], match.end()
        if sign.startswith("\\"):
            return sign[1].strip("\n"), start
        if sign == "`":
            if not (quoted := re.compile(r"((?>(?:[^`\\]|\\.)*))`", re.DOTALL).match(text, start)):
                raise NotUnderstood(UNPARSED)
            return self._output(re.sub(r"\\([$`\\])", r"\1", quoted[1])), quoted.end()
        if sign == "$(" and (sum_ := _ARITHMETIC.match(text, start)):
            with self.findings.nested():
                self.interpolate(sum_[0])
            return _NUMBER, sum_.end()
        if sign == "$(":
            end = self._closer(text, start)
            return self._output(text[start:end]), end + 1
        if variable := _VARIABLE.match(text, match.start()):
            return self._variable(variable[1] or variable[2]), variable.end()
        return self._parameter(text, match.start()) if sign == "${" else (UNKNOWN, start)

    def _parameter(self, text: str, start: int) -> tuple[str, int]:
        """Expand `${…}` with an operator. The caller scans whatever may hold a substitution."""
        if default := _DEFAULT.match(text, start):
            return self._variable(default[1]) or default[2], default.end()
        if (assigned := _ASSIGNS.match(text, start)) and not matters(assigned[1]):
            self.scope.variables[assigned[1]] = (assigned[2], *self.scope.values(assigned[1]))
        elif re.compile(r"\$\{\s|\$\{\||\$\{!?\w+(\[[^]]{0,200}\])?(@P|:?=)").match(text, start):
            self.findings.unknown("an expansion that can run or assign")
        plain = re.compile(r"\$\{[^$`{}]*\}").match(text, start)
        return UNKNOWN, plain.end() if plain else start + 2

    def _closer(self, text: str, start: int) -> int:
        end = start - 1
        for _ in range(_CLOSERS_TRIED):
            if (end := text.find(")", end + 1)) < 0:
                break
            if Source.parse(f": $({text[start:end]})", self.findings).parses:
                return end
        raise NotUnderstood(UNPARSED)

    def _variable(self, name: str) -> str:
        values = self.scope.values(name)
        if name in _NUMBERS and name not in self.scope.variables:
            return _NUMBER
        self.findings.spend(len(values[0]) // 64)
        return values[0] if len(values) == 1 or name == "PWD" else UNKNOWN

    def _output(self, command: str) -> str:
        self.run(command)
        if command == "pwd":
            return self._variable("PWD")
        if found := _LOCATES.fullmatch(command.strip()):
            return f"/usr/bin/{found[1]}"  # Wherever it is, it is the program of that name.
        for pattern, output in _KNOWN_OUTPUT:
            if pattern.fullmatch(command.strip()):
                return output
        return LISTED if self.findings.listed else UNKNOWN

    def _pieces(self, nodes: list[Node]) -> str:
        pieces = [self._piece(node) for node in nodes]
        for index, node in enumerate(nodes[:-1]):
            if node.type == "$":  # The grammar sometimes separates a `$` from what it applies to.
                pieces[index] = "" if nodes[index + 1].type == "string" else LOOSE
        return "".join(pieces)

    def _piece(self, node: Node) -> str:
        text = self.source.text(node)
        match node.type:
            case "concatenation" | "command_name" | "translated_string":
                return self._pieces(node.children)
            case "raw_string":
                return text[1:-1]
            case "ansi_c_string":
                # The grammar can miss the closing quote.
                if not re.fullmatch(r"\$'(?>(?:[^'\\]|\\.)*)'", text, re.DOTALL):
                    raise NotUnderstood(UNPARSED)
                return _unescape(text[2:-1])
            case "string":
                return self._string(node)
            case "process_substitution":
                self.run(text[2:-1])
                return "/dev/fd/63"
            case "command_substitution":
                return _split(self._substitution(text))
            case "simple_expansion" | "expansion" | "arithmetic_expansion":
                return _split(self.unquoted(text))
            case "array":
                items = [self._piece(item) for item in node.named_children if item.type != "comment"]
                return _BREAK.join([*items, UNKNOWN])
            case _:
                return _UNQUOTED.sub(_unquoted, text)

    def _substitution(self, text: str) -> str:
        text = text.lstrip()
        return self._output(text[2:-1]) if text.startswith("$(") else self.interpolate(text)

    def _string(self, node: Node) -> str:
        pieces, position = [], node.children[0].end_byte
        for child in node.children:
            if child.type == "command_substitution":
                text = self.source.text(child)
                start = child.start_byte + len(text) - len(text.lstrip())
                pieces += [self.interpolate(self.source.between(position, start)), self._substitution(text)]
                position = child.end_byte
        return "".join([*pieces, self.interpolate(self.source.between(position, node.end_byte - 1))])

    def _braces(self, text: str) -> Iterator[str]:
        pending = [text]
        while pending:
            text = pending.pop()
            self.findings.spend(1 + len(text) // 64)
            if match := _BRACE_LIST.search(text):
                before, after = text[: match.start()], text[match.end() :]
                pending += [before + item + after for item in reversed(match[1].split(_COMMA))]
            else:
                yield _BRACE_RANGE.sub(UNKNOWN, text).translate(_INERT)


def _unquoted(match: re.Match[str]) -> str:
    sign = match[0]
    if sign.startswith("\\"):
        return sign[1].strip("\n")
    if sign not in _ACTIVE:  # The grammar has taken a new line or a substitution for part of a word.
        raise NotUnderstood(UNPARSED)
    return _ACTIVE[sign]


def _split(value: str) -> str:
    if value.startswith(UNKNOWN) or (computed(value) and not value.startswith(("0", "/tmp/tmp."))):
        value += LOOSE[-1]
    return re.sub(r"[ \t\n]+|^$", _BREAK, value)


def _unescape(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        plain = codecs.decode(match[1], "unicode_escape") if match[1] else UNKNOWN
        return UNKNOWN if RESERVED.match(plain) else plain

    return re.sub(r"""(\\(?:[abfnrtv\\'"]|x[0-9a-fA-F]{2}|[0-3]?[0-7]{1,2}))|\\.""", character, text)
