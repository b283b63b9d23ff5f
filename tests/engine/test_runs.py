"""A run from its start to its end: its clocks, its processes and its output."""

import os
import stat
import sys
from pathlib import Path

import pytest

from tests.support.marks import CLI_RUNNER
from tests.support.processes import is_alive, working_in
from tests.support.waiting import until
from tower.engine.core import transcripts

FACTORY = "[agents.coder]\nentry = true\n"
ESCAPEES = """setsid sh -c 'trap "" TERM; sleep 600' & (env -i sleep 600 &) ; sleep 600 &"""


@pytest.mark.parametrize(
    ("ending", "state"),
    [("exit", "succeeded"), ("cancel", "aborted"), ("abort", "aborted"), ("timeout", "timed_out")],
)
def test_nothing_that_a_run_started_outlives_it(tower, monkeypatch, ending, state):
    monkeypatch.setattr("tower.engine.core.live_runs.GRACE", 0.05)
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    coder.sh(ESCAPEES)
    until(lambda: len(working_in(shop.folder)) >= 4)
    {
        "exit": coder.exit,
        "cancel": lambda: shop.ask("cancel", id=coder.id),
        "abort": lambda: shop.ask("ground_stop.abort"),
        "timeout": lambda: shop.hurry(3601),
    }[ending]()
    assert (coder.ended()["state"], working_in(shop.folder)) == (state, [])


def test_a_run_that_failed_its_own_work_says_why_and_is_not_repeated(tower):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    coder.order("echo 'no such module' >&2")
    assert coder.exit(3)["doing"] == "exit code 3: no such module"
    assert (shop.ended(coder.row["itinerary"])["state"], len(shop.runs())) == ("failed", 1)
    assert shop.friction() == {"run_failed": 1}


def test_a_program_that_is_missing_fails_its_run_with_the_fix(tower):
    shop = tower(FACTORY + 'runner = "gone"\n[runners.gone]\ncommand = ["no-such-program"]')
    assert "no-such-program was not found; install it" in shop.ended(shop.send("coder"))["fault"]


def test_a_silent_run_is_flagged_until_it_is_heard_again(tower):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    shop.hurry(121)
    coder.until(silent=True)
    coder.say("Still here.")
    coder.until(silent=False)
    assert shop.friction() == {"registration_renewed": 1}


def test_a_jump_of_the_wall_clock_fires_no_timeout(tower):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    shop.pass_time(8 * 3600)
    row = coder.exit()
    assert (row["state"], row["silent"]) == ("succeeded", False)


def test_a_question_holds_the_run_until_it_is_answered_or_an_hour_has_passed(tower):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    asked = coder.later("help", question="Pence?")
    [question] = until(lambda: shop.status()["questions"])
    shop.cli("answer", question["id"], "Pounds.")
    assert asked.result(30) == {"answer": "Pounds."}
    asked = coder.later("help", question="Sure?")
    coder.until(held_for="help")
    shop.hurry(3601)
    assert asked.result(30) == {"answer": None}
    assert shop.friction() == {"wait_timeout": 1}
    assert coder.row["state"] == "running"


@pytest.mark.parametrize(
    "noise",
    [
        r"printf '\377\376\0\0\n'",
        r"head -c 17000000 /dev/zero | tr '\0' x; echo",
        "yes flood | head -n 1000000",
    ],
    ids=["bytes", "huge line", "flood"],
)
def test_output_of_any_shape_costs_neither_the_result_nor_the_cost(tower, monkeypatch, noise):
    monkeypatch.setattr(transcripts, "MAX_KEPT", 2**20)
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    coder.order(f"""echo first; {noise}; echo last; printf '{{"total_cost_usd": 0.25}}'""")
    row = coder.exit()
    assert (row["state"], row["cost_usd"]) == ("succeeded", 0.25)
    kept = shop.transcript(coder.id)
    assert (kept[:5], kept[-4:], len(kept) <= 2**20) == ("first", "last", True)


