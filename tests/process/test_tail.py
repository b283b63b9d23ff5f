import json
import os
import sys
import tracemalloc
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tower.process.output import Tail, seal

KEEP = 64 * 1024
needs_holes = pytest.mark.skipif(sys.platform != "linux", reason="holes are punched on Linux alone")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "stdout"


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def drain(tail, final=False):
    return b"".join(iter(lambda: tail.read(final=final), b""))


def replay(path, offset=0, **limits):
    with closing(Tail(path, offset, **limits)) as tail:
        return drain(tail, final=True)


def numbered(count):
    return b"".join(b"line %09d\n" % number for number in range(count))


def test_a_line_is_given_only_when_it_is_whole_or_the_run_is_over(path):
    with closing(Tail(path)) as tail:
        assert tail.read() == b""
        append(path, b"one\ntw")
        assert (drain(tail), tail.offset) == (b"one\n", 4)
        append(path, b"o\n\xff\0three")
        assert (drain(tail), tail.offset) == (b"two\n", 8)
        assert (drain(tail, final=True), tail.offset) == (b"\xff\0three\n", 15)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.text("ab\0\n", max_size=30).map(str.encode), st.booleans())))
def test_no_pattern_of_writes_and_restarts_changes_what_is_read(tmp_path_factory, writes):
    path = tmp_path_factory.mktemp("tail") / "stdout"
    tail, seen = Tail(path, line_limit=8), b""
    for data, restart in writes:
        append(path, data)
        seen += drain(tail)
        if restart:
            tail.close()
            tail = Tail(path, tail.offset, line_limit=8)
    with closing(tail):
        seen += drain(tail, final=True)
    lines = b"".join(data for data, _ in writes).splitlines()
    cut = b"%s[... Tower cut %d bytes here ...]%s"
    assert seen.splitlines() == [x if len(x) <= 8 else cut % (x[:4], len(x) - 8, x[-4:]) for x in lines]


def test_blocks_are_bounded_and_end_with_a_line(path):
    path.write_bytes(numbered(100_000))
    with closing(Tail(path)) as tail:
        blocks = list(iter(tail.read, b""))
    assert b"".join(blocks) == path.read_bytes()
    assert all(len(block) <= 512 * 1024 and block.endswith(b"\n") for block in blocks)


def test_a_huge_line_keeps_the_cost_at_its_end_in_bounded_memory(path):
    path.write_text(json.dumps({"result": "x" * 20_000_000, "cost": 0.25}) + "\nnext\n")
    tracemalloc.start()
    try:
        first, second = replay(path, line_limit=100_000).splitlines()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert json.loads(first)["cost"] == 0.25
    assert "Tower cut" in json.loads(first)["result"]
    assert second == b"next"
    assert peak < 2_000_000


def test_reading_carries_on_after_the_program_empties_its_file(path):
    path.write_bytes(b"a long first line\n")
    with closing(Tail(path)) as tail:
        drain(tail)
        path.write_bytes(b"anew\n")
        assert drain(tail) == b"anew\n"


def test_an_offset_past_a_sealed_files_end_repeats_nothing(path):
    path.write_bytes(b"read before\n")
    assert replay(path, 1000) == b""


@needs_holes
def test_consumed_output_is_freed_but_for_its_ends_and_a_replay_notes_the_gap(path):
    content = numbered(200_000)
    path.write_bytes(content)
    assert replay(path, keep=KEEP, free=False) == content == path.read_bytes()
    assert replay(path, keep=KEEP, free=True) == content
    assert path.stat().st_blocks * 512 < 3 * KEEP
    again = replay(path, keep=KEEP)
    assert again.count(b"Tower cut") == 1
    assert b"\0" not in again
    assert again.startswith(content[:KEEP])
    assert again.endswith(content[-KEEP:])


@needs_holes
def test_a_flood_without_a_newline_is_freed_too(path):
    path.write_bytes(b"x" * 3_000_000)
    with closing(Tail(path, keep=KEEP, free=True)) as tail:
        assert tail.read() == b""
        assert path.stat().st_blocks * 512 < 3 * KEEP
        assert tail.read(final=True) == b"x" * 3_000_000 + b"\n"


def test_a_flood_of_nul_bytes_is_not_taken_for_a_hole(path):
    path.write_bytes((b"\0" * 10_000 + b"\n") * 100)
    assert replay(path, keep=KEEP, free=False) == path.read_bytes()


def test_a_reader_that_lags_behind_the_sealing_leaves_the_sealed_file_whole(path):
    content = numbered(200_000)
    path.write_bytes(content)
    with closing(Tail(path, keep=KEEP, free=True)) as tail:
        first = tail.read()
        seal(path, [], limit=2 * KEEP + 50_000)
        sealed = path.read_bytes()
        assert first + drain(tail) == content
    assert path.read_bytes() == sealed


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_a_pipe_or_a_folder_in_the_files_place_reads_as_empty(tmp_path, make):
    make(tmp_path / "side")
    with closing(Tail(tmp_path / "side", free=False)) as tail:
        assert tail.read(final=True) == b""


def test_a_file_that_is_not_towers_own_is_left_whole(tmp_path):
    (path := tmp_path / "session.jsonl").write_bytes(data := b"a line\n" * KEEP)
    with closing(Tail(path, keep=KEEP)) as tail:
        assert b"".join(iter(tail.read, b"")) == data
    assert path.read_bytes() == data


def test_a_line_that_never_ends_is_read_in_several_calls(tmp_path):
    (path := tmp_path / "stdout").write_bytes(b"x" * 5 * 2**20)
    with closing(Tail(path)) as tail:
        assert (tail.read(final=True, most=2**20), tail.behind) == (b"", True)
        assert (len(tail.read(final=True)), tail.behind) == (5 * 2**20 + 1, False)
