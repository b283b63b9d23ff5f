"""Tells, from a variable's name alone, whether its value is likely to be a secret."""

import re

_SECRET = re.compile(
    r"(^|_)(PAT|KEY|AUTH|AUTHORIZATION|PASS|PWD(?<!^PWD))$|(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY|CREDENTIALS?)(_|$)"
)
# These say where a secret is kept, or something about it.
_ABOUT = re.compile(r"_(FILE|PATH|DIR|URL|URI|ENDPOINT|NAME|ID|LIMIT|BUDGET|COUNT|TTL|TYPE|HELPER)$")


def looks_like_credential(name: str) -> bool:
    words = name.upper().replace("-", "_")
    return bool(_SECRET.search(words)) and not _ABOUT.search(words)
