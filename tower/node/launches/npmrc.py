"""`~/.npmrc` is private for its log-ins, but it also names the user's registry. A sandbox sees it without them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from tower.factory.credentials import looks_like_credential
from tower.process.readable import IfReadable
from tower.process.sandbox import Access

_SETTING = re.compile(r"\s*([^#;=\s][^=]*?)\s*=\s*(.*?)\s*")
_LOG_IN = re.compile(r"^[\"']?(//|_)|^(otp|cert|username|email)$")
"""npm's log-ins start with their registry's address, or in the old form with an underscore."""
_VARIABLE = re.compile(r"[\"']?\$\{(\w+)\}[\"']?")
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")


def stand_in(env: Mapping[str, str], access: Mapping[str, Access]) -> dict[str, bytes]:
    """Return the file's path and the text to show there, if the sandbox hides it."""
    path = os.path.realpath(os.path.join(env.get("HOME") or os.path.expanduser("~"), ".npmrc"))
    if access.get(path) is Access.NONE:
        with IfReadable():
            return {path: without_log_ins(Path(path).read_text("utf-8-sig", "replace"), env).encode()}
    return {}


def without_log_ins(text: str, env: Mapping[str, str]) -> str:
    """Comments go too. A log-in that only names a variable stays, if the sandbox is given that variable."""
    kept = []
    for setting in filter(None, map(_SETTING.fullmatch, text.splitlines())):
        key, value = setting[1], re.split(r"\s[#;]", setting[2])[0]
        if variable := _VARIABLE.fullmatch(value):
            is_shown = variable[1] in env
        else:
            is_shown = not (_LOG_IN.search(key) or looks_like_credential(key))
        if is_shown:
            kept.append(f"{key}={_USER_IN_URL.sub('', value)}\n")
    return "".join(kept)
