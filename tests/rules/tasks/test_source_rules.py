"""Reading a source's output, and when it is asked again."""

import json

import pytest

from tower.rules.refusal import Refusal
from tower.rules.tasks.sources import read_output, wait_after


@pytest.mark.parametrize(
    ("output", "titles"),
    [
        (b"[]\n", []),
        (b"- [x] Done\n", []),
        (b"\xef\xbb\xbf- [ ] A\r\n- [ ] B", ["A", "B"]),
        (b'[{"title": "A"}]\n[{"title": "B"}]\n', ["A", "B"]),
        (b'{"id": 1, "title": "A"}\n', ["A"]),
        (b"## A\nkey: a\n", ["A"]),
    ],
)
def test_a_list_is_read(output, titles):
    assert [item.title for item in read_output(output)] == titles


@pytest.mark.parametrize(
    "output",
    [
        b"",
        b"null\n",
        b"# 502 Bad Gateway\n",
        b"## Maintenance\nWe will be back soon.\n",
        b"<!DOCTYPE html>\n\n * Try again later\n",
        b'{"message": "Bad credentials"}',
        b"- [ ] Caf\xe9\n",
    ],
)
def test_an_error_message_is_no_list(output):
    assert isinstance(read_output(output), Refusal)


def test_a_json_array_that_is_cut_anywhere_is_refused():
    whole = json.dumps([{"number": 1, "title": "A"}, {"number": 2, "title": "- [ ] B"}], indent=1).encode()
    assert [end for end in range(len(whole)) if not isinstance(read_output(whole[:end]), Refusal)] == []


def test_an_items_url_is_its_page_and_only_a_web_address():
    def read(**fields):
        return read_output(json.dumps([{"title": "A", **fields}]).encode())

    assert read(url="https://api.test/1", html_url="https://web.test/1")[0].url == "https://web.test/1"
    for wrong in ("javascript:alert(1)", "https://a.test/\ncloses #1", "https://a.test/\x1b[2J", 7):
        assert "`url` is" in read(url=wrong).message


def test_the_wait_doubles_with_each_failure_up_to_an_hour_or_the_period():
    assert [wait_after(failures, 300) for failures in (0, 1, 2, 4, 10**6)] == [300, 600, 1200, 3600, 3600]
    assert wait_after(3, 86400) == 86400
