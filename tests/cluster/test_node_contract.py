"""What the engine relies on of any node. Each test runs against the local one, and a remote one over real Dask.

The tests that are imported from tests/node run here again, with this module's fixtures.
"""

import asyncio
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from tests.cluster.sites import PATIENCE, Site
from tests.node.repositories.test_later_attempts import (  # noqa: F401
    conflicted,
    test_a_branch_with_no_work_is_kept_for_the_next_attempt,
    test_a_merge_that_nobody_worked_on_is_undone,
    test_conflicts_that_are_left_are_a_fault_and_are_named_again,
    test_editing_the_conflicted_files_is_enough,
)
from tests.node.test_launches import (  # noqa: F401
    launch,
    test_a_child_launch_ends_with_its_parent_and_none_starts_afterwards,
    test_a_long_line_is_read_in_several_steps,
    test_lines_after_a_file_is_emptied_are_delivered,
    test_output_is_plain_data_and_resumes_from_any_cursor,
)
from tests.support.processes import is_frozen, working_in
from tests.support.repository import LIMITS, Repository
from tests.support.waiting import eventually
from tower.cluster.channel import Greeting
from tower.cluster.opening import open_cluster
from tower.cluster.remote.node import RemoteNode
from tower.factory.model import Label
from tower.node.cluster import NodeState
from tower.node.commands.interface import PipelineCommand
from tower.node.files.interface import FileName, RunScope
from tower.node.jobs import Limits
from tower.node.launches.interface import CommandSpec, LaunchError, Variables
from tower.node.local import LocalNode
from tower.node.secrets import Secrets
from tower.node.workspaces.interface import ClosedWorktree, WorkspaceError, Worktree
from tower.process.local import LocalHost
from tower.protocol.home import Home
from tower.rules.calls import Call
from tower.rules.files.path_labels import PathPolicy
from tower.rules.taint import Taint
from tower.timers import Timers

pytestmark = pytest.mark.anyio

NODES_OWN = {"OF_THE_NODE": "a value that the node has"}


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory, keys):
    """One node serves every test, each as a factory of its own."""
    with Site(tmp_path_factory.mktemp("site"), keys) as site:
        yield site.start("far", env=NODES_OWN)


class Local:
    """Opens the node as an engine would, as often as a test has a new engine."""

    def __init__(self, home):
        self.home, self.disk = home, Path(home.folder)

    async def open(self):
        self.node = self._local = LocalNode(
            self.home, LocalHost(), Timers(), self._environment(), Secrets({})
        )

    async def close(self):
        await self._local.close()

    def on_disk(self, path):
        """Where a path in a worktree or checkout really is."""
        return self.disk / Path(path).relative_to(self.home.folder)

    def _environment(self):
        return os.environ | NODES_OWN


class Remote(Local):
    def __init__(self, home, site):
        super().__init__(home)
        self._site, self._state = site, site.hosts["far"].state
        self._others = set(self._state.glob("*/worktrees"))

    async def open(self):
        await super().open()
        local, home = self._local, self.home
        greeting = Greeting(home.folder, "contract", PATIENCE, home.folder, home.factory)
        self._cluster = open_cluster(
            self._site.address, self._site.keys, greeting, lambda channel: RemoteNode(channel, local, list)
        )
        await eventually(self._is_up, "the node", PATIENCE)
        [worktrees] = set(self._state.glob("*/worktrees")) - self._others
        self.disk = worktrees.parent
        self.node = self._cluster.node("far")

    async def close(self):
        await self._cluster.close()
        await super().close()

    def _is_up(self):
        return [each.state for each in self._cluster.status().nodes] == [NodeState.UP]

    def _environment(self):
        return os.environ


@pytest.fixture
def tmp_path(shared_site, monkeypatch):
    """The test is on the engine's host, whose folders the remote node cannot see."""
    host = shared_site.host("engine")
    monkeypatch.setenv("TOWER_HOME", str(host.state))
    with host.entered():
        yield Path(tempfile.mkdtemp(dir=host.home))


