"""Fingerprints: enough to recognise a secret in output, without keeping the secret.

An engine that adopts runs may lack the variables that they were started with, and must still blank those values.
So the store holds, for each secret, its length and 44 salted bits: 12 that locate candidates at the speed of
`bytes.find`, and 32 that confirm one. That is too few to single out a random key. Whatever can recognise a secret
can also test a guess at it, so a weak password can still be guessed; the salt rules out tables made beforehand.
"""

import hashlib
import hmac
import secrets
from collections.abc import Collection, Iterator
from functools import lru_cache
from mmap import mmap
from typing import NamedTuple

from tower.store.store import Store

_SETTING = "salted_fingerprints"
_RELEASE_1_SETTING = "fingerprints"
"""Each secret's first two bytes, length and plain SHA-256."""
_LOCATOR_BITS = 12
_LOCATOR_SPAN = 6
_CHECK_BYTES = 4
_BLOCK = 1024 * 1024


class Fingerprint(NamedTuple):
    salt: str
    size: int
    locator: str
    """In hex, a few salted bits for each of the secret's first bytes."""
    check: str

    def matches(self, candidate: bytes) -> bool:
        return _check(self.salt, hashlib.sha256(candidate).digest()) == self.check


def new_salt() -> str:
    return secrets.token_hex(16)


def fingerprint(secret: bytes, salt: str) -> Fingerprint:
    return _from_parts(secret[:_LOCATOR_SPAN], len(secret), hashlib.sha256(secret).digest(), salt)


def find(fingerprints: Collection[Fingerprint], output: bytes | mmap) -> Iterator[bytes]:
    """The secrets that appear in the output, perhaps more than once. Other threads run between blocks."""
    overlap = max((each.size for each in fingerprints), default=0)
    for start in range(0, len(output) if fingerprints else 0, _BLOCK):
        block = output[start : start + _BLOCK + overlap]
        translated: dict[bytes, bytes] = {}
        for each in fingerprints:
            locator = bytes.fromhex(each.locator)
            if (table := _table(each.salt, len(locator))) not in translated:
                translated[table] = block.translate(table)
            candidates, at = set(), -1
            while (at := translated[table].find(locator, at + 1)) >= 0:
                candidates.add(block[at : at + each.size])
            yield from filter(each.matches, candidates)


def load(store: Store) -> list[Fingerprint]:
    """Those that earlier engines stored. Release 1's are salted as they are read."""
    salt = new_salt()
    return [
        *(Fingerprint(*each) for each in store.setting(_SETTING, [])),
        *(
            _from_parts(bytes.fromhex(start), size, bytes.fromhex(digest), salt)
            for start, size, digest in store.setting(_RELEASE_1_SETTING, [])
            if start
        ),
    ]


def save(store: Store, fingerprints: Collection[Fingerprint]) -> None:
    with store.transaction():
        store.set(_SETTING, sorted(fingerprints))
        store.set(_RELEASE_1_SETTING, [])


def _from_parts(start: bytes, size: int, digest: bytes, salt: str) -> Fingerprint:
    return Fingerprint(salt, size, start.translate(_table(salt, len(start))).hex(), _check(salt, digest))


def _check(salt: str, digest: bytes) -> str:
    return hmac.digest(salt.encode(), digest, "sha256")[:_CHECK_BYTES].hex()


@lru_cache(maxsize=64)
def _table(salt: str, span: int) -> bytes:
    """Maps each byte to its share of the locator's bits."""
    mask = (1 << _LOCATOR_BITS // span) - 1
    return bytes(byte & mask for byte in hashlib.shake_256(salt.encode()).digest(256))
