"""Analyses code on the command line.

It counts as the project's unless it uses a name that can send data out.
"""

import re
import unicodedata

from tower.rules.shell import outward
from tower.rules.shell.analysis import UNNAMED, Doubt
from tower.rules.shell.call import ProgramCall
from tower.rules.shell.hosts import hosts_in
from tower.rules.shell.tables.code import INERT_MODULES, JAVASCRIPT, PYTHON, Language
from tower.rules.shell.words import MARKS, computed

_PYTHON_TEXT = re.compile(
    r"""\#[^\r\n]*|(\b(?:[ft]r?|r[ft]))?(\"\"\"|'''|"|')((?>(?:\\.|(?!\2)[^\\])*))(?:\2|\\?\Z)""",
    re.DOTALL | re.IGNORECASE,
)
_LITERAL = re.compile(r"""(?<=['"`])[^\s'"`(),]+(?: [^\s'"`(),]+){0,3}(?=['"`])""")
_WRITTEN = re.compile(
    r"""open\(\s*['"]([^'"]+)['"]\s*,\s*['"][wax]|Path\(['"]([^'"]+)['"]\)\.write_"""
    r"""|(?:write|append)File(?:Sync)?\(\s*['"]([^'"]+)['"]"""
)
_HARMLESS = re.compile(r"\bplatform\.system\b|\burllib\.parse\b|\bfrom http import HTTPStatus\b|\.eval\(\)")
_IMPORT = re.compile(
    r"(?:^|(?<=[;:]))[ \t]*+(?:from +([\w.]+) +)?import +([\w., ]++|\([\w,\s]*+\)|\*)", re.MULTILINE
)
_ABOUT_A_MODULE = re.compile(
    r"\b\w++\.(?:__version__|__file__|__path__|__name__|VERSION|OPENSSL_VERSION)\b(?![.(])"
)
_SUBMODULE = re.compile(r"(\bfrom +(?!six\b)\w++)[\w.]++")
_LOOKS_UP_NAMES = re.compile(r"\b(?:modules|globals|locals|vars|getattr|antigravity|_getframe)\b")
_ABOUT_A_PACKAGE = re.compile(
    r"""\brequire(?:\.resolve\(['"][\w@/.:-]+['"]\)|\(['"][\w@/.-]+/package(?:\.json)?['"]\)"""
    r"""|\(['"][\w@/.:-]+['"]\)\.(?:version|VERSION)\b)"""
)
_JAVASCRIPT_TEXT = re.compile(
    r"""//[^\n]*|(['"])(?>(?:\\.|(?!\1)[^\\\n])*)\1|`(?>(?:\\.|\$(?!\{)|[^\\`$])*)`""", re.DOTALL
)
_LOADS = re.compile(r"(?:\b(?:require|import)\s*\(|\bfrom|\bimport)\s*\Z")


def judge(call: ProgramCall, language: Language, text: str) -> None:
    call.findings.spend(len(text) // 64)
    text = unicodedata.normalize("NFKC", text)
    call.read(dict.fromkeys(_LITERAL.findall(text)))
    call.write(path for groups in _WRITTEN.findall(text) for path in groups)
    full = _python_code(text) if language is PYTHON else text
    code = _without_idle_modules(full, language)
    used = set(re.findall(r"\w+", code))
    hosts = hosts_in([text])
    # Code can build any address, so the visible hosts are never the whole list.
    destinations = [*hosts, UNNAMED]
    starts = bool(used & language.starting or re.search(language.signs, code))
    if hosts or used & language.networking:
        # `from django.http import …` names no module of the network's.
        is_a_namesake = (
            language is PYTHON
            and not (hosts or starts)
            and language.networking.isdisjoint(re.findall(r"\w+", _SUBMODULE.sub(r"\1", code)))
        )
        doubt = Doubt.NO_SIGN if is_a_namesake or _only_handles_text(text, language) else None
        call.outbound(
            "inline code that names networking", destinations, doubt=doubt, is_opaque=starts or computed(text)
        )
    elif starts:
        quoted = set(re.findall(r"\w+", text)) & language.networking
        is_plain = not (quoted or outward.mentions_a_way_out(text)) or _only_handles_text(text, language)
        call.outbound(
            "inline code that can start a program",
            destinations,
            doubt=Doubt.NO_SIGN if is_plain else None,
            is_opaque=True,
        )
    elif computed(text):
        doubt = Doubt.NO_SIGN if MARKS.sub("", text).strip() else None
        call.outbound("inline code that is computed", destinations, doubt=doubt, is_opaque=True)
    elif code != full:
        with call.findings.looking_into(call.name, destinations):
            call.build("inline code")
    else:
        call.build("inline code")


def _python_code(text: str) -> str:
    """Strip strings and comments: a script that edits source files quotes names that it never runs."""
    formats = [match[3] for match in _PYTHON_TEXT.finditer(text) if match[1]]
    if any(body.count("{") != body.count("}") for body in formats):  # Quotes nest inside a field.
        return text
    fields = [body[body.find("{") : body.rfind("}")] for body in formats]
    return _HARMLESS.sub("", "\n".join([_PYTHON_TEXT.sub('""', text), *fields]))


def _without_idle_modules(code: str, language: Language) -> str:
    """Drop each module that is only imported, or only asked for its version or its place."""
    if language is JAVASCRIPT:
        return _ABOUT_A_PACKAGE.sub("", code)
    if language is not PYTHON or _LOOKS_UP_NAMES.search(code):
        return code
    code = _ABOUT_A_MODULE.sub("", code)
    used = set(re.findall(r"\w+", _IMPORT.sub("", code)))

    def kept(statement: re.Match[str]) -> str:
        bound = set(re.findall(r"\w+", statement[2]))
        return statement[0] if not bound or bound & used else ""

    return _IMPORT.sub(kept, code)


def _only_handles_text(text: str, language: Language) -> bool:
    """Whether it loads nothing that could connect or start a program, so that a URL in it is only text."""
    if language is PYTHON:
        code = _python_code(text)
        statements = _IMPORT.findall(code)
        if len(statements) != len(re.findall(r"\bimport\b", code)):
            return False
        modules = [
            item.split()[0]
            for base, items in statements
            for item in (base or items).split(",")
            if item.strip()
        ]
        risky = language.starting
    elif language is JAVASCRIPT:
        code = _JAVASCRIPT_TEXT.sub('""', text)
        modules = [
            string[0][1:-1].removeprefix("node:")
            for string in _JAVASCRIPT_TEXT.finditer(text)
            if string[1] and _LOADS.search(text, max(string.start() - 20, 0), string.start())
        ]
        if len(modules) != len(re.findall(r"\b(?:require|import)\b", code)):
            return False
        code = re.sub(r"""\b(?:require|import)\s*\(""\)""", "", code)
        risky = language.starting | language.networking
    else:
        return False
    roots = {re.split(r"[./]", module)[0] for module in modules}
    return (
        roots <= INERT_MODULES
        and risky.isdisjoint(re.findall(r"\w+", code))
        and not re.search(language.signs, code)
    )
