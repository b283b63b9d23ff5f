"""The tokens that the engine issues, and the blanking of those and of credentials."""

import hashlib
import hmac
import json
import re
from collections.abc import Iterable, Mapping
from mmap import mmap
from typing import Any

from tower.factory.credentials import looks_like_credential
from tower.factory.model import Factory

BLANK = "[secret]"
_PREFIX = "twr_"
_TOKEN = re.compile(rf"{_PREFIX}([a-z0-9.-]{{1,40}})_[0-9a-f]{{40}}")
_SHORTEST = 4
_SHORTEST_IN_RAW_OUTPUT = 8
"""A shorter value could be part of the JSON around the text, so it is blanked only after parsing."""

Fingerprint = tuple[str, int, str]
"""A secret's first bytes, length and digest: enough to know it on sight, without keeping it."""


class Tokens:
    """A token is its holder's id, signed. So none is stored, and each works again after a crash."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()

    def of(self, holder: str) -> str:
        return f"{_PREFIX}{holder}_{hmac.digest(self._key, holder.encode(), 'sha256').hex()[:40]}"

    def holder(self, token: str) -> str | None:
        match = _TOKEN.fullmatch(token)
        return match[1] if match and hmac.compare_digest(token, self.of(match[1])) else None


def blank_tokens(text: str) -> str:
    return _TOKEN.sub(BLANK, text) if _PREFIX in text else text


def _fingerprint(secret: bytes) -> Fingerprint:
    return secret[: min(2, len(secret) // 4)].hex(), len(secret), hashlib.sha256(secret).hexdigest()


class Secrets:
    def __init__(self, environment: Mapping[str, str], earlier: Iterable[Fingerprint] = ()) -> None:
        """`earlier` are of the last engine's secrets, which its runs hold though this one may not."""
        self._environment = environment
        self._values: list[str] = []
        self.raw: list[bytes] = []
        self._strangers = {(start, size, digest) for start, size, digest in earlier}

    def fingerprints(self) -> list[Fingerprint]:
        return sorted({*self._strangers, *map(_fingerprint, self.raw)})

    def strangers_in(self, output: bytes | mmap) -> list[bytes]:
        """The last engine's secrets that show in some output. Any thread may ask."""
        found = []
        for stranger in tuple(self._strangers):
            start, size, at = bytes.fromhex(stranger[0]), stranger[1], -1
            while (at := output.find(start, at + 1)) >= 0:
                if _fingerprint(output[at : at + size]) == stranger:
                    found.append(output[at : at + size])
                    break
        return found

    def learn(self, factory: Factory) -> None:
        """Add the credentials that a factory names. None is forgotten: an older run may hold it."""
        names = {name for agent in factory.agents.values() for name in factory.env_names(agent)}
        names.update(name for template in factory.templates.values() for name in template.env_from)
        values: set[str] = set()
        for value in (self._environment.get(name, "") for name in filter(looks_like_credential, names)):
            lines = (line for line in value.splitlines() if len(line) >= _SHORTEST_IN_RAW_OUTPUT)
            values.update((value, json.dumps(value)[1:-1], *lines))
        self._add(value for value in values if len(value) >= _SHORTEST)

    def _add(self, values: Iterable[str]) -> None:
        self._values = sorted({*self._values, *values}, key=len, reverse=True)
        self.raw = [value.encode(errors="surrogateescape") for value in self._values]
        self._strangers.difference_update(map(_fingerprint, self.raw))

    def _recognise(self, output: bytes) -> None:
        if found := self.strangers_in(output):
            self._add(value.decode(errors="surrogateescape") for value in found)

    def blank(self, text: str) -> str:
        if self._strangers:
            self._recognise(text.encode(errors="replace"))
        for value in self._values:
            text = text.replace(value, BLANK)
        return blank_tokens(text)

    def blank_raw(self, output: bytes) -> bytes:
        """For output on its way to a parser, which might cut a long line in the middle of a secret."""
        self._recognise(output)
        for value in self.raw:
            if len(value) >= _SHORTEST_IN_RAW_OUTPUT:
                output = output.replace(value, BLANK.encode())
        return output

    def blank_all(self, data: Any) -> Any:
        if isinstance(data, str):
            return self.blank(data)
        if isinstance(data, Mapping):
            return {self.blank_all(key): self.blank_all(value) for key, value in data.items()}
        return [self.blank_all(item) for item in data] if isinstance(data, list | tuple) else data
