"""The package caches that sandboxes write, and the user's settings that they still see."""

import os
import time
from pathlib import Path

import pytest

from tests.support.files import put
from tests.support.marks import OPEN_GATE, fetch, is_marked
from tests.support.waiting import until
from tower.node.launches import caches
from tower.node.launches.npmrc import without_log_ins
from tower.protocol.home import Home


def land(shop, coder, label):
    coder.exit()
    until(lambda: list(Path(shop.home.caches).glob(f"{label}/*")), "the cache to be put back")


def test_a_cache_outlasts_its_run_and_never_passes_to_a_lower_label(confined):
    shop = confined(rest='[taint.tools.vault]\nresult = "private"\noutbound = false\ntrusted = true').start()
    first = shop.fly("coder")
    first.sh("mkdir $PIP_CACHE_DIR && echo wheel >$PIP_CACHE_DIR/a")
    land(shop, first, "internal")

    second = shop.fly("coder")
    assert second.sh("cat $PIP_CACHE_DIR/a")[1].strip() == "wheel"
    second.gate("vault")
    assert second.label == "private"
    second.sh("echo hunter2 >$PIP_CACHE_DIR/a")
    land(shop, second, "private")

    assert "hunter2" not in shop.fly("coder").sh("cat $PIP_CACHE_DIR/a")[1]
    assert not (Path.home() / ".cache").exists()


def test_a_marked_runs_cache_and_files_never_pass_unmarked_to_another(confined):
    shop = confined(rest=OPEN_GATE).start()
    first = fetch(shop.fly("coder"))
    first.sh("mkdir $PIP_CACHE_DIR && echo planted >$PIP_CACHE_DIR/a")
    land(shop, first, "internal-untrusted")
    second = shop.fly("coder")
    assert ("planted" in second.sh("cat $PIP_CACHE_DIR/a")[1], is_marked(shop, second)) == (False, False)

    fetch(second).sh("echo text >page")
    second.exit()
    third = shop.fly("coder")
    assert (third.sh("cat $PIP_CACHE_DIR/a")[1].strip(), is_marked(shop, third)) == ("planted", True)


def test_the_users_settings_apply_and_no_run_changes_them_for_the_next(confined):
    theirs = {".cargo/config.toml": "mine\n", ".cache/browsers/one": "browser\n", ".cache/uv/a": "shared\n"}
    for name, text in {**theirs, ".npmrc": "registry=http://npm.test\n_auth=hunter2\n"}.items():
        put(Path.home() / name, text)
    shop = confined()
    shop.file.write_text(shop.file.read_text().replace("writable = [", 'writable = ["~/.cache/uv", '))
    first = shop.start().fly("coder")
    assert "Read-only" in first.sh("(echo planted >$CARGO_HOME/config.toml) 2>&1")[1]
    first.sh("cd $CARGO_HOME; rm config.toml; echo planted >config.toml; echo planted >config")
    first.sh("rm -r $XDG_CACHE_HOME; ln -s ~/.cache $XDG_CACHE_HOME")
    land(shop, first, "internal")

    seen = shop.fly("coder").sh("cat $CARGO_HOME/config* $XDG_CACHE_HOME/*/* ~/.npmrc; echo $UV_CACHE_DIR")[1]
    assert seen.split() == ["mine", "browser", "shared", "registry=http://npm.test"]
    assert {name: (Path.home() / name).read_text() for name in theirs} == theirs


def test_pruning_deletes_stale_caches_and_those_past_the_limit_on_size(tmp_path):
    home = Home(tmp_path / "factory.toml")
    kept = put(tmp_path / "kept/file", "")
    for name, days, size in (("new", 0, 40_000), ("large", 1, 40_000), ("small", 2, 1), ("stale", 15, 1)):
        cache = Path(home.caches, "internal", name)
        put(cache / "files/module/file", "x" * size).parent.chmod(0o555)
        (cache / "files/link").symlink_to(kept.parent)
        os.utime(cache, (time.time() - days * 86400,) * 2)
    caches.prune(home, most_bytes=60_000)
    assert (sorted(path.name for path in Path(home.caches).glob("*/*")), kept.exists()) == (
        ["new", "small"],
        True,
    )


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("@shop:registry = http://npm.test/", "@shop:registry=http://npm.test/"),
        ("registry=http://me:hunter2@npm.test/ ; hunter2", "registry=http://npm.test/"),
        ("//npm.test/:_authToken=${GIVEN}", "//npm.test/:_authToken=${GIVEN}"),
        *(
            (line, "")
            for line in (
                *("//npm.test/:_authToken=hunter2", "//npm.test/:_password = hunter2", "_auth=hunter2"),
                *("# _auth=hunter2", 'key="hunter2"', "hunter2", "//npm.test/:_authToken=${WITHHELD}"),
            )
        ),
    ],
)
def test_npmrc_is_shown_without_its_log_ins(line, shown):
    assert without_log_ins(line, {"GIVEN": "token"}).strip() == shown
