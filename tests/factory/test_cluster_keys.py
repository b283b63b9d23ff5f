"""`[cluster]` and `nodes`: their checks, and what they leave for this machine to provide."""

from pathlib import Path

import pytest

from tower.factory.changes import describe
from tower.factory.cluster import ClusterSettings
from tower.factory.placement import home_share, node_share, unserved
from tower.preflight.report import preflight
from tower.preflight.text import render

CLUSTER = '[cluster]\naddress = "tls://hub:8786"\nkeys = "keys"\n'
PIPELINE = '[pipelines.build]\nentry = "lead"\nworkspace = "per-itinerary"\nnodes = ["*"]\n'
SOUND = CLUSTER + PIPELINE
MIXED = f"""{CLUSTER}
[runners]
far = {{ command = ["no-such-cli"], env_from = ["FAR_KEY"], fallback = "spare" }}
spare.command = ["no-such-spare"]
[agents]
coder = {{ runner = "far", env_from = ["CODER_KEY"], mcp.db.command = ["no-such-server"] }}
tester.runner = "script"
[pipelines.train]
entry = "coder"
workspace = "per-itinerary"
nodes = ["gpu", "tpu"]
verify = [["no-such-check"], ["true"]]
env_from = ["CHECK_KEY"]
copy = [".env"]
[[routes]]
from = "coder"
to = "tester"
"""


@pytest.mark.parametrize("written", ["keys", "~/keys"])
def test_keys_are_found_from_the_factory_or_from_home(factory, tmp_path, written):
    keys = Path.home() / "keys" if "~" in written else tmp_path / "keys"
    loaded = factory(SOUND.replace('"keys"', f'"{written}"'))
    assert loaded.cluster == ClusterSettings("tls://hub:8786", keys, 30, 600)
    assert loaded.pipelines["build"].nodes == ("*",)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("tls://", "tcp://", 2, 'no mode without TLS; write "tls://hub:8786"'),
        ("tls://", "", 2, 'write "tls://hub:8786"'),
        (":8786", "", 2, 'write "tls://HOST:PORT"'),
        (":8786", ":87860", 2, "not a scheduler's address"),
        ('keys = "keys"\n', "", 1, "`keys`"),
        ('address = "tls://hub:8786"\n', "", 1, "`address`"),
        ('"keys"\n', '"keys"\ngive_up_after = "59s"\n', 4, "make `give_up_after` 1m or longer"),
        ('"keys"\n', '"keys"\nlease = 0.01\n', 4, "make it 1s or longer"),
        ('"keys"\n', '"keys"\nlease = "6m"\n', 4, "make `give_up_after` 12m or longer"),
        ('"keys"\n', '"keys"\ngive_up_after = "2s"\nlease = "soon"\n', 5, "not a duration"),
        (CLUSTER, "", 4, "add a `[cluster]` table"),
        ("per-itinerary", "shared", 7, 'set `workspace = "per-itinerary"`'),
        ('["*"]', '["linux, gpu"]', 7, "is not a tag"),
        ('nodes = ["*"]\n', "", 1, "every run stays on this machine"),
    ],
)
def test_a_mistake_is_one_problem_with_its_line_and_fix(loaded, old, new, line, words):
    (problem,) = loaded(SOUND.replace(old, new)).problems
    assert (problem.line, words in str(problem)) == (line, True), problem


def test_what_only_nodes_use_is_not_looked_for_here(loaded):
    assert loaded(MIXED).problems == ()
    warnings = " ".join(map(str, loaded(MIXED + '[pipelines.local]\nentry = "coder"\n').problems))
    assert all(name in warnings for name in ("no-such-cli", "FAR_KEY", "CODER_KEY", "no-such-server"))
    assert "CHECK_KEY" not in warnings


def test_home_and_each_node_get_the_share_that_they_may_run(factory):
    mixed = factory(MIXED)
    home, gpu = home_share(mixed), node_share(mixed, ["linux", "gpu"])
    assert (list(home.agents), list(home.runners)) == (["lead"], ["script"])
    assert (list(gpu.agents), list(gpu.runners)) == (["coder", "tester"], ["far", "spare", "script"])
    assert node_share(mixed, ["linux"]).pipelines == {}
    assert unserved(mixed, [["linux"], ["tpu"]]) == []
    assert "No node has the tag gpu or tpu, so the work of train waits" in unserved(mixed, [["linux"]])[0]


def test_the_operator_is_shown_a_new_cluster_and_what_it_adds_to_the_bounds(factory):
    before = factory(PIPELINE.replace('nodes = ["*"]', ""))
    after = factory(CLUSTER + 'lease = "2m"\n' + PIPELINE)
    assert {
        'pipelines.build.nodes: [] → ["*"]',
        "cluster: added",
        'cluster.address: "tls://hub:8786"',
        "cluster.lease: 2m",
    } < set(describe(before, after))
    assert "up to 2m of spending on a node that is cut off" in "\n".join(render(preflight(after)))
    assert "node" not in "\n".join(render(preflight(before)))
