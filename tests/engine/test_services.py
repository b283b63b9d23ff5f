"""Services: their lifecycle, who may use them, and what ends them."""

import socket
from itertools import product

import pytest

from tests.support.processes import is_alive, is_frozen, working_in
from tests.support.puppets import Holder
from tests.support.waiting import until

FACTORY = """
    [agents.owner]
    entry = true
    deploy = ["web", "manual", "stubborn", "clash"]
    [agents.user]
    entry = true
    call = ["web"]
    [agents.stranger]
    entry = true
    [templates.web]
    command = ["{python}", "-u", "-m", "http.server", "{port}", "--bind", "127.0.0.1"]
    subject = "preview"
    ready = "port"
    [templates.manual]
    command = ["sh", "-c", "echo $$ $TOWER_TOKEN $TOWER_SERVICE $TOWER_SUBJECT >> starts; exec sleep 600"]
    work_dir = "manual"
    [templates.stubborn]
    command = ["sh", "-c", "trap '' TERM; setsid sleep 600 & tower call ready; wait"]
    work_dir = "stubborn"
    stop_timeout = 0.1
    [templates.clash]
    command = ["{python}", "-c", "import socket; socket.create_server(('127.0.0.1', int(open('port').read())))"]
"""


@pytest.fixture
def shop(tower):
    return tower(FACTORY)


@pytest.fixture
def owner(shop):
    return shop.fly("owner")


def started(owner, template, name="a"):
    key = owner.call("register", template=template, name=name)["id"]
    owner.call("start", id=key)
    return key


def row(shop, key, **wanted):
    def matching():
        found = shop.board("services")[key]
        return found.items() >= wanted.items() and found

    return until(matching, f"{key} to have {wanted}")


def process_of(shop, key):
    """The pid, token and subject of the latest start of a `manual` service."""
    starts = shop.folder / "manual/starts"
    lines = until(
        lambda: starts.exists() and [line for line in starts.read_text().splitlines() if key in line]
    )
    pid, token, _, subject = lines[-1].split()
    return int(pid), token, subject


def test_one_agent_starts_a_server_that_outlives_it_and_another_uses(shop, owner):
    key = started(owner, "web", "shop")
    assert owner.call("wait", target=key) == {"ready": True}
    owner.exit()
    user = shop.fly("user")
    [service] = user.call("services")["services"]
    assert (service["subjects"], service["state"], key[:4]) == (["preview.shop"], "live", "svc-")
    assert user.sh(f"curl -sf --noproxy '*' -o /dev/null {service['address']}")[0] == 0
    assert [(move["from"], move["to"], move["by"]) for move in service["history"]] == [
        (None, "asleep", "owner"),
        ("asleep", "asleep", "owner"),
        ("asleep", "live", "tower"),
    ]
    assert user.call("stop", id=key)["refused"] == "not_permitted"
    assert shop.fly("stranger").call("services") == {"templates": [], "services": []}
    until(lambda: "GET /" in shop.transcript(key))


LIFECYCLE = {
    "asleep": {"start": ("asleep", True), "retire": ("retired", False)},
    "starting": {
        "ready": ("live", True),
        "stop": ("held", False),
        "retire": ("retired", False),
        "exit": ("asleep", False),
    },
    "live": {
        "ready": ("live", True),
        "stop": ("held", False),
        "retire": ("retired", False),
        "exit": ("asleep", False),
    },
    "held": {"start": ("asleep", True), "retire": ("retired", False)},
    "retired": {},
}


def test_every_cell_of_the_lifecycle(shop, owner):
    def make(key, move):
        if move in ("start", "stop", "retire"):
            return owner.call(move, id=key)
        pid, token, _ = process_of(shop, key)
        if move == "ready":
            return Holder(owner.url, token).call("ready")
        owner.sh(f"kill {pid}")
        return row(shop, key, running=False)

    ways = {
        "asleep": [],
        "starting": ["start"],
        "live": ["start", "ready"],
        "held": ["start", "stop"],
        "retired": ["retire"],
    }
    for state, move in product(LIFECYCLE, ("start", "ready", "stop", "retire", "exit")):
        if move in ("ready", "exit") and move not in LIFECYCLE[state]:
            continue  # It has no process to do either.
        key = owner.call("register", template="manual", name=f"{state}-{move}")["id"]
        for step in ways[state]:
            make(key, step)
        result = make(key, move)
        if move in LIFECYCLE[state]:
            assert (result["state"], result["running"]) == LIFECYCLE[state][move], (state, move)
        else:
            assert (result["refused"], state in result["message"]) == ("not_now", True), (state, move)


