import json
import os
import stat
import sys
from contextlib import closing

import pytest

from tower.process.output import Tail, blank_folder, seal

LIMIT = 128 * 1024
LINES = b"".join(b"line %09d hunter2\n" % number for number in range(50_000))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "stdout"


def test_a_missing_file_is_fine(path):
    seal(path, [b"hunter2"])
    assert not path.exists()


def test_a_file_with_nothing_to_seal_is_not_written(path):
    path.write_bytes(b"plain\n")
    before = path.stat()
    seal(path, [b"hunter2", b""])
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


@pytest.mark.parametrize("block", [1, 3, 7, 4096])
def test_secrets_are_blanked_across_blocks_and_where_they_overlap(path, block):
    path.write_bytes(b"hunter2 <abcdefgh> hunter hunter2")
    seal(path, [b"hunter2", b"abcdef", b"defgh"], block=block)
    assert path.read_bytes() == b"******* <********> hunter *******"


@pytest.mark.parametrize("escaped", [False, True])
def test_a_secret_is_blanked_as_json_spells_it(path, escaped):
    secret = 'pâss"wo\\rd\n'
    path.write_text(json.dumps({"key": secret}, ensure_ascii=escaped))
    seal(path, [secret.encode()])
    assert set(json.loads(path.read_text())["key"]) == {"*"}


@pytest.mark.parametrize("freed", [False, True])
def test_a_large_file_loses_its_middle_once_and_between_lines(path, freed):
    path.write_bytes(LINES)
    with closing(Tail(path, keep=LIMIT // 2, free=freed)) as tail:
        assert b"".join(iter(tail.read, b"")) == LINES
    for _ in range(2):
        seal(path, [b"hunter2"], limit=LIMIT)
    head, note, tail = path.read_bytes().replace(b"...]\n", b"[...").split(b"[...")
    blanked = LINES.replace(b"hunter2", b"*******")
    assert blanked.startswith(head + b"line")
    assert blanked.endswith(b"\n" + tail)
    assert f"cut {len(LINES) - len(head) - len(tail):,} bytes".encode() in note
    assert LIMIT - 500 < path.stat().st_size <= LIMIT
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_one_endless_line_is_cut_too(path):
    path.write_bytes(b"x" * 1_000_000 + b"$0.25")
    seal(path, [], limit=LIMIT)
    head, note, tail = path.read_bytes().splitlines()
    assert (head[:1], note[:14], tail[-6:]) == (b"x", b"[... Tower cut", b"x$0.25")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_with_no_room_for_a_copy_the_secrets_still_go_and_the_ends_stay(path):
    path.write_bytes(LINES)
    path.with_name("stdout.new").symlink_to("/dev/full")
    seal(path, [b"hunter2"], limit=LIMIT)
    content = path.read_bytes()
    assert b"hunter2" not in content
    assert content.startswith(b"line 000000000")
    assert content.endswith(b"line 000049999 *******\n")
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_is_blanked_without_following_links_or_reading_pipes(tmp_path):
    kept, outside = tmp_path / "kept" / "chats", tmp_path / "outside"
    for folder in (kept, outside):
        folder.mkdir(parents=True)
        (folder / "file").write_text("key=hunter2hunter2")
    (kept / "linked file").symlink_to(outside / "file")
    (kept / "linked folder").symlink_to(outside)
    os.mkfifo(kept / "pipe")
    blank_folder(kept.parent, [b"hunter2hunter2"])
    assert (kept / "file").read_text() == "key=**************"
    assert (outside / "file").read_text() == "key=hunter2hunter2"
