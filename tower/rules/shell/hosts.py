"""Finding the host in a word that names a destination."""

import re
from collections.abc import Iterable, Sequence

from tower.rules.shell.analysis import UNNAMED
from tower.rules.shell.words import computed, splits

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]{0,30}://", re.IGNORECASE)
# Programs disagree about a backslash, a second `@` and escapes, so none of those is accepted.
_AUTHORITY = re.compile(r"(?:[\w.:%+~=!$-]*@)?(?:([\w.-]+)|\[([0-9a-f:.]+)\])(?::[^@\\\0]*)?", re.ASCII)
_URL = re.compile(_SCHEME.pattern + r"[^\s'\"`<>(),;]*", re.IGNORECASE)
_REMOTE_PATH = re.compile(r"((?:[^/:\[]|\[[^]/]*\])+):")


def host(word: str) -> str:
    """Return the host of a URL, `user@host` or `host:port`; UNNAMED if it is ambiguous."""
    scheme = _SCHEME.match(word)
    authority = re.split(r"[/?#]", word[scheme.end() if scheme else 0 :], maxsplit=1)[0]
    match = _AUTHORITY.fullmatch(authority.lower())
    if match is None or splits(word):
        return UNNAMED
    return (match[1] or match[2]).rstrip(".") or UNNAMED


def remote_host(word: str) -> str | None:
    """Return the host of a URL or of `host:path`, or None for a local path."""
    if word.startswith("file://"):
        return None
    if _SCHEME.match(word):
        return host(word)
    if splits(word) or "\0" in word.partition("/")[0].partition(":")[0]:
        return UNNAMED
    match = _REMOTE_PATH.match(word)
    return host(match[1]) if match else None


def hosts_in(texts: Iterable[str]) -> list[str]:
    """Return the hosts of the URLs anywhere in these texts."""
    return [host(url) for text in texts for url in _URL.findall(text) if not url.startswith("file:")]


def named_hosts(words: Sequence[str]) -> list[str]:
    """Return the URL hosts in an unknown program's arguments, plus UNNAMED if there may be others."""
    return hosts_in(words) + [UNNAMED] * any(map(computed, words))
