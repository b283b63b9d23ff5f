"""Labels, keys and secrets on nodes that share no disk with the engine or with each other."""

from tests.agents.clis import CLAUDE
from tests.cluster.sites import runner_for
from tests.support.waiting import until

FACTORY = """
[agents.keeper]
taint = "private"
env_from = ["SHOP_KEY"]

[agents.reader]
entry = true

[pipelines.keep]
entry = "keeper"
workspace = "per-itinerary"
nodes = ["a"]

[pipelines.read_a]
entry = "reader"
workspace = "per-itinerary"
nodes = ["a"]

[pipelines.read_b]
entry = "reader"
workspace = "per-itinerary"
nodes = ["b"]
"""
SECRET = "only-the-node-has-this"


def test_each_node_keeps_its_own_labels_keys_and_secrets(site):
    site.node("a", tags=["a"], env={"SHOP_KEY": SECRET})
    site.node("b", tags=["b"])
    tower = site.start().factory(FACTORY)
    tower.commit_all()
    tower.serve().nodes_are(a="up", b="up")
    report = site.root / "hosts/report"  # Each host has a file system of its own there.

    def fly(pipeline, agent):
        tower.send(pipeline)
        return tower.puppet(agent)

    def labels():
        return [row["path"] for row in tower.ask("labels.list")]

    at_home = tower.fly("reader")
    assert not at_home.gate("read", path=f"{site.keys_on(tower.host)}/cert.pem")["allowed"]

    keeper = fly("keep", "keeper")
    assert not keeper.gate("read", path=f"{site.keys_on(keeper.host)}/cert.pem")["allowed"]
    keeper.shell(f"echo figures >{report}")
    keeper.say(SECRET)
    keeper.call("report", summary=f"It is {SECRET}.")
    row = keeper.exit()
    assert row["report"] == "It is [secret]."
    assert SECRET not in str(tower.transcript(keeper.id))
    assert labels() == [f"/@a{report}"]

    elsewhere = fly("read_b", "reader")
    elsewhere.shell(f"echo other >{report}; cat {report}")
    assert elsewhere.label != "private"

    beside = fly("read_a", "reader")
    site.nodes["a"].kill()
    tower.nodes_are(a="silent")
    elsewhere.read(report)
    assert labels() == [f"/@a{report}"]
    assert "the node a, which does not answer" in str(tower.ask("run", id=keeper.id))

    site.nodes["a"].start()
    tower.nodes_are(a="up")
    beside.read(report)
    assert beside.label == "private"
    assert "You are keeper" in str(tower.ask("run", id=keeper.id))
    beside.sh(f"rm {report}")
    until(lambda: not labels(), "the label to go with its file")


def test_a_sandboxed_cli_outlives_its_nodes_process_and_never_sees_the_keys(site):
    model = site.install("a", CLAUDE)
    keys = site.keys_on(site.host("a"))
    tower = site.start("a").factory(
        runner_for(CLAUDE, model)
        + """
        [agents.coder]
        runner = "claude"
        sandbox = true

        [pipelines.build]
        entry = "coder"
        workspace = "per-itinerary"
        nodes = ["*"]
        """,
        files={"look.sh": f'echo "keys seen: $(ls {keys} | wc -l)"'},
    )
    tower.commit_all()
    tower.serve().nodes_are(a="up")
    wait = "touch waiting; until [ -e go ]; do sleep 0.1; done; echo went-$((1+1))"
    script = model.script(
        [CLAUDE.shell("sh look.sh"), CLAUDE.shell(wait), CLAUDE.shell("echo after-$((2+1))")]
    )
    itinerary = tower.send("build", script.cue)
    [waiting] = until(lambda: [*site.host("a").state.glob("*/worktrees/*/waiting")], "the command", 90)

    site.nodes["a"].kill()
    site.nodes["a"].start()
    waiting.with_name("go").touch()
    assert tower.ended(itinerary)["state"] == "succeeded"
    [run] = tower.runs()
    assert script.heard("keys seen: 0")
    assert run["tokens"] == model.billed_tokens
    said = str(tower.transcript(run["id"]))
    assert [said.count(word) for word in ("keys seen: 0", "went-2", "after-3")] == [1, 1, 1]