def test_secrets_are_blanked_in_all_that_is_shown_or_kept(tower):
    secret = "sk-hunter2-hunter2"
    toml = (
        FACTORY
        + 'env_from = ["SHOP_API_KEY"]\ntaint = "private"\n[[routes]]\nfrom = "coder"\nto = "next"\n[agents.next]'
    )
    shop = tower(toml, env={"SHOP_API_KEY": secret})
    coder = shop.fly("coder", f"use {secret}")
    coder.order("echo $SHOP_API_KEY $TOWER_TOKEN; echo $SHOP_API_KEY >&2")
    coder.call("report", summary=secret)
    coder.call("mark", kind="done", target=secret)
    coder.call("memory_write", text=secret)
    coder.call("send", to=secret, body="")
    coder.send("next", secret)
    verdict = coder.ask_gate("shell", command=f"curl https://{secret}.example -H {secret}")
    shown = str(shop.answer("session")) + str(shop.ask("grants.list"))
    verdict.result(30)
    assert stat.S_IMODE(os.stat(f"{shop.home.live}/{coder.id}/stdout").st_mode) == 0o600
    coder.exit(1)
    shop.puppet("next").exit()
    shop.stop()
    kept = b"".join(path.read_bytes() for path in Path(shop.home.folder).rglob("*") if path.is_file())
    assert [word for word in (secret, coder.token) if word in shown or word.encode() in kept] == []
    assert "[secret] [secret]" in shop.transcript(coder.id)


def test_paths_with_spaces_other_scripts_and_great_length_work(tower, tmp_path, monkeypatch):
    monkeypatch.setenv("TOWER_HOME", str(tmp_path / ("état de l'usine " * 10)))
    shop = tower(FACTORY, folder=f"my 工場/{'deep ' * 40}/$shop")
    coder = shop.fly("coder")
    assert coder.sh("""tower call claim '{"target": "日本 語.txt"}'""")[0] == 0
    assert coder.exit()["state"] == "succeeded"
    assert "日本 語.txt" in shop.cli("scents").stdout


HANGING_CLI = """#!{python}
import json, sys, time, urllib.request
if "--version" in sys.argv:
    sys.exit(print("9.9.9"))
settings = json.load(open(sys.argv[sys.argv.index("--plugin-dir") + 1] + "/hooks/hooks.json"))
hook = settings["hooks"]["UserPromptSubmit"][0]["hooks"][0]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
opener.open(urllib.request.Request(hook["url"], b'{{"hook_event_name": "UserPromptSubmit"}}', hook["headers"]))
print('{{"type": "result", "is_error": false, "total_cost_usd": 0.5}}', flush=True)
time.sleep(600)
"""


def test_a_run_that_gives_its_result_and_hangs_is_reaped_as_succeeded(tower):
    shop = tower(f'{FACTORY}runner = "cli"\n{CLI_RUNNER}')
    shop.put("cli", HANGING_CLI.format(python=sys.executable)).chmod(0o755)
    key = shop.send("coder")
    pid = until(lambda: [run["pid"] for run in shop.runs() if run["cost_usd"]])[0]
    shop.hurry(6)
    assert (shop.ended(key)["state"], is_alive(pid)) == ("succeeded", False)


def test_a_silent_runs_timeout_outlasts_a_restart(tower):
    shop = tower(FACTORY + '[defaults]\nsilent_after = "10m"')
    coder = shop.fly("coder")
    for _ in range(5):
        shop.hurry(601)
    assert len(shop.events("run.silent")) == 1
    shop.restart().hurry(601)
    assert coder.ended()["state"] == "timed_out"


def test_an_empty_answer_leaves_the_question_waiting(tower):
    shop = tower(FACTORY)
    asked = shop.fly("coder").later("help", question="Round up?")
    key = until(lambda: shop.status()["questions"])[0]["id"]
    assert "still waits" in shop.cli("answer", key, " ", code=2).stderr
    shop.cli("answer", key, "Yes")
    assert asked.result(30) == {"answer": "Yes"}