@pytest.fixture(params=["local", "remote"])
def place(request, tmp_path, shared_site):
    (home := Home(tmp_path / "factory.toml")).create()
    yield Local(home) if request.param == "local" else Remote(home, shared_site)
    print(shared_site.nodes["far"].log[-3000:])


@pytest.fixture
async def bare_node(place):
    await place.open()
    await place.node.launches.thaw_all()
    yield place.node
    for name in await place.node.launches.names():
        await place.node.launches.discard(name)
    await place.close()


@pytest.fixture
def launches(bare_node):
    return bare_node.launches


@pytest.fixture
def repo(tmp_path):
    files = {"a": "a\n", "b": "b\n", "sub/c": "c\n", ".gitignore": ".env\n"}
    return Repository.create(tmp_path / "repo", files)


@pytest.fixture
def worktree(repo):
    return Worktree("itn-1", repo.root, "work", repo.tip(), was_opened=False, title="Do the work")


@pytest.fixture
async def opened(bare_node, repo, worktree):
    return await bare_node.workspaces.open(worktree, f"{repo.root}/sub", LIMITS)


@pytest.fixture
def node(bare_node, place, monkeypatch):
    """For the tests from tests/node, which write in a worktree as an agent would, and so must know where it is."""
    open_worktree = bare_node.workspaces.open

    async def open_on_disk(*arguments):
        opened = await open_worktree(*arguments)
        return replace(opened, path=str(place.on_disk(opened.path)))

    monkeypatch.setattr(bare_node.workspaces, "open", open_on_disk)
    return bare_node


async def start_tree(node, place, opened):
    """Launches three processes, of which one has its own session, and returns their pids."""
    argv = ("sh", "-c", "setsid sleep 600 & sleep 600 & echo ready; exec sleep 600")
    await node.launches.launch(CommandSpec("tree", argv, Variables(), opened.path))
    folder = place.on_disk(opened.path)
    return await eventually(lambda: len(pids := working_in(folder)) == 3 and pids, "the tree")


async def run_command(node, opened, script, limits=LIMITS, variables=None):
    command = PipelineCommand(("sh", "-c", script), variables or Variables(), opened.work_dir)
    prepared = await node.commands.prepare(command)
    try:
        return await node.commands.run(prepared.name, limits)
    finally:
        await node.commands.discard(prepared.name)


async def test_a_launch_that_is_frozen_by_name_stays_so_when_all_are_thawed(
    bare_node, launches, place, opened
):
    pids = await start_tree(bare_node, place, opened)
    assert ((await launches.freeze_all()).missed, all(map(is_frozen, pids))) == ((), True)
    await launches.freeze(["tree"])
    await launches.thaw_all()
    assert all(map(is_frozen, pids))
    await launches.thaw(["tree"])
    await eventually(lambda: not any(map(is_frozen, pids)), "the tree to thaw")


async def test_a_frozen_launch_can_be_ended(bare_node, launches, place, opened):
    await start_tree(bare_node, place, opened)
    await launches.freeze_all()
    await launches.end("tree")
    assert ((await launches.wait("tree")).code, working_in(place.on_disk(opened.path))) == (-9, [])


async def test_launches_freeze_when_the_engine_goes_and_the_next_one_adopts_them(bare_node, place, opened):
    pids = await start_tree(bare_node, place, opened)
    await bare_node.launches.save_cursor("tree", {"stdout": 6})
    await bare_node.launches.names()
    await place.close()
    await eventually(lambda: all(map(is_frozen, pids)), "the tree to freeze")

    await place.open()
    launches = place.node.launches
    adopted = await launches.adopt("tree")
    assert (adopted.alive, adopted.cursor, await launches.adopt("other")) == (True, {"stdout": 6}, None)
    assert all(map(is_frozen, pids))
    await launches.thaw_all()
    await eventually(lambda: not any(map(is_frozen, pids)), "the tree to thaw")


