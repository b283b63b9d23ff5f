"""Labels, marks and secrets on their way to and from a cluster's node, which is in the engine's process."""

import pickle

import pytest

from tests.support.marks import OPEN_GATE, fetch, is_marked
from tests.support.nodes import TABLE, Nodes
from tests.support.waiting import until
from tower.cluster.served.launches import ServedLaunches

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(idle_backlog, monkeypatch):
    def make(toml, builder=None, **options):
        builder = {"runner": "puppet", **(builder or {})}
        shop = idle_backlog(TABLE + toml, builder=builder, nodes=["*"], **options)
        return shop, Nodes(shop, monkeypatch)

    return make


def flying(shop, nodes):
    shop.start()
    nodes.add("a")
    shop.add("cart")
    return shop.puppet("builder")


def test_private_patterns_start_from_a_working_folder_that_is_reached_by_a_link(cluster, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "shop/app")
    shop, nodes = cluster(
        '[taint]\nprivate = ["data/ledger"]\n',
        {"work_dir": str(tmp_path / "link")},
        files={"app/data/ledger": "takings\n"},
    )
    run = flying(shop, nodes)
    run.read("data/ledger")
    assert run.label == "private"


def test_git_marks_a_run_by_the_side_branch_of_marked_work(cluster):
    toml = f'lease = "1s"\ngive_up_after = "2s"\n[agents.b]\nentry = true\n{OPEN_GATE}'
    shop, nodes = cluster(toml, {"recovery": "never"}, max_attempts=1)
    run = fetch(flying(shop, nodes))
    run.edit("page", "text\n")
    shop.inside(nodes.wires["a"].cut)
    shop.reaches("cart", "blocked")
    shop.inside(nodes.wires["a"].mend)
    (kept,) = until(lambda: shop.events("worktree.set_aside"), "the side branch")

    reader = shop.fly("b")
    assert reader.gate("shell", command=f"git show {kept['branch']}:page")["allowed"]
    assert is_marked(shop, reader)


def test_a_node_gets_no_settings_of_url_servers_or_of_other_agents(cluster, monkeypatch):
    toml = """
        [agents.builder.mcp.tracker]
        url = "http://127.0.0.1:1/hunter2"
        [agents.other]
        description = "Reads the work"
        env = { PLACE = "hunter2" }
        [[routes]]
        from = "builder"
        to = "other"
    """
    crossed, prepare = [], ServedLaunches.prepare

    async def watched(self, spec):
        crossed.append(pickle.dumps(spec))
        return await prepare(self, spec)

    monkeypatch.setattr(ServedLaunches, "prepare", watched)
    run = flying(*cluster(toml, verify=["make", "check"]))
    assert "other: Reads the work" in run.stdin
    assert "`make check`" in run.stdin
    assert b"tracker" in crossed[-1]
    assert b"hunter2" not in b"".join(crossed)
