"""Walks a command's syntax tree to find every program that it can run and every file that it redirects."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from tree_sitter import Node

from tower.rules.shell import environment, programs
from tower.rules.shell.analysis import Analysis
from tower.rules.shell.call import ProgramCall
from tower.rules.shell.destructive.files import note_unparsed, note_written
from tower.rules.shell.expansion import Expander
from tower.rules.shell.findings import Findings, NotUnderstood
from tower.rules.shell.hosts import host
from tower.rules.shell.scope import Scope
from tower.rules.shell.syntax import UNPARSED, Source
from tower.rules.shell.words import HERE_DOCUMENT, HERE_STRING, RESERVED, UNKNOWN, embedded, paths

LONGEST_COMMAND = 500_000
_REDIRECTS = frozenset({"file_redirect", "heredoc_redirect", "herestring_redirect"})
_SEQUENCES = frozenset({"program", "compound_statement", "do_group"})
_BRANCHES = frozenset({"if_statement", "elif_clause", "else_clause", "case_statement", "case_item"})
_LOOPS = frozenset({"for_statement", "c_style_for_statement", "while_statement"})
_SIMPLE = frozenset({"command", "declaration_command", "unset_command"})
_SOCKET = re.compile(r"(/dev/(?:tcp|udp))/([^/]*)")
_USED = re.compile(r"\$\{?(\w+)")
_ASSIGNED = re.compile(r"(?<![\w${-])\w+")


def analyse(command: str) -> Analysis:
    """Analyse a command without running it. Never raises: what cannot be analysed is outbound."""
    findings = Findings()
    try:
        if len(command) > LONGEST_COMMAND:
            raise NotUnderstood("too long to follow")
        if RESERVED.search(command):
            raise NotUnderstood("it holds control characters")
        _follow(command, Scope(), findings, None)
    except Exception as error:  # The gate fails closed, whatever the fault.
        findings.unknown(str(error) if isinstance(error, NotUnderstood) else UNPARSED)
        note_unparsed(command[:LONGEST_COMMAND], findings)
        words = dict.fromkeys(
            re.findall(r"[^\s'\"`;|&<>()]+", command[:LONGEST_COMMAND].replace("$HOME", "~"))
        )
        guesses = (path for word in words for path in embedded(word))
        findings.reads += paths(guesses, (".",))
    return findings.analysis()


def _follow(text: str, scope: Scope, findings: Findings, stdin: str | None) -> None:
    source = Source.parse(text, findings)
    if not source.parses:
        raise NotUnderstood(UNPARSED)
    _Walker(source, scope, findings).visit(source.root, stdin)


class _Walker:
    """Visits the syntax tree.

    `stdin` is the text on a statement's standard input, UNKNOWN for a pipe, or None for nothing.
    """

    def __init__(self, source: Source, scope: Scope, findings: Findings) -> None:
        self.source = source
        self.scope = scope
        self.findings = findings
        self.expand = Expander(source, scope, findings, self._substitute)

    def visit(self, node: Node, stdin: str | None, redirects: Sequence[Node] = ()) -> None:
        """Visit a node.

        The grammar attaches redirections to a list or pipeline; they belong to its last command.
        """
        with self.findings.nested():
            if node.type == "redirected_statement":
                own = [child for child in node.children if child.type in _REDIRECTS]
                if body := node.child_by_field_name("body"):
                    self.visit(body, stdin, [*own, *redirects])
                else:
                    self._simple([], [*own, *redirects], stdin)
            elif node.type == "list":
                self._list(node, stdin, redirects)
            elif node.type in ("pipeline", "negated_command"):
                self._pipeline(node, stdin, redirects)
            elif node.type in _SIMPLE:
                own = [child for child in node.children if child.type in _REDIRECTS]
                self._simple(
                    [child for child in node.children if child not in own], [*own, *redirects], stdin
                )
            else:
                self._compound(node, self._simple([], redirects, stdin) if redirects else stdin)

    def _compound(self, node: Node, stdin: str | None) -> None:
        if node.type == "comment":
            self.source.check_comment(node)
        elif node.type == "variable_assignment":
            self._assign(node, lasting=True)
        elif node.type == "variable_assignments" or (node.type in _SEQUENCES and not _arithmetic(node)):
            self._sequence(node.children, stdin)
        elif node.type == "subshell":
            _Walker(self.source, self.scope.copy(), self.findings)._sequence(node.children, stdin)
        elif node.type in _BRANCHES:
            with self.scope.perhaps():
                self._sequence(node.children, stdin)
        elif node.type in _LOOPS:
            self._loop(node, stdin)
        elif node.type == "function_definition":
            self._function(node)
        elif node.type in _REDIRECTS:
            self._simple([], [node], stdin)
        elif node.type.endswith("_expression") or node.type == "test_command" or _arithmetic(node):
            self._expression(node)
        else:
            words = self.expand.fields([node])
            environment.check_subscripts(self._call("test", words, None))
            self.findings.mentions += paths(words, self.scope.folders)

    def _sequence(self, nodes: Sequence[Node], stdin: str | None) -> None:
        for node, after in itertools.zip_longest(nodes, nodes[1:]):
            if not node.is_named:
                continue
            folders = self.scope.folders
            if after is not None and after.type == "&":
                with self.scope.perhaps():
                    self.visit(node, stdin)
            else:
                self.visit(node, stdin)
            self.scope.may_still_be_in(folders)
            self.findings.spend(len(self.scope.folders) + len(self.scope.variables) // 16)

    def _list(self, node: Node, stdin: str | None, redirects: Sequence[Node]) -> None:
        first, *chains = _chains(node, redirects)
        folders = self.scope.folders
        self.visit(first[0][0], stdin, first[0][1])
        for index, chain in enumerate([first[1:], *chains]):
            with self.scope.perhaps():
                for statement, own in chain:
                    # In `a || b && c`, c can follow a as well as b.
                    with self.scope.perhaps() if index and statement == chain[0][0] else nullcontext():
                        self.visit(statement, stdin, own)
            self.scope.may_still_be_in(folders)

    def _pipeline(self, node: Node, stdin: str | None, redirects: Sequence[Node]) -> None:
        if stdin is None:
            self.findings.listed = []
            self.findings.earlier_searches = len(self.findings.searches)
        stages = node.named_children
        for stage in stages:
            # Shells differ on whether the last stage changes the shell itself.
            with self.scope.perhaps():
                self.visit(stage, stdin, redirects if stage == stages[-1] else ())
            stdin = UNKNOWN

    def _loop(self, node: Node, stdin: str | None) -> None:
        # A later turn of the loop sees what an earlier one assigned.
        self.scope.doubt(_ASSIGNED.findall(self.source.text(node)))
        with self.scope.perhaps():
            if variable := node.child_by_field_name("variable"):
                name, body = self.source.text(variable), node.children[-1]
                values = self._words(node.children_by_field_name("value")) or [UNKNOWN]
                call = self._call("for", values, None)
                call.mention(values)
                for value in values:
                    environment.check(call, name, value)
                self.scope.variables[name] = tuple(values)
                self.scope.doubt(re.findall(r"\b(\w+)\+?=", self.source.text(body)))
                self.visit(body, stdin)
            else:
                self._sequence(node.children, stdin)

    def _function(self, node: Node) -> None:
        name, *body = node.named_children
        self.scope.functions |= {self.source.text(name)}
        inner = self.scope.copy()
        inner.doubt(inner.variables)
        _Walker(self.source, inner, self.findings)._sequence(body, UNKNOWN)

    def _expression(self, node: Node) -> None:
        """Visit a test or arithmetic expression, which runs nothing but its substitutions."""
        if node.type == "test_command":
            self.source.check_test(node)
        elif _arithmetic(node):
            environment.check_arithmetic(self._call("let", [self.source.text(node)], None))
        for child in node.named_children:
            if child.type in ("regex", "extglob_pattern", "subscript"):
                self.expand.unquoted(self.source.text(child))
            else:
                self.visit(child, None)

    def _simple(self, nodes: list[Node], redirects: Sequence[Node], stdin: str | None) -> str | None:
        """Analyse one command, for each value that its variables may have. Returns its standard input."""
        given = stdin
        for _ in self._bindings([*nodes, *redirects]):
            given = stdin
            extra: list[str] = []
            written: list[str] = []
            for redirect in redirects:
                given = self._redirect(redirect, given, extra, written)
            if stdin is None:
                self.findings.committed.clear()
            self._command(nodes, extra, given)
            note_written(self._call("", [], None), written)
        return given

    def _bindings(self, nodes: list[Node]) -> Iterator[None]:
        variables = self.scope.variables
        used = {name for node in nodes for name in _USED.findall(self.source.text(node))} if variables else ()
        choices = {name: variables[name] for name in sorted(used) if len(variables.get(name, ())) > 1}
        for values in itertools.product(*choices.values()):
            self.findings.spend()
            variables.update({name: (value,) for name, value in zip(choices, values, strict=True)})
            was_doubting = self.findings.is_doubting
            self.findings.is_doubting |= any(
                value == UNKNOWN and not any(each.startswith(UNKNOWN) for each in choices[name][:1])
                for name, value in zip(choices, values, strict=True)
            )
            yield
            self.findings.is_doubting = was_doubting
            for name, value in zip(choices, values, strict=True):
                variables[name] = choices[name] if variables[name] == (value,) else (UNKNOWN,)

    def _command(self, nodes: list[Node], extra: list[str], stdin: str | None) -> None:
        declares = bool(nodes) and not nodes[0].is_named
        plain = [node for node in nodes if node.type not in ("variable_assignment", "subshell", "comment")]
        words = self._words(plain) + extra
        for node in nodes:
            if node.type == "variable_assignment":
                self._assign(node, lasting=declares or not words, program=words[0] if words else "")
            elif node not in plain:  # As in `time (…)`.
                self.visit(node, stdin)
        if words:
            call = self._call(words[0], words[1:], stdin)
            if call.name in self.scope.functions:
                programs.run_function(call)
            else:
                programs.run(call)

    def _assign(self, node: Node, *, lasting: bool, program: str = "") -> None:
        target, operator, *rest = node.children
        name = self.source.text(target)
        value = self.expand.value(rest[0]) if rest else ""
        if target.type == "subscript":
            name, value = self.expand.interpolate(name).partition("[")[0], UNKNOWN + value
        if operator.type == "+=":
            value = self.expand.interpolate(f"${name}") + value
        environment.check(self._call(program, [], None), name, value)
        if lasting:
            self.scope.variables[name] = (value,)
        else:  # It holds for this command, which may be a shell that uses it.
            self.scope.variables[name] = (value, *self.scope.values(name))

    def _redirect(self, node: Node, stdin: str | None, extra: list[str], written: list[str]) -> str | None:
        """Apply a redirection, and return the standard input after it.

        Words that follow it go to `extra`, and a file that it replaces goes to `written`.
        """
        if node.type != "file_redirect":  # A here-document that could not be extracted.
            raise NotUnderstood(UNPARSED)
        operator = next(child.type for child in node.children if not child.is_named)
        words = self._words([child for child in node.named_children if child.type != "file_descriptor"])
        if operator.endswith("-"):
            extra += words
            return stdin
        target, *rest = words or [""]
        extra += rest
        if target.startswith((HERE_DOCUMENT, HERE_STRING)):
            text = (
                " ".join([target[1:], *rest]) if target[0] == HERE_STRING else self._document(int(target[1:]))
            )
            return UNKNOWN if node.children[0].type == "file_descriptor" else text
        call = self._call(operator, [], None)
        written += [target] * (operator in (">", ">|"))
        if socket := _SOCKET.match(target):
            call.named(socket[1]).outbound("a redirection to the network", [host(socket[2])])
        elif target.startswith(UNKNOWN) or (target.startswith("/dev/") and UNKNOWN in target):
            call.build("a redirection to a computed name")
        if not (operator.endswith("&") and target.isdigit()):
            (call.read if operator.startswith("<") else call.write)([target])
        return UNKNOWN if operator.startswith("<") else stdin

    def _document(self, number: int) -> str:
        text, expands = self.findings.documents[number]
        return self.expand.interpolate(text) if expands else text

    def _words(self, nodes: list[Node]) -> list[str]:
        self.findings.spend(len(nodes) * len(self.scope.folders))
        return [field for word in self.source.words(nodes) for field in self.expand.fields(word)]

    def _substitute(self, text: str) -> None:
        self.findings.listed = []
        _follow(text, self.scope.copy(), self.findings, UNKNOWN)

    def _call(self, name: str, args: list[str], stdin: str | None) -> ProgramCall:
        return ProgramCall(name, args, stdin, self.scope, self.findings, programs.run, _follow)


def _chains(node: Node, redirects: Sequence[Node]) -> list[list[tuple[Node, Sequence[Node]]]]:
    """Split a list's statements, with their redirections, at each `||`.

    A list nests to the left, and is unrolled so that its length does not count as depth.
    """
    chains: list[list[tuple[Node, Sequence[Node]]]] = [[]]
    while True:
        if node.type == "redirected_statement" and node.children[0].type == "list":
            node, redirects = node.children[0], [*node.children[1:], *redirects]
        if node.type != "list":
            chains[-1].append((node, redirects))
            return [chain[::-1] for chain in reversed(chains)]
        node, *rest = node.children
        for piece in reversed(rest):
            if piece.type == "||":
                chains.append([])
            elif piece.is_named:
                chains[-1].append((piece, redirects))
                redirects = ()


def _arithmetic(node: Node) -> bool:
    return node.type == "compound_statement" and node.children[0].type == "(("
