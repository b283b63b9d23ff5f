"""The commands, as processes, against a real engine."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.hostile import HOSTILE, is_harmless
from tests.support.terminal import Terminal
from tests.support.tower import COMMAND
from tests.support.waiting import until
from tower.client.start import is_running
from tower.protocol import transcript

pytestmark = pytest.mark.slow

FACTORY = """
    [agents.coder]
    entry = true
    taint = "private"
    [agents.script]
    entry = true
    runner = "script"
    taint = "private"
    [runners.script]
    command = ["sh", "-c", "sed -n '/^## Flight/,$p' | sh"]
    [pipelines.nightly]
    entry = "coder"
    trigger = "start"
    [templates.web]
    command = ["{python}", "-m", "http.server", "{port}", "--bind", "127.0.0.1"]
    ready = "port"
"""
QUIET = FACTORY.replace('trigger = "start"', "")
POST = """tower call gate '{"tool": "web", "input": {"url": "https://example.com"}}'"""


def test_run_starts_an_engine_that_fires_no_trigger_denies_at_once_and_ends_with_it(factory):
    shop = factory(FACTORY)
    done = shop.cli("run", "script", "-", "--json", input=f"{POST}; echo '{{\"total_cost_usd\": 0.42}}'")
    status = json.loads(done.stdout)
    assert [(each["pipeline"], each["state"], each["spent_usd"]) for each in status["itineraries"]] == [
        (None, "succeeded", 0.42)
    ]
    assert "it was denied: web to example.com" in done.stderr
    assert (is_running(shop.home), len(shop.runs())) == (False, 1)
    assert "✗ script failed" in shop.cli("run", "script", "exit 3", code=1).stderr
    assert "did you mean" in shop.cli("run", "scrpit", code=3).stderr


def test_run_with_ask_waits_for_an_answer_outlives_a_crash_and_is_cancelled_by_ctrl_c(factory):
    shop = factory(QUIET)
    with Terminal([*COMMAND, "run", "coder", "--ask"], env=shop.env, cwd=shop.folder) as terminal:
        coder = shop.puppet("coder")
        verdict = coder.ask_gate("web", url="https://example.com")
        terminal.expect("once|session|deny")
        shop.cli("gate", json.loads(shop.cli("gate", "--json").stdout)[0]["id"], "once")
        assert verdict.result(30)["allowed"]
        os.kill(shop.status()["pid"], signal.SIGKILL)
        terminal.expect("An engine is back.")
        terminal.press("\x03")
        assert terminal.finish() == 130
    assert shop.runs()[0]["state"] == "aborted"


def test_run_says_that_a_change_waits_and_flies_the_last_applied_factory(tower):
    shop = tower(QUIET)
    coder = shop.fly("coder")
    shop.rewrite(QUIET + "[taint]\nenabled = false")
    coder.exit()
    shop.stop()
    said = shop.cli("run", "script", POST, code=1).stderr
    assert ("A change to the factory waits" in said, "it was denied" in said) == (True, True)


def test_status_has_the_promised_keys_with_an_engine_and_without(tower):
    shop = tower(QUIET)
    key = shop.cli("send", "coder", "Fix it").stdout.strip()
    coder = shop.puppet("coder")
    coder.call("send", to="script", body="")
    coder.ask_gate("web", url="https://example.com")
    shop.prompt()
    status = json.loads(shop.cli("status", "--json").stdout)
    for table, keys in {
        "itineraries": "id pipeline state spent_usd",
        "runs": "id agent itinerary state pid exit_code hops_remaining cost_usd tokens taint report",
        "refusals": "code from to message",
        "prompts": "id run agent tool destination taint clearance trail",
    }.items():
        assert set(keys.split()) <= set(status[table][0])
    assert [status[name] for name in ("pid", "ground_stop", "queued", "claims_rejected")] == [
        os.getpid(),
        False,
        0,
        0,
    ]
    shop.cli("cancel", key)
    coder.ended()
    assert shop.cli("retry", coder.id).stdout.strip() == key
    shop.stop()
    offline = json.loads(shop.cli("status", "--json").stdout)
    assert (offline["pid"], offline["state_dir"], offline["runs"][0]["state"]) == (
        None,
        shop.home.folder,
        "aborted",
    )


def test_logs_puts_results_under_their_calls_and_its_json_keeps_the_order_written(tower):
    shop = tower(QUIET)
    coder = shop.fly("coder")
    coder.exit()
    written = [("call", "Bash a\nb", "1"), ("call", "Read c", "2", "0"), ("result", "d\ne", "1")]
    with open(shop.home.transcript(coder.id), "wb") as file:
        file.writelines(transcript.encode(*each) for each in written)
    assert shop.cli("logs", coder.id).stdout == "› Bash a\n  b\n  d\n  e\n  ╭ subagent\n  │ › Read c\n"
    assert [*map(json.loads, shop.cli("logs", coder.id, "--json").stdout.splitlines())] == [
        {"kind": "call", "text": "Bash a\nb", "call": "1"},
        {"kind": "call", "text": "Read c", "call": "2", "parent": "0"},
        {"kind": "result", "text": "d", "call": "1"},
        {"kind": "result", "text": "e", "call": "1"},
    ]


def test_logs_and_events_follow_until_the_end(tower):
    shop = tower(QUIET)
    coder = shop.fly("coder")
    coder.say("first")
    how = {"cwd": shop.folder, "env": shop.env, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([*COMMAND, "logs", coder.id, "--follow"], **how) as logs,
        subprocess.Popen([*COMMAND, "events", "--follow", "--kind", "run."], **how) as events,
    ):
        assert (logs.stdout.readline(), json.loads(events.stdout.readline())["kind"]) == (
            "first\n",
            "run.started",
        )
        coder.say("last")
        coder.exit()
        assert (logs.stdout.read(), json.loads(events.stdout.readline())["kind"]) == ("last\n", "run.ended")
        shop.stop()


def test_services_go_through_their_verbs(tower):
    shop = tower(QUIET)
    key = shop.cli("services", "register", "web", "a").stdout.strip()
    states = [
        json.loads(shop.cli("services", verb, key, "--json").stdout)["state"]
        for verb in ("start", "stop", "retire")
    ]
    assert states == ["live", "held", "retired"]
    assert "not_now" in shop.cli("services", "start", key, code=3).stderr


@pytest.mark.parametrize("to", ["a pipe", "a terminal"])
def test_text_from_agents_is_only_text_in_every_commands_output(tower, to):
    shop = tower(QUIET)
    coder = shop.fly("coder", HOSTILE)
    coder.say(HOSTILE)
    coder.call("send", to=HOSTILE, body="")
    coder.call("mark", kind="stuck", target=HOSTILE)
    coder.edit(HOSTILE.replace("/", ""), "")
    granted = coder.ask_gate(HOSTILE)
    shop.answer("session")
    granted.result(30)
    coder.later("help", question=HOSTILE)
    until(lambda: shop.status()["questions"])
    coder.ask_gate("shell", command=f"curl {HOSTILE}")
    shop.prompt()
    for line in ("status", "gate", "grants", "labels", "scents", "events", f"logs {coder.id}"):
        if to == "a pipe":
            shown = shop.cli(*line.split()).stdout
        else:
            env = {**shop.env, "NO_COLOR": "1"}
            with Terminal([*COMMAND, *line.split()], env=env, cwd=shop.folder, size=(200, 50)) as terminal:
                assert terminal.finish() == 0
                shown = terminal.raw
        assert ("bold]" in shown, is_harmless(shown)) == (True, True), line
