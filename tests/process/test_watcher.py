import shutil
import sys
from pathlib import Path

import pytest

from tests.support.waiting import eventually
from tower.process.output import Watcher

pytestmark = pytest.mark.anyio


@pytest.fixture(params=[False, True], ids=["inotify", "timer"])
async def watcher(request):
    watcher = Watcher(interval=0.005, portable=request.param)
    yield watcher
    watcher.close()


def listen(watcher, path):
    """What the file held at each call, and the way to stop."""
    heard = []
    return heard, watcher.watch(path, lambda: heard.append(path.read_text() if path.exists() else None))


async def write_and_hear(path, heard, text):
    with path.open("a") as file:
        file.write(text)
    await eventually(lambda: path.read_text() in heard, f"word of {text!r}")


async def test_creation_and_growth_are_heard(watcher, tmp_path):
    path = tmp_path / "вывод 1"
    heard, _ = listen(watcher, path)
    for text in ("", "one", "two"):
        await write_and_hear(path, heard, text)
    assert heard[-1] == "onetwo"


async def test_what_was_written_before_the_watch_is_heard(watcher, tmp_path):
    (tmp_path / "stdout").write_text("early")
    heard, _ = listen(watcher, tmp_path / "stdout")
    assert await eventually(lambda: heard) == ["early"]


async def test_an_undone_watch_is_silent_and_its_neighbours_are_not(watcher, tmp_path):
    path = tmp_path / "stdout"
    undone, unwatch = listen(watcher, path)
    other_file, _ = listen(watcher, tmp_path / "stderr")
    heard, _ = listen(watcher, path)
    unwatch()
    unwatch()
    await write_and_hear(path, heard, "one")
    assert undone == other_file == []


async def test_a_folder_may_be_missing_or_made_anew(watcher, tmp_path):
    path = tmp_path / "run" / "stdout"
    early, _ = listen(watcher, path)
    path.parent.mkdir()
    late, _ = listen(watcher, path)
    await write_and_hear(path, early, "one")
    shutil.rmtree(path.parent)
    path.parent.mkdir()
    await write_and_hear(path, late, "again")
    assert late[-1] == "again"


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
async def test_a_write_is_heard_though_the_queue_overflowed(watcher, tmp_path):
    capacity = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    heard, _ = listen(watcher, tmp_path / "stdout")
    with (tmp_path / "a").open("wb", 0) as first, (tmp_path / "b").open("wb", 0) as second:
        for _ in range(min(capacity, 100_000)):
            first.write(b".")
            second.write(b".")
    await write_and_hear(tmp_path / "stdout", heard, "unannounced")
    assert heard[-1] == "unannounced"
