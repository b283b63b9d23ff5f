"""Reads the arguments of `find`: where it starts, and which files its expression can act on."""

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from tower.rules.shell.tables import names
from tower.rules.shell.words import computed

_ANY = ("*",)
_BEFORE_ROOTS = names("-E -H -L -P")
_NAME_TESTS = names("-name -iname -path -wholename -regex")
_ACTIONS = names("-delete -exec -execdir -ok -okdir -print -print0")
_REGEX_PIECE = re.compile(
    r"(?P<sign>\\?[(|)])|(?P<atom>\\[./-]|[\w./~#-]|\[\^?[\w./-]+\])(?P<repeat>\*|\\?[+?])?"
)
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")
_DOTS_OF_A_ROOT = re.compile(r"^[*.]*\.(?=[*/?])|^\.+")
_LONGEST_REGEX = 200
_MOST_GLOBS = 64


def split(args: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the folders that it starts from, and its expression."""
    words = list(dropwhile(_BEFORE_ROOTS.__contains__, args))
    roots = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words))
    return roots or ["."], words[len(roots) :]


def chosen(expression: Sequence[str]) -> tuple[str, ...]:
    """Return globs that between them match all that an expression of `find` acts on."""
    branches: list[list[Sequence[str]]] = [[]]
    position = 0
    while position < len(expression):
        word, end = expression[position], position + 1
        if word == "(":
            depth = 1
            while end < len(expression) and depth:
                depth += {"(": 1, ")": -1}.get(expression[end], 0)
                end += 1
        elif word in _NAME_TESTS:
            end += 1
        elif word.startswith(("-exec", "-ok")):
            end += len(list(takewhile(lambda each: each not in (";", "+"), expression[end:]))) + 1
        if word in ("-o", "-or", ","):
            branches.append([])
        else:
            branches[-1].append(expression[position:end])
        position = end
    acting = [terms for terms in branches if any(term[0] in _ACTIONS for term in terms)]
    if any(term[0] == "(" and not _ACTIONS.isdisjoint(term) for terms in branches for term in terms):
        return _ANY
    return tuple(glob for terms in acting or branches for glob in _narrowest(terms))


def _narrowest(terms: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Return the globs of the first test of a name, in a chain of tests that must all hold before its action."""
    negated = False
    for word, *rest in takewhile(lambda term: term[0] not in _ACTIONS, terms):
        if not negated:
            if word == "-empty":
                return ()
            if word == "(" and "*" not in (inner := chosen(rest[:-1])):
                return inner
            if word in ("-name", "-path", "-wholename") and rest and not computed(rest[0]):
                return (rest[0] if word == "-name" else _for_real_paths(rest[0]),)
            if word == "-iname" and rest and re.fullmatch(r"[\w.*-]+", rest[0]):
                return ("".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in rest[0]),)
            if word == "-regex" and rest and (globs := _regex_globs(rest[0])):
                return globs
        negated = word in ("!", "-not")
    return _ANY


def _for_real_paths(glob: str) -> str:
    """Turn a glob for the paths that `find` prints into one for absolute paths.

    They start with `./`, so `*.*` matches every one of them.
    """
    return "/*" + _DOTS_OF_A_ROOT.sub("", glob)


def _regex_globs(regex: str) -> tuple[str, ...]:
    """Return globs for every path that a simple regular expression matches, or none for any other expression.

    Dialects differ on whether `(` or its escaped form opens a group, so both readings are covered.
    """
    regex = regex.removeprefix("^").removesuffix("$")
    pieces = list(_REGEX_PIECE.finditer(regex[:_LONGEST_REGEX]))
    if "".join(piece[0] for piece in pieces) != regex:
        return ()
    globs = ["{" + "".join(_as_glob(piece, escape) for piece in pieces) + "}" for escape in ("", "\\")]
    found: list[str] = []
    while globs and len(found) < _MOST_GLOBS:
        glob = globs.pop()
        if group := _ALTERNATIVES.search(glob):
            globs += (glob[: group.start()] + each + glob[group.end() :] for each in group[1].split(","))
        else:
            found.append(glob)
    # Any other start spells a root, which may be a link, and so need not be part of the real path.
    is_understood = not globs and all(re.fullmatch(r"\.?[*/][^{},]*", glob) for glob in found)
    return tuple(dict.fromkeys(map(_for_real_paths, found))) if is_understood else ()


def _as_glob(piece: re.Match[str], escape: str) -> str:
    """Translate one piece, with a group written as `{a,b}`. The glob may match more, and never less."""
    if sign := piece["sign"]:
        return {"(": "{", "|": ",", ")": "}"}[sign[-1]] if sign[:-1] == escape else sign[-1]
    atom = piece["atom"]
    if piece["repeat"]:
        return "*"
    if atom == "." or (atom.startswith("[") and not atom[1:-1].isalnum()):
        return "?"
    return atom.removeprefix("\\")
