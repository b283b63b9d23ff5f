"""What the store keeps of a secret, so that the next engine can blank it."""

import hashlib
import sqlite3
from contextlib import closing
from json import dumps

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.waiting import until
from tower.factory.credentials import passwords_in_urls
from tower.node.fingerprints import find, fingerprint

SECRET = "sk-correct-horse"
DIGEST = hashlib.sha256(SECRET.encode()).hexdigest()


def settings(shop):
    with closing(sqlite3.connect(shop.home.store)) as store:
        return str(store.execute("SELECT * FROM settings").fetchall())


@pytest.mark.parametrize("left_by", ["this release", "release 1"])
def test_the_next_engine_blanks_a_secret_that_it_lacks_and_stores_no_plain_digest(tower, left_by):
    shop = tower('[agents.a]\nentry = true\nenv_from = ["API_KEY"]', env={"API_KEY": SECRET})
    run = shop.fly("a")
    shop.vanish()
    if left_by == "release 1":
        with closing(sqlite3.connect(shop.home.store)) as store, store:
            store.execute("DELETE FROM settings WHERE id LIKE '%fingerprints'")
            store.execute("INSERT INTO settings VALUES ('fingerprints', ?)", [dumps([["736b", 16, DIGEST]])])
    del shop.env["API_KEY"]
    shop.start().restart()
    run.say(f"key={SECRET};")

    assert "key=[secret];" in until(lambda: "key=" in (text := shop.transcript(run.id)) and text, "the line")
    assert DIGEST[:8] not in settings(shop)
    assert '"736b"' not in settings(shop)


@given(st.binary(min_size=4), st.binary(), st.binary(), st.text())
def test_a_secret_is_found_wherever_it_is(secret, before, after, salt):
    assert set(find([fingerprint(secret, salt)], before + secret + after)) == {secret}


def test_a_secret_is_found_across_blocks_and_a_near_miss_is_not():
    known = [fingerprint(SECRET.encode(), "salt")]
    assert set(find(known, b"." * (2**20 - 3) + SECRET.encode())) == {SECRET.encode()}
    assert not list(find(known, b"sk-correct-house"))
    assert fingerprint(SECRET.encode(), "pepper").check != known[0].check


def test_a_password_that_is_an_ordinary_word_is_blanked_only_in_its_url():
    assert passwords_in_urls("postgres://postgres:postgres@db/shop") == {":postgres@"}
