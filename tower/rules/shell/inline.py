"""Analyses code on the command line.

It counts as the project's unless it uses a name that can send data out.
"""

import re
import unicodedata

from tower.rules.shell.analysis import UNNAMED
from tower.rules.shell.call import ProgramCall
from tower.rules.shell.hosts import hosts_in
from tower.rules.shell.tables.code import PYTHON, Language
from tower.rules.shell.words import computed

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


def judge(call: ProgramCall, language: Language, text: str) -> None:
    call.findings.spend(len(text) // 64)
    text = unicodedata.normalize("NFKC", text)
    call.read(dict.fromkeys(_LITERAL.findall(text)))
    call.write(path for groups in _WRITTEN.findall(text) for path in groups)
    code = _python_code(text) if language is PYTHON else text
    used = set(re.findall(r"\w+", code))
    hosts = hosts_in([text])
    # Code can build any address, so the visible hosts are never the whole list.
    destinations = [*hosts, UNNAMED]
    starts = bool(used & language.starting or re.search(language.signs, code))
    if hosts or used & language.networking:
        call.outbound("inline code that names networking", destinations, is_opaque=starts or computed(text))
    elif starts:
        call.outbound("inline code that can start a program", destinations, is_opaque=True)
    elif computed(text):
        call.outbound("inline code that is computed", destinations, is_opaque=True)
    else:
        call.build("inline code")


def _python_code(text: str) -> str:
    """Strip strings and comments: a script that edits source files quotes names that it never runs."""
    formats = [match[3] for match in _PYTHON_TEXT.finditer(text) if match[1]]
    if any(body.count("{") != body.count("}") for body in formats):  # Quotes nest inside a field.
        return text
    fields = [body[body.find("{") : body.rfind("}")] for body in formats]
    return _HARMLESS.sub("", "\n".join([_PYTHON_TEXT.sub('""', text), *fields]))
