"""Recognises secrets by their names, and by their place in a URL."""

import re
from urllib.parse import unquote

_SECRET = re.compile(
    r"(^|_)(PAT|KEY|AUTH|AUTHORIZATION|PASS)$|_PWD$"
    r"|(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY|CREDENTIALS?)(_|$)"
)
# These say where a secret is kept, or something about it.
_ABOUT = re.compile(
    r"_(FILE|PATH|DIR|URL|URI|ENDPOINT|NAME|ID|LIMIT|BUDGET|COUNT|TTL|TYPE|HELPER)$|_APPLICATION_CREDENTIALS$"
)
# `NAME = "value"`, `--name=value`, `Name: value`, `?name=value`, and `"--name", "value"` in a list.
_NAME = re.compile(r"""(?<![\w-])(?:--([\w-]+)["'],\s*["']|([\w-]+)["']?\s*[=:]\s*["']*)""")
_VALUE = re.compile(r"""[^"'&\n]*""")
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@\s\"']+(?=@)")
_USER_AND_PASSWORD = re.compile(r"://([^/:\s\"]*)(?::([^/\s\"]*))?@")
_LOG_IN_IN_URL = re.compile(r"(?i)(https?://)[^/\s]*@")
_PLACE = re.compile(r"~?/[^+=]*|\w+://[\w.:\[\]-]+/?")
_SHORTEST_TOKEN_AS_USER = 20
_SHORTEST_BARE_PASSWORD = 12


def looks_like_credential(name: str) -> bool:
    words = name.upper().replace("-", "_")
    return bool(_SECRET.search(words)) and not _ABOUT.search(words)


def could_be_secret(value: str) -> bool:
    """False for a path, a host's address or a short word. Blanking those would garble ordinary text."""
    return len(value) >= _SHORTEST_BARE_PASSWORD and not _PLACE.fullmatch(value)


def passwords_in_urls(text: str) -> set[str]:
    """Return each URL's password, as written and decoded. A long user name with no password is a token.

    A short password may be an ordinary word, such as `postgres`, so it comes with the `:` and `@` around it.
    """
    found = set()
    for user, password in _USER_AND_PASSWORD.findall(text):
        if password:
            found.add(password if len(password) >= _SHORTEST_BARE_PASSWORD else f":{password}@")
        elif len(user) >= _SHORTEST_TOKEN_AS_USER:
            found.add(user)
    return found | set(map(unquote, found))


def without_log_ins(text: str) -> str:
    """Remove the user name and password from each web address. A name alone may be a token."""
    return _LOG_IN_IN_URL.sub(r"\1", text)


def without_secrets(text: str) -> str:
    """Mask each value that is named like a credential with stars, preserving columns."""
    text = _PASSWORD_IN_URL.sub(lambda match: "*" * len(match[0]), text)
    shown, done = [], 0
    for name in _NAME.finditer(text):
        if (
            name.end() >= done
            and looks_like_credential(name[1] or name[2])
            and (value := _VALUE.match(text, name.end()))
        ):
            shown += [text[done : name.end()], value[0] if "${" in value[0] else "*" * len(value[0])]
            done = value.end()
    return "".join((*shown, text[done:]))
