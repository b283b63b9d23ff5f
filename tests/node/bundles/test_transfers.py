"""What crosses between the engine's repository and a node's clone, and what happens when that fails."""

import asyncio
import errno
import os
import random
import shutil
from pathlib import Path

import pytest

from tests.support.files import put
from tests.support.repository import LIMITS, Repository
from tower.cluster.git import clones, spool
from tower.node.repositories import bundles
from tower.node.workspaces.interface import DiskFull, WorkspaceError

pytestmark = pytest.mark.anyio


def noise(files, size=1000):
    return {f"noise/{number}": random.Random(number).randbytes(size).hex() for number in range(files)}


async def test_a_clone_is_sent_once_and_then_only_new_commits(fleet):
    fleet.repository.commit(noise(100))
    await asyncio.gather(fleet.open("itn-1"), fleet.open("itn-2"))
    fleet.repository.commit({"a": "2\n"})
    third = await fleet.open("itn-3")

    first, second = fleet.sizes("sent")
    assert first > 100_000 > 1000 > second
    assert third.folder.contents() == fleet.clone.contents() == fleet.repository.contents()


async def test_what_was_saved_is_not_fetched_again(fleet):
    work = await fleet.open()
    work.folder.write(noise(50))
    await work.save()
    await work.save()
    work.folder.commit({"a": "2\n"})
    await work.close()

    first, second = fleet.sizes("fetched")
    assert first > 50_000 > 1000 > second


async def test_git_itself_can_read_a_bundle(fleet, tmp_path):
    home = fleet.repository
    old, new = home.tip(), home.commit({"a": "2\n"})
    git = fleet.home.workspaces.git(LIMITS).at(home.root)
    await bundles.write(git, tmp_path / "bundle", [new], bundles.Holdings([old, "f" * 40]))
    assert home.git("bundle", "unbundle", str(tmp_path / "bundle")).split()[0] == new


@pytest.mark.slow
async def test_transfers_in_both_directions_outlast_a_restart_of_the_node(fleet, monkeypatch):
    monkeypatch.setattr(spool, "CHUNK", 20_000)
    read, restarts = spool.read, []

    async def read_and_restart(file, offset):
        chunk = await read(file, offset)
        if offset and restarts:
            await asyncio.shield(restarts.pop()())
        return chunk

    monkeypatch.setattr(spool, "read", read_and_restart)
    fleet.repository.commit(noise(50))
    restarts.append(lambda: asyncio.create_task(fleet.wires["a"].restart()))
    work = await fleet.open()
    assert not restarts

    work.folder.write(noise(200))
    restarts.append(lambda: asyncio.create_task(fleet.wires["a"].restart()))
    assert (await work.close()).fault is None
    assert not restarts
    assert len(fleet.repository.git("ls-tree", "tower/itn-1:noise").splitlines()) == 200


@pytest.mark.slow
async def test_a_malformed_commit_is_refused_and_stays_on_the_node(fleet, tmp_path):
    home, work = fleet.repository, await fleet.open()
    text = f"tree {home.tip('HEAD^{tree}')}\nparent {home.tip()}\nauthor A\ncommitter A\n\nNo address\n"
    (tmp_path / "commit").write_text(text)
    commit = work.folder.git("hash-object", "-t", "commit", "-w", "--literally", str(tmp_path / "commit"))
    work.folder.git("update-ref", "HEAD", commit)

    closed = await work.close()
    assert f"stays in the clone on the node a, as {commit}" in closed.fault
    assert "missingEmail" in closed.fault
    assert home.tip("tower/itn-1") == home.tip("main")
    assert fleet.clone.git("for-each-ref", "--contains", commit)


