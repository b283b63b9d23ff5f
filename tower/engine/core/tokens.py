"""Issues the tokens of runs and services."""

import hmac
from functools import lru_cache

from tower.node.secrets import TOKEN, TOKEN_PREFIX
from tower.rules.records import Run


class Tokens:
    """A token is its holder's id, signed. So none is stored, and each works again after a crash."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()
        self.of = lru_cache(maxsize=4096)(self._sign)

    def _sign(self, holder: str) -> str:
        return f"{TOKEN_PREFIX}{holder}_{hmac.digest(self._key, holder.encode(), 'sha256').hex()[:40]}"

    def seal(self, run: Run) -> str:
        """Return the marker that shows a heading to be Tower's own. It is the same throughout a conversation."""
        return hmac.digest(self._key, f"seal of {run.first_run}".encode(), "sha256").hex()[:8]

    def holder(self, token: str) -> str | None:
        match = TOKEN.fullmatch(token)
        return match[1] if match and hmac.compare_digest(token, self.of(match[1])) else None
