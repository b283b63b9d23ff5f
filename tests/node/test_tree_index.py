"""However a tree changes, its index knows the same private files as a walk that labels every one."""

import os
import random
import shutil
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.support.files import outlast_file_times
from tower.factory.model import Label
from tower.node.files.run_paths import TreeLabels
from tower.node.files.tree_index import TreeIndex
from tower.node.files.watches import Watches
from tower.rules.files.path_labels import PathLabels, PathPolicy

POLICY = PathPolicy(
    ("ledger/**", "*.csv", "/a/b/plain", "[x-z].txt"), ("docs/**", "!docs/plain"), Label.INTERNAL
)
FOLDERS = ("a", "b", "docs", "ledger")
FILES = (".env", ".env.example", "plain", "june.csv", "y.txt", "ID_RSA", "code.py")


def index_of(root, *, watched=True):
    labels = TreeLabels(PathLabels(POLICY, (str(root),), str(root), "/nowhere", ()), None, None)
    return closing(TreeIndex(str(root), labels, Watches(enabled=watched))), labels


def files_under(folder):
    return {str(path) for path in Path(folder).rglob("*") if path.is_file()}


def change(root, dice):
    def somewhere():
        return root.joinpath(*dice.choices(FOLDERS, k=dice.randint(0, 3)))

    folder, other = somewhere(), somewhere()
    with suppress(OSError):
        match dice.choice(["write", "write", "write", "delete", "rename", "move", "remove", "replace"]):
            case "write":
                folder.mkdir(parents=True, exist_ok=True)
                (folder / dice.choice(FILES)).write_text("data")
            case "delete":
                (folder / dice.choice(FILES)).unlink()
            case "rename":
                (folder / dice.choice(FILES)).rename(other / dice.choice(FILES))
            case "move":
                folder.rename(other)
            case "remove" if folder != root:
                shutil.rmtree(folder)
            case "replace":
                shutil.rmtree(folder)
                folder.mkdir()
                (folder / ".env").write_text("data")


@pytest.mark.parametrize("watched", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_the_index_finds_every_file_above_the_roots_label_after_any_changes(tmp_path, seed, watched):
    dice, (opened, labels) = random.Random(seed), index_of(tmp_path, watched=watched)
    with opened as index:
        for _ in range(60):
            for _ in range(dice.randint(1, 8)):
                change(tmp_path, dice)
            notable = index.query(str(tmp_path), None)
            known = {*notable.files, *(path for folder in notable.folders for path in files_under(folder))}
            assert {path for path in files_under(tmp_path) if labels.of(path) is Label.PRIVATE} <= known
            assert known <= files_under(tmp_path)


def test_a_change_is_found_though_its_event_was_lost_in_a_flood(tmp_path):
    (tmp_path / "a").mkdir()
    with (
        index_of(tmp_path)[0] as index,
        open(tmp_path / "1", "wb", 0) as one,
        open(tmp_path / "2", "wb", 0) as two,
    ):
        assert index.query(str(tmp_path), None).files == []
        for _ in range(10_000):
            one.write(b"."), two.write(b".")
        (tmp_path / "a/.env").touch()
        assert index.query(str(tmp_path), None).files == [f"{tmp_path}/a/.env"]


def test_a_tree_that_has_not_changed_is_not_listed_again(tmp_path, monkeypatch):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
    listed, scandir = [], os.scandir
    with index_of(tmp_path)[0] as index:
        index.query(str(tmp_path), None)
        (tmp_path / "b/.env").touch()
        monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
        index.query(str(tmp_path), None), index.query(str(tmp_path), None)
    assert listed == [f"{tmp_path}/b"]


@pytest.mark.parametrize("watched", [True, False])
def test_the_index_knows_which_folders_hold_a_file_written_since_some_time(tmp_path, watched):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "plain").touch()
    outlast_file_times()
    since = time.time()
    with index_of(tmp_path, watched=watched)[0] as index:
        assert index.query(str(tmp_path), since).changed == []
        (tmp_path / "b/plain").write_text("data")
        assert index.query(str(tmp_path), since).changed == [f"{tmp_path}/b"]
