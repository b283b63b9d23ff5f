"""The agents' tool `add_task`."""

FACTORY = """
    [agents.planner]
    entry = true
    adds_tasks = ["build"]
    [agents.builder]
    clearance = "internal"
    adds_tasks = ["build"]
    [agents.outsider]
    entry = true
    [pipelines.build]
    entry = "builder"
    [pipelines.other]
    entry = "builder"
    [defaults]
    max_runs = 3
"""


def tools(run):
    listing = run.post("/call/unknown", {})[1]["message"]
    return listing.partition("you have: ")[2].split(", ")


def test_a_planner_adds_each_task_once_and_all_of_one_trigger_shares_a_limit(tower):
    shop = tower(FACTORY)
    planner, outsider = shop.fly("planner"), shop.fly("outsider")
    assert ("add_task" in tools(planner), "add_task" in tools(outsider)) == (True, False)
    assert outsider.call("add_task", title="A", body="")["refused"] == "not_permitted"
    assert planner.call("add_task", title="A", body="", pipeline="other")["refused"] == "not_permitted"
    first = planner.call("add_task", title="A", body="Do A", key="first", operation="1")
    assert planner.call("add_task", title="A", body="Do A", key="first", operation="1") == first
    assert planner.call("add_task", title="B", body="", operation="1")["refused"] == "operation_mismatch"
    assert planner.call("add_task", title="B", body="", after=["fir"])["refused"] == "no_such_task"
    second = planner.call("add_task", title="B", body="", after=["first"])["task"]
    assert shop.ask("tasks.get", id=second)["task"]["after"] == [first["task"]]
    builder = shop.puppet("builder")
    assert "task" in builder.call("add_task", title="C", body="", after=["first"])
    for run in (builder, planner):
        assert run.call("add_task", title="D", body="")["refused"] == "run_cap_reached"
    assert [event["by"] for event in shop.events("task.added")] == ["planner", "planner", "builder"]
    outsider.exit()
    assert "task" in shop.fly("planner").call("add_task", title="D", body="")


def test_a_task_is_judged_as_a_flight_and_carries_the_label(tower):
    shop = tower(FACTORY, files={".env": "KEY=1"})
    planner = shop.fly("planner")
    planner.read(".env")
    denied = planner.later("add_task", title="Leak", body="KEY=1")
    prompt = shop.answer("deny")
    assert (prompt["tool"], prompt["destination"], prompt["input"]["body"]) == ("send", "builder", "KEY=1")
    assert (denied.result()["refused"], shop.ask("tasks.list")["tasks"]) == ("blocked", [])
    allowed = planner.later("add_task", title="Rotate the key", body="")
    shop.answer("once")
    details = shop.ask("tasks.get", id=allowed.result()["task"])
    assert (details["task"]["taint"], details["trail"]) == (
        "private",
        ["planner read .env", "planner added the task"],
    )
    assert shop.puppet("builder").label == "private"
