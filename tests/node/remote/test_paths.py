"""The engine names files by its own paths, and the node judges them on its disk."""

import dataclasses
import sys
import time
from pathlib import Path

import pytest

from tests.support.files import put
from tower.cluster.channel import Greeting
from tower.cluster.paths import Paths
from tower.cluster.served import mapping
from tower.cluster.served.files import ServedFiles
from tower.cluster.serving import home_of
from tower.factory.model import Label
from tower.node.files.interface import (
    FOLDER,
    FileName,
    LabelChanges,
    Location,
    MountRequest,
    RunScope,
    WrittenLabel,
)
from tower.process.sandbox import Access
from tower.rules.calls import EDIT, READ, SHELL, Call
from tower.rules.damage.ownership import Ownership, Span
from tower.rules.files.path_labels import Mirror, PathPolicy
from tower.rules.taint import BLANK, Taint

pytestmark = pytest.mark.anyio
GREETING = Greeting(
    "id",
    "shop",
    30,
    "/home/ann/state/shop",
    "/home/ann/shop/ops/factory.toml",
    "/home/ann/shop/.venv/bin/python",
    "/home/ann",
)
PRIVATE = WrittenLabel(Taint(Label.PRIVATE), "run-0", 0.0, None)


@pytest.mark.parametrize(
    ("rule", "given", "wanted"),
    [
        (Paths.place, "/home/ann/state/shop/worktrees/it-1/a", "{state}/worktrees/it-1/a"),
        (Paths.place, "/home/ann/state/shop-2", "{mirror}/home/ann/state/shop-2"),
        (Paths.path, "/home/ann/.cache", "/users/bo/.cache"),
        (Paths.path, "/home/anna/.cache", "/home/anna/.cache"),
        (Paths.path, "/home/ann/shop/build", "{mirror}/home/ann/shop/build"),
        (Paths.path, "claude", "claude"),
        (Paths.word, "/home/ann/shop/.venv/bin/python", sys.executable),
        (Paths.word, "/home/ann/shop/check.sh", "{mirror}/home/ann/shop/check.sh"),
        (Paths.word, "cd /home/ann/shop/ops && make", "cd {mirror}/home/ann/shop/ops && make"),
        (Paths.word, "-I/home/ann/shop/ops/include", "-I{mirror}/home/ann/shop/ops/include"),
        (Paths.word, "--in=/home/ann/shop/ops2", "--in=/home/ann/shop/ops2"),
        (Paths.word, "/backup/home/ann/shop/ops", "/backup/home/ann/shop/ops"),
    ],
)
def test_a_path_is_mapped_by_what_it_lies_in(rule, given, wanted):
    paths = Paths(GREETING, home := home_of(GREETING, "a"), "/users/bo")
    Path(paths.place("/home/ann/shop/.git")).mkdir(parents=True)
    assert rule(paths, given) == wanted.format(state=home.folder, mirror=paths.mirror)
    assert paths.back(paths.place(f"/{given.lstrip('/')}")) == f"/{given.lstrip('/')}"


def test_a_factory_in_the_home_folder_leaves_the_rest_of_it_to_the_nodes_user():
    greeting = dataclasses.replace(GREETING, factory_file="/home/ann/factory.toml")
    assert Paths(greeting, home_of(greeting, "a"), "/users/bo").path("/home/ann/.cache") == "/users/bo/.cache"


def test_the_tables_name_only_fields_that_exist():
    for kind, named in (*mapping._INWARD.items(), *mapping._OUTWARD.items()):
        assert named.keys() <= {field.name for field in dataclasses.fields(kind)}, kind


def scope(far):
    work_dir, shop = f"{far.home.worktrees}/it-1", str(far.shop)
    far.there(work_dir).mkdir(exist_ok=True)
    policy = PathPolicy((), (), Label.INTERNAL)
    return RunScope("run-1", "coder", "it-1", work_dir, shop, (shop,), shop, frozenset(), policy, False, True)