async def test_a_command_has_its_folder_and_the_nodes_variables(bare_node, opened):
    variables = Variables(["OF_THE_NODE"], {"GIVEN": "given"})
    script = 'cat c; echo "$GIVEN ${#OF_THE_NODE}" >&2; exit 3'
    result = await run_command(bare_node, opened, script, variables=variables)
    assert (result.code, result.output) == (3, b"c\ngiven %d\n" % len(NODES_OWN["OF_THE_NODE"]))


async def test_a_command_that_is_late_or_cancelled_leaves_no_process(bare_node, place, opened):
    folder = place.on_disk(opened.path)
    assert (await run_command(bare_node, opened, "sleep 600", Limits(0.05))).timed_out
    assert not working_in(folder)

    running = asyncio.create_task(run_command(bare_node, opened, "sleep 600"))
    await eventually(lambda: working_in(folder), "the command to start")
    running.cancel()
    await asyncio.wait([running])
    await eventually(lambda: not working_in(folder), "the command to end")


async def test_errors_keep_their_types_and_name_their_causes(bare_node, repo, opened):
    command = await bare_node.commands.prepare(
        PipelineCommand(("no-such-program",), Variables(), opened.path)
    )
    with pytest.raises(LaunchError, match="no-such-program"):
        await bare_node.commands.run(command.name, LIMITS)
    with pytest.raises(WorkspaceError, match="git"):
        await bare_node.workspaces.starting_point(str(repo.path.parent), None, ["HEAD"], LIMITS)


async def test_closing_a_worktree_puts_all_its_work_on_the_branch(bare_node, place, repo, worktree, opened):
    assert (opened.work_dir, opened.is_new) == (f"{place.home.worktrees}/itn-1/sub", True)
    folder = Repository(place.on_disk(opened.path))
    folder.write({"a": "changed\n", "b": None, "new": "new\n", ".env": "ignored\n"})
    again = replace(worktree, was_opened=True)
    assert not (await bare_node.workspaces.open(again, repo.root, LIMITS)).is_new
    tree = await bare_node.workspaces.tree(again, LIMITS)

    assert await bare_node.workspaces.close(again, LIMITS) == ClosedWorktree(True)
    assert repo.git("diff", "--name-status", "main", "work").split() == ["M", "a", "D", "b", "A", "new"]
    assert (repo.tip("work^{tree}"), repo.status(), folder.path.exists()) == (tree, [], False)


async def test_a_worktree_with_no_work_leaves_no_branch(bare_node, repo, worktree, opened):
    assert await bare_node.workspaces.close(worktree, LIMITS) == ClosedWorktree(False)
    assert repo.git("branch", "--format=%(refname:short)") == "main"


async def test_a_checkout_is_reused_with_nothing_left_of_the_last_check(bare_node, place, repo):
    repositories = bare_node.repositories
    first = await repositories.borrow_checkout(repo.root, repo.tip(), f"{repo.root}/sub", LIMITS)
    scratch = Repository(place.on_disk(first.path))
    scratch.write({"a": "changed", ".env": "left", "b": None})
    await repositories.return_checkout(first)

    later = repo.commit({"d": "d\n"})
    assert await repositories.borrow_checkout(repo.root, later, f"{repo.root}/sub", LIMITS) == first
    assert (scratch.contents(), scratch.tip()) == (repo.contents(), later)


async def test_a_call_is_judged_by_what_is_in_the_worktree(bare_node, place, repo, opened):
    folder = Repository(place.on_disk(opened.path))
    folder.write({"private/plan": "x\n"})
    (folder.path / "link").symlink_to("private/plan")
    policy = PathPolicy(("private/**",), (), Label.INTERNAL)
    scope = RunScope(
        "r1", "a", "itn-1", opened.path, repo.root, (repo.root,), repo.root, frozenset(), policy, False, True
    )

    async def inspect(tool, path):
        return await bare_node.files.inspect(scope, Taint(), Call(tool, paths=(path,)))

    labels = [(await inspect("read", path)).reads.label for path in ("a", "link")]
    assert labels == [Label.INTERNAL, Label.PRIVATE]
    assert [write.file for write in (await inspect("edit", "sub/c")).writes] == [FileName("itn-1", "sub/c")]
