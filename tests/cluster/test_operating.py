"""What the operator sees of a cluster: `tower cluster`, `status` and `doctor`, with and without an engine."""

import json
import signal

from tests.support.waiting import until

FACTORY = """
runners.far = { command = ["far-cli"], env_from = ["FAR_KEY"] }
agents.builder = { runner = "far", prompt = "Work." }
pipelines.build = { entry = "builder", workspace = "per-itinerary", nodes = ["gpu"] }
"""


def test_doctor_asks_each_node_for_what_its_pipelines_need(site):
    tower = site.factory(FACTORY)
    tower.commit_all()
    site.node("fit", tags=["gpu"], env={"FAR_KEY": "a-value-of-the-node"})
    (site.host("fit").bin / "far-cli").symlink_to("/bin/true")
    site.start("bare", tags=["gpu"])
    assert tower.nodes_are(fit="up", bare="up")["fit"] == {
        "name": "fit",
        "state": "up",
        "tags": ["gpu"],
        "slots": 2,
        "used": 0,
    }

    found = json.loads(tower.cli("doctor", "--json", code=1).stdout)
    bare, fit = found["cluster"]["nodes"]
    assert (found["problems"], fit["faults"], fit["pipelines"]) == ([], [], ["build"])
    assert "far" not in [runner["name"] for runner in found["runners"]]
    assert "export FAR_KEY there" in bare["faults"][0]
    assert "`far-cli` was not found" in bare["faults"][1]

    assert site.nodes["bare"].kill(signal.SIGINT) == 0
    assert "Node fit, for build" in tower.cli("doctor").stdout
    assert site.nodes["fit"].kill(signal.SIGTERM) == site.scheduler.kill(signal.SIGTERM) == 0
    assert site.address in tower.cli("cluster", code=1).stderr
    assert not any("Traceback" in log for log in site.logs().values())


def test_looking_disturbs_no_run_and_takes_no_pid_for_a_local_one(site):
    shop = site.start("a").shop(merge="auto", verify=["true"]).serve()
    shop.add("slow", "write a.txt", "hold go", "report done")
    (run,) = until(lambda: [each for each in shop.runs() if each["pid"]], "the run", 90)
    assert (run["node"], shop.task("slow")["node"], shop.nodes()["a"]["used"]) == ("a", "a", 1)
    assert "on a" in shop.cli("tasks").stdout
    shop.cli("doctor")
    assert (shop.runs()[0]["state"], shop.nodes()["a"]["state"]) == ("running", "up")

    shop.kill()
    status = json.loads(shop.cli("status", "--json").stdout)
    assert [(each["state"], each["node"]) for each in status["runs"]] == [("frozen", "a")]
    assert "Runs on a were not asked" in status["notices"][0]
    assert shop.nodes_are(a="up")["a"]["used"] == 1

    shop.serve().release("go")
    shop.reaches("slow", "done")
    assert [each["id"] for each in shop.runs()] == [run["id"]]
    assert shop.details("slow")["attempts"][0]["node"] == "a"


def test_doctor_names_a_node_that_has_left_with_work(site):
    shop = site.start("a").shop().serve()
    shop.add("slow", "hold go")
    until(lambda: [each for each in shop.runs() if each["pid"]], "the run", 90)
    site.start("b")
    site.nodes["a"].host.lose_power()
    shop.nodes_are(a="silent", b="up")
    assert "! The node a is silent" in shop.cli("doctor").stdout.partition("Node b")[0]


def test_a_node_cannot_listen_on_the_address_of_another_host(site):
    node = site.node("a")
    said = node.host.run(*map(str, node.command), "--listen", site.scheduler.host.address, code=2).stderr
    assert "is not an address of this machine" in said
