"""What keeps Codex from starting or from going on, and what its work costs."""

import pytest

from tests.agents.clis import CODEX, INSTALLED
from tests.agents.log_ins import stored_log_in
from tests.support.files import put, put_all
from tests.support.model_server import CACHED, FRESH, OUTPUT, Refuse, Use
from tower.runners.interface import Prices
from tower.runners.sessions.prices import Usage, price


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("home/.codex/rules/own.rules", "prefix_rule("),
        ("etc/codex/requirements.toml", "allow_managed_hooks_only = true"),
        ("etc/codex/requirements.toml", 'mcp_servers.tower.identity.url = "http://127.0.0.1/other"'),
    ],
    ids=["broken rules", "managed hooks", "managed servers"],
)
def test_a_file_that_is_in_the_way_is_named_and_the_flight_waits(field, name, text):
    [path] = field.put({name: text})
    field.open(CODEX)
    script = field.script()
    itinerary = field.send(script)
    [paused] = field.until(lambda: field.events("runner.paused"), "the runner to pause")
    assert (path.name in str(paused), script.requests) == (True, [])
    assert path.suffix == ".rules" or path.name in field.tower("doctor").stdout
    path.unlink()
    field.tower("probe")
    assert field.landed(itinerary)[-1]["state"] == "succeeded"


def test_a_managed_list_of_sandbox_modes_is_kept_to(field):
    field.put({"etc/codex/requirements.toml": 'allowed_sandbox_modes = ["read-only", "workspace-write"]'})
    field.open(CODEX)
    assert field.fly(field.script(CODEX.shell("touch done")))["state"] == "succeeded"
    assert (field.work / "done").exists()


def test_a_slow_server_is_waited_for_and_a_dead_one_fails_the_run(field):
    servers = {
        "slow": {"command": "sh", "args": ["-c", f"sleep 2; exec {INSTALLED}/mcp-server-everything"]},
        "dead": {"command": "sh", "args": ["-c", "echo No database >&2; exit 3"]},
    }
    agents = {name: {"mcp": {name: server}, "sandbox": True} for name, server in servers.items()}
    field.open(CODEX, agents=agents, taint={"tools": {"slow.*": {"clearance": "internal"}}})
    script = field.script(CODEX.mcp("slow", "echo", message="late"))
    assert (field.fly(script, "slow")["state"], script.heard("Echo: late")) == ("succeeded", True)
    run = field.fly(field.script(), "dead")
    outcome = field.details(run)["outcome"]
    assert (run["state"], "dead" in outcome, "No database" in outcome) == ("failed", True, True), outcome


def test_a_subscription_draws_images_and_pauses_when_out_of_credits_or_lapsed(field):
    # Codex offers images only from a provider of this name.
    own = CODEX.settings(field.model.url)[".codex/config.toml"].replace(
        'name = "scripted"', 'name = "OpenAI"'
    )
    put_all(field.user_home, {".codex/config.toml": f"{own}\nfeatures.enable_request_compression = false"})
    put_all(field.user_home, stored_log_in(CODEX, field))
    field.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{field.model.url}/responses"
    field.open(CODEX, runner={"env_from": ["CODEX_REFRESH_TOKEN_URL_OVERRIDE"]})
    picture = str(put(field.work / ".env", ""))
    run = field.fly(
        field.script(Use("imagegen", {"prompt": "A", "referenced_image_paths": [picture]}, "image_gen"))
    )
    assert (run["denied"], run["taint"]) == ([], "private")

    def paused(cause):
        field.until(lambda: any(cause in event["why"] for event in field.events("runner.paused")), cause)

    kind = {"x-codex-rate-limit-reached-type": "workspace_owner_credits_depleted"}
    field.model.refusal = Refuse(429, headers=kind, fields={"type": "usage_limit_reached"})
    itinerary = field.send(field.script())
    paused("no credit left")
    field.model.refusal = Refuse(401, fields={"code": "refresh_token_expired"})
    field.ask("probe")
    paused("no valid log-in")
    field.model.refusal = None
    field.ask("probe")
    assert field.landed(itinerary)[-1]["state"] == "succeeded"


def test_the_priority_tier_costs_more_and_subagents_tools_are_not_held(field):
    field.open(CODEX, agent={"model": "gpt-5.5", "taint": "private", "args": ["-c", 'service_tier="fast"']})
    helper = field.script()
    absent = "00000000-0000-0000-0000-000000000000"
    calls = {
        "spawn_agent": {"message": helper.cue},
        "send_input": {"target": absent, "message": "More"},
        "resume_agent": {"id": absent},
        "wait_agent": {"targets": [absent]},
        "close_agent": {"target": absent},
    }

    def finish():
        field.until(lambda: helper.replies, "the subagent's reply")
        return []

    uses = (Use(name, arguments, "multi_agent_v1") for name, arguments in calls.items())
    run = field.fly(field.script(*uses, finish))
    assert (run["state"], run["denied"], run["tokens"]) == ("succeeded", [], field.model.billed_tokens)
    reply = price(Prices(), "gpt-5.5", Usage(FRESH, CACHED, output=OUTPUT, fast=True))
    assert reply > price(Prices(), "gpt-5.5", Usage(FRESH, CACHED, output=OUTPUT))
    assert run["cost_usd"] == pytest.approx(reply * len(field.model.billed), rel=0.01)