@pytest.mark.slow
async def test_a_full_disk_is_told_apart_and_loses_nothing(fleet, monkeypatch):
    def no_room(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    work = await fleet.open()
    work.folder.write({"a": "2\n"})
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", no_room)
        with pytest.raises(DiskFull, match="too little space"):
            await work.close()
    assert (await work.close()).fault is None
    assert fleet.repository.git("show", "tower/itn-1:a") == "2"


def clone_again(fleet, *options):
    """Replace the engine's repository with a clone of itself."""
    home = fleet.repository
    home.configure({"uploadpack.allowFilter": "true"})
    origin = Repository(shutil.move(home.path, home.path.with_name("origin")))
    origin.git("clone", "--quiet", *options, f"file://{origin.root}", home.root)


@pytest.mark.slow
async def test_a_shallow_clone_works_even_after_it_is_deepened(fleet):
    home = fleet.repository
    home.commit({"a": "2\n"})
    clone_again(fleet, "--depth=1")
    work = await fleet.open()
    work.folder.commit({"b": "2\n"})
    await work.close()
    assert home.git("log", "--format=%an", "tower/itn-1").split() == ["Tower", "Operator"]

    home.git("fetch", "--quiet", "--unshallow")
    assert (await fleet.open("itn-2", base="main^")).folder.contents()["a"] == "1\n"


@pytest.mark.slow
async def test_a_partial_clone_is_refused_with_the_fix(fleet):
    fleet.repository.commit({"a": "2\n", "b": "2\n"})
    clone_again(fleet, "--filter=blob:none")
    with pytest.raises(WorkspaceError, match=r"is a partial clone.*without `--filter`"):
        await fleet.open()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "name"),
    [(".gitattributes", "git-crypt"), ("keys/.gitattributes", "rot13"), (".git/info/attributes", "rot13")],
)
async def test_a_node_is_refused_until_it_has_the_repositorys_filter(fleet, file, name):
    home, rule, rot13 = fleet.repository, f"*.key filter={name}\n", "tr a-z n-za-m"
    settings = {f"filter.{name}.clean": rot13, f"filter.{name}.smudge": rot13}
    if name != "git-crypt":  # That one is needed even while the checkout is locked.
        home.configure(settings)
    if is_committed := not file.startswith(".git/"):
        home.commit({file: rule})
    else:
        put(Path(home.root, file), rule)
    with pytest.raises(WorkspaceError, match=rf"lacks the git filter {name}.*{fleet.clone.root}"):
        await fleet.open()

    fleet.clone.configure(settings)
    if not is_committed:
        put(Path(fleet.clone.root, file), rule)
    work = await fleet.open()
    put(Path(work.folder.root, "keys/shop.key"), "secret\n")
    await work.close()
    assert home.git("show", "tower/itn-1:keys/shop.key").strip() == "frperg"


async def test_a_working_folder_outside_the_repository_is_refused(fleet, tmp_path):
    work = await fleet.open()
    with pytest.raises(WorkspaceError, match=r"notes is outside .*, so no node has it"):
        await work.node.workspaces.open(work.worktree, str(tmp_path / "notes"), LIMITS)


@pytest.mark.slow
async def test_submodules_and_lfs_are_warned_of(fleet):
    fleet.repository.add_submodule("lib")
    fleet.repository.commit({".gitattributes": "*.bin filter=lfs -text\n# *.key filter=crypt\n"})
    work = await fleet.open()
    submodule, lfs = await work.node.workspaces.shortcomings(work.opened.path)
    assert submodule.startswith("The submodule lib is empty")
    assert lfs.startswith("The git filter lfs does not run on this node")

    work.folder.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "update", "--init")
    assert await work.node.workspaces.shortcomings(work.opened.path) == [lfs]


@pytest.mark.slow
async def test_a_lent_checkout_is_not_lent_again_after_a_restart(fleet):
    home, repositories = fleet.repository, fleet.cluster.node("a").repositories
    commit = home.branch("fix", {"a": "2\n"})
    home.git("switch", "--quiet", "fix")
    first = await repositories.borrow_checkout(home.root, commit, home.root, LIMITS)
    await fleet.wires["a"].restart()
    home.git("branch", "--move", "fix/cart")

    second = await repositories.borrow_checkout(home.root, home.tip("main"), home.root, LIMITS)
    assert [fleet.on("a", each.path).contents()["a"] for each in (first, second)] == ["2\n", "1\n"]


@pytest.mark.slow
async def test_a_clones_refs_and_their_lock_files_change_only_under_one_lock(fleet, monkeypatch):
    """Otherwise a save could lose its lock file to another request that is repairing the clone."""
    served, was_locked = fleet.wires["a"].served, {}

    def watch(name):
        step = getattr(clones, name)

        async def watched(git, given):
            lock = await served.local.workspaces.worktrees.repository_lock(git.folder)
            was_locked.update(dict.fromkeys([name] if name == "create" else given, lock.locked()))
            await step(git, given)

        monkeypatch.setattr(clones, name, watched)

    watch("create")
    watch("set_refs")
    work = await fleet.open()
    put(Path(work.folder.root, "a"), "2\n")
    await work.save()
    changed = ("create", "refs/heads/main", "refs/heads/tower/itn-1", "refs/tower/offered/itn-1")
    assert all(was_locked[each] for each in changed), was_locked


@pytest.mark.slow
async def test_a_target_stays_in_the_clone_though_a_later_request_did_not_name_it(fleet):
    home = fleet.repository
    home.git("branch", "release")
    work = await fleet.open(into="release")
    await work.node.repositories.borrow_checkout(home.root, home.tip("main"), home.root, LIMITS)
    await work.close()
    assert fleet.clone.git("branch", "--list", "release").strip() == "release"