async def test_the_gate_judges_the_nodes_disk_and_answers_in_the_engines_names(far):
    run = scope(far)

    async def facts(tool, path):
        return await far.files.inspect(run, BLANK, Call(tool, paths=(str(path),)))

    edit = await facts(EDIT, "cart.py")
    assert (edit.writes[0].file, edit.edited[0].path) == (("it-1", "cart.py"), f"{run.work_dir}/cart.py")
    assert (await facts(EDIT, "/tmp/notes")).writes[0].file == ("", "@a/tmp/notes")
    assert await far.files.locate(run.work_dir) == Location(run.work_dir, run.work_dir)

    put(far.clone / "check.sh", "true")
    allowed = await facts(READ, far.clone / "check.sh")
    assert (allowed.forbidden, allowed.reads.label) == (None, Label.INTERNAL)
    guarded = (far.keys, Path(far.wire.served.home.folder), Path(far.home.folder))
    for folder in guarded:
        put(folder / "cert", "text")
        assert (await facts(READ, folder / "cert")).forbidden, folder
    request = MountRequest(run, run.work_dir, False, True, run.factory_dir, (str(far.keys),), (), (), (), ())
    access = (await far.files.plan_mounts(request)).access
    assert [access[str(folder)] for folder in guarded] == [Access.NONE] * 3
    assert access[str(far.there(run.work_dir))] is Access.WRITE


async def test_patterns_match_a_clone_as_they_match_the_engines_checkout(far):
    far.wire.served.paths.mirrored = Mirror(far.wire.served.paths.mirror, str(far.shop.parent))
    inside = f"{far.shop}/anchored"  # From the repository's root, as `/app/keys` is for a factory in `/app`.
    private = ("~/shop/tilde", f"{far.shop.parent}/*/starred", f"{far.shop}/whole", inside)
    public = (f"{far.wire.served.paths.mirror}/**",)
    run = dataclasses.replace(scope(far), policy=PathPolicy(private, public, Label.INTERNAL))
    names = ("tilde", "starred", "whole", inside[1:], "plain")
    files = [far.there(run.work_dir) / name for name in names]
    for file in files:
        put(file, "text")
    found = [await far.files.inspect(run, BLANK, Call(READ, paths=(name,))) for name in names]
    assert [facts.reads.label for facts in found] == [*["private"] * 4, "internal"]
    request = MountRequest(run, run.work_dir, False, True, run.factory_dir, (), (), (), (), ())
    access = (await far.files.plan_mounts(request)).access
    assert [access.get(str(file)) for file in files] == [*[Access.NONE] * 4, None]


async def test_the_engines_keys_are_guarded_on_a_node_that_shares_its_disk(far, tmp_path):
    put(key := tmp_path / "keys/cert", "text")
    run = dataclasses.replace(scope(far), keys=(str(key.parent),))
    assert (await far.files.inspect(run, BLANK, Call(READ, paths=(str(key),)))).forbidden


async def test_the_damage_guard_knows_a_runs_own_file_in_the_clone_by_another_clock(far):
    run, lead = scope(far), 3600
    far.there(far.shop / ".git").rmdir()
    put(file := far.clone / "draft", "text")
    await far.wire.served.files.set_ahead(lead)
    call = Call(SHELL, command=f"rm -rf {file}")
    [(path, at)] = (
        await far.files.inspect(run, BLANK, Call(EDIT, paths=(str(file),)))
    ).footprint.named.items()
    assert (path, at) == (f"{far.shop}/draft", pytest.approx(file.stat().st_ctime - lead, abs=1))

    assert await far.files.losses(run, call, Ownership("it-1"))
    assert not await far.files.losses(run, call, Ownership("it-1", {path: [Span("it-1", at - 1, at + 1)]}))


async def test_labels_outlive_a_restart_and_count_on_a_clock_that_is_behind(far, monkeypatch):
    run, now, lead = scope(far), time.time(), 3600
    for name in ("kept", "cleared", "made/new"):
        put(far.there(run.work_dir) / name, "text")
    put(merged := far.clone / "merged", "text")
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + lead)

    async def files_time(self):
        return real()

    monkeypatch.setattr(ServedFiles, "now", files_time)
    await far.files.compare_clocks()
    labels = {
        FileName("it-1", "kept"): PRIVATE,
        FileName("it-1", "cleared"): PRIVATE,
        FileName("it-1", "made"): dataclasses.replace(PRIVATE, at=now + lead, digest=FOLDER),
        FileName.of(f"{far.shop}/merged", far.home.worktrees): PRIVATE,
    }
    await far.files.update_labels(LabelChanges(labels))
    await far.files.update_labels(LabelChanges({FileName("it-1", "cleared"): None}))
    await far.wire.restart()
    calls = (Call(READ, paths=(path,)) for path in ("kept", "cleared", "made/new", str(merged)))
    found = [(await far.files.inspect(run, BLANK, call)).reads.label for call in calls]
    assert found == ["private", "internal", "private", "private"]