def test_each_bad_request_about_a_service_is_refused_with_its_code(shop, owner):
    key = owner.call("register", template="web", name="a")["id"]
    assert [
        owner.call("register", template="wbe", name="b")["refused"],
        owner.call("register", template="web", name="../b")["refused"],
        owner.call("register", template="web", name="a")["refused"],
        owner.call("register", template="web", name="b", command=["evil"])["refused"],
        owner.call("start", id="svc-none")["refused"],
        shop.fly("user").call("register", template="web", name="b")["refused"],
        owner.call("ready")["refused"],
    ] == [
        "no_such_template",
        "bad_name",
        "name_taken",
        "bad_request",
        "no_such_service",
        "not_permitted",
        "not_permitted",
    ]
    shop.ask("ground_stop.engage")
    assert shop.refusal("services.start", id=key).code == "ground_stop"


def test_a_services_token_opens_only_ready_and_dies_with_its_process(shop, owner):
    key = started(owner, "manual")
    _, token, subject = process_of(shop, key)
    assert (subject, Holder(owner.url, token).call("status")["refused"]) == ("manual.a", "not_permitted")
    owner.call("stop", id=key)
    assert Holder(owner.url, token).post("/call/ready", {})[0] == 401


def test_a_service_that_never_gets_ready_is_put_to_sleep_with_the_reason(shop, owner):
    key = started(owner, "manual")
    pid, *_ = process_of(shop, key)
    shop.hurry(31)
    assert "not ready within 30s" in row(shop, key, running=False)["history"][-1]["note"]
    assert not is_alive(pid)


def test_a_service_that_ignores_sigterm_is_killed_with_its_whole_tree(shop, owner):
    key = started(owner, "stubborn")
    row(shop, key, state="live")
    assert owner.call("stop", id=key)["state"] == "held"
    assert working_in(shop.folder / "stubborn") == []


def test_a_service_that_cannot_bind_goes_to_sleep_once_with_the_end_of_its_output(shop, owner):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        shop.put("port", str(taken.getsockname()[1]))
        key = started(owner, "clash")
        service = row(shop, key, state="asleep", running=False)
    assert "Address already in use" in service["history"][-1]["note"]
    assert [event["move"] for event in shop.events("service.moved")] == ["start", "exit"]


def test_a_request_repeated_across_a_restart_does_nothing_twice(shop, owner):
    def requests():
        key = owner.call("register", template="manual", name="a", operation="one")["id"]
        return [
            owner.call(verb, id=key, operation=f"{verb}{n}")
            for n, verb in enumerate(["start", "stop", "start"])
        ]

    first = requests()
    shop.restart()
    assert requests() == first
    assert [event["move"] for event in shop.events("service.moved")] == ["start", "stop", "exit", "start"]
    assert owner.call("retire", id=first[0]["id"], operation="one")["refused"] == "operation_mismatch"


def test_a_service_is_frozen_by_a_stop_adopted_after_a_crash_and_ended_with_the_engine(shop, owner):
    key = started(owner, "manual")
    pid, token, _ = process_of(shop, key)
    shop.ask("ground_stop.engage")
    assert is_frozen(pid)
    shop.restart().ask("ground_stop.release")
    assert Holder(owner.url, token).call("ready")["state"] == "live"
    shop.stop()
    assert not is_alive(pid)
    assert "held" in shop.cli("services").stdout


def test_a_wait_by_name_knows_a_service_that_is_asleep_and_one_that_has_already_failed(tower):
    shop = tower(FACTORY)
    owner = shop.fly("owner")
    key = owner.call("register", template="clash", name="shop")["id"]
    assert owner.call("wait", target="shop", timeout=0.01) == {"ready": False}
    owner.call("start", id=key)
    until(lambda: not shop.board("services")[key]["running"])
    assert owner.later("wait", target="shop").result(30) == {"ready": False}
