"""Failures that are not the work's: the runner pauses, its flights wait, and one of them is the probe."""

import json
import time

import pytest

from tests.support.terminal import Terminal
from tests.support.tower import COMMAND
from tests.support.waiting import until
from tower.rules.flights.itinerary import MOST_RESTARTS
from tower.rules.health.pauses import MOST_PASSING, RunnerPause
from tower.runners.command import Command, CommandSession
from tower.runners.interface import Line, Spent, Unfit
from tower.runners.sessions.failures import failure, retrying

NOTIFY = """[tower]\nnotify = ["sh", "-c", 'echo "$0" >> told']\n"""
FACTORY = f"{NOTIFY}[defaults]\nmax_runs = 1\n[agents.coder]\nentry = true\nmax_concurrent = 2\n"
LAPSED, GAP = "cli failure 401 Invalid API key", "cli failure 0 fetch failed"


@pytest.fixture
def tower(tower, monkeypatch):
    """Its puppets can report what a CLI does, by saying `cli`, a kind of report, a number and words."""
    read = CommandSession.read

    def read_reports(self, source, lines):
        yield from read(self, source, lines)
        for line in lines.decode().splitlines():
            match line.split(" ", 3):
                case ["cli", "failure", status, words]:
                    yield from failure(words, int(status))
                case ["cli", "retrying", status, words]:
                    yield from retrying(words, int(status))
                case ["cli", "call"]:
                    yield Line("call", "Read")
                case ["cli", "spent"]:
                    yield Spent(None, 100)

    monkeypatch.setattr(CommandSession, "read", read_reports)
    return tower


def fail(puppet, *reports):
    for report in reports:
        puppet.say(report)
    return puppet.exit(1)


def told(shop):
    path = shop.folder / "told"
    return path.read_text().splitlines() if path.exists() else []


def test_a_lapsed_log_in_pauses_its_runner_until_one_probe_is_answered(tower):
    shop = tower(FACTORY + 'recovery = "never"')
    keys = [shop.send("coder") for _ in range(3)]
    for puppet in [shop.puppet("coder"), shop.puppet("coder")]:
        fail(puppet, LAPSED)
    assert (shop.status()["queued"], len(shop.events("runner.paused"))) == (3, 1)
    shop.pass_time(15)
    fail(shop.puppet("coder"), LAPSED)
    assert (shop.status()["queued"], len(shop.runs()), shop.board("summary")["at_rest"]) == (3, 3, True)
    assert "Log in to the CLI" in shop.status()["notices"][0]

    assert shop.ask("probe") == {"runners": ["puppet"]}
    probe = shop.puppet("coder")
    assert (shop.status()["queued"], shop.events("runner.resumed")) == (2, [])
    probe.say("cli call")
    for puppet in (shop.puppet("coder"), probe):
        puppet.exit()
    shop.puppet("coder").exit()
    assert [shop.ended(key)["state"] for key in keys] == ["succeeded"] * 3
    assert ({run["attempt"] for run in shop.runs()}, shop.status()["notices"]) == ({1}, [])
    [line] = until(lambda: told(shop))
    assert "The runner puppet is paused, and its work waits. It has no valid log-in. Log in" in line


def test_a_run_that_no_model_answered_is_not_unmetered(tower):
    shop = tower(FACTORY)
    assert fail(shop.fly("coder"), LAPSED)["cost_usd"] == 0
    assert shop.board("summary")["unmetered"] == 0
    shop.ask("probe")
    assert fail(shop.puppet("coder"), "cli spent", GAP)["cost_usd"] is None


def test_a_pause_is_shown_with_no_engine_and_the_next_one_probes_at_once(tower):
    shop = tower(FACTORY)
    fail(shop.fly("coder"), LAPSED)
    shop.stop(now=False)
    assert "Invalid API key" in shop.status()["notices"][0]
    [need] = json.loads(shop.cli("summary", "--json").stdout)["needs_you"]
    assert (need["cause"], "Log in to the CLI" in need["text"]) == ("runner", True)
    assert shop.start().puppet("coder").exit()["state"] == "succeeded"
    until(lambda: shop.events("runner.resumed"))


def test_each_fix_is_told_once_and_a_probe_outlasts_its_engine(tower):
    shop = tower(FACTORY)
    shop.send("coder")
    for report in (LAPSED, GAP, f"{LAPSED} (request 2)", "cli failure 402 Pay"):
        fail(shop.puppet("coder"), report)
        shop.pass_time(900)
    until(lambda: "no credit" in "".join(told(shop)))
    assert len(told(shop)) == 2
    probe = shop.puppet("coder")
    shop.restart()
    probe.exit()
    until(lambda: shop.events("runner.resumed"))


def test_a_working_task_says_that_it_waits_for_its_runner_until_it_flies(tower):
    shop = tower(FACTORY + '[pipelines.build]\nentry = "coder"')
    shop.ask("tasks.add", title="Mend it")
    fail(shop.puppet("coder"), LAPSED)
    until(lambda: "waits for the runner puppet, which is paused. It has no" in shop.cli("tasks").stdout)
    shop.ask("probe")
    shop.puppet("coder")
    until(lambda: "waits" not in shop.cli("tasks").stdout)


def test_a_passing_fault_is_waited_out_in_silence_and_loses_nothing_at_its_bound(tower):
    shop = tower(FACTORY)
    key = shop.send("coder")
    for _ in range(MOST_PASSING):
        fail(shop.puppet("coder"), GAP)
        assert (told(shop), shop.board("summary")["at_rest"]) == ([], False)
        shop.pass_time(900)
    fail(shop.puppet("coder"), GAP)
    assert "Check the network" in until(lambda: told(shop))[0]
    assert shop.friction()["rate_limited"] == MOST_PASSING + 1
    shop.pass_time(900)
    assert (shop.puppet("coder").exit()["attempt"], shop.ended(key)["state"]) == (1, "succeeded")


@pytest.mark.parametrize("work", ["cli call", "cli spent"])
def test_work_that_is_paid_for_and_cut_off_again_and_again_fails_in_the_end(tower, work):
    shop = tower(FACTORY)
    key = shop.send("coder")
    for _ in range(MOST_RESTARTS + 1):
        fail(shop.puppet("coder"), work, GAP)
        shop.pass_time(900)
    assert shop.ended(key)["fault"] == "coder failed: fetch failed"


@pytest.mark.parametrize(
    "toml",
    [FACTORY + 'recovery = "manual"', FACTORY.replace("max_runs", "max_recovery_attempts = 0\nmax_runs")],
)
def test_a_run_that_has_acted_is_not_repeated_if_recovery_is_off(tower, toml):
    shop = tower(toml)
    assert shop.ended(fail(shop.fly("coder"), "cli call", GAP)["itinerary"])["state"] == "failed"


@pytest.mark.parametrize(("then", "queued"), [("still trying", 1), ("cli call", 0)])
def test_a_timeout_is_an_outage_only_while_the_cli_is_retrying(tower, then, queued):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    coder.say("cli retrying 0 waiting for network")
    coder.say(then)
    until(lambda: then in shop.transcript(coder.id))
    shop.hurry(3601)
    assert (coder.ended()["state"], shop.status()["queued"]) == ("failed" if queued else "timed_out", queued)


def test_what_a_program_prints_is_never_its_runners_fault(tower):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    coder.order("echo 'Error: 401 Unauthorized; rate limit; fetch failed' >&2")
    assert (shop.ended(coder.exit(127)["itinerary"])["state"], shop.events("runner.paused")) == ("failed", [])


def test_unattended_work_fails_with_the_cause_and_the_next_is_tried_at_once(tower):
    shop = tower(FACTORY)
    run = fail(shop.fly("coder", attended=False), LAPSED)
    assert "Log in to the CLI" in shop.ended(run["itinerary"])["fault"]
    assert shop.fly("coder", attended=False).exit()["state"] == "succeeded"


@pytest.mark.slow
def test_a_plain_run_waits_out_a_passing_fault_and_says_until_when(tower):
    shop = tower(FACTORY)
    with Terminal([*COMMAND, "run", "coder", "Go"], env=shop.env, cwd=shop.folder) as terminal:
        fail(shop.puppet("coder"), "cli failure 429 Usage limit. Try again in 2 hours")
        reset = time.localtime(shop.events("runner.paused")[0]["until"])
        terminal.expect(time.strftime("The runner puppet is paused until %d %b %H:%M:%S. Usage limit", reset))
        shop.pass_time(3 * 3600)
        shop.puppet("coder").exit()
        assert terminal.finish() == 0


def test_a_cancelled_probe_gives_way_and_one_that_fails_its_own_work_ends_the_pause(tower):
    shop = tower(FACTORY)
    fail(shop.fly("coder"), LAPSED)
    shop.send("coder")
    shop.pass_time(15)
    shop.ask("cancel", id=shop.puppet("coder").id)
    probe = shop.puppet("coder")
    assert shop.events("runner.resumed") == []
    assert shop.ended(probe.exit(3)["itinerary"])["state"] == "failed"
    assert shop.status()["notices"] == []


def test_settings_that_cannot_be_parsed_hold_the_flight_until_they_are_fixed(tower, monkeypatch):
    def refuse(self, plan):
        raise Unfit("settings.json cannot be parsed. Fix it.")

    shop = tower(FACTORY)
    with monkeypatch.context() as broken:
        broken.setattr(Command, "prepare", refuse)
        key = shop.send("coder")
        assert until(lambda: told(shop))[0].endswith("settings.json cannot be parsed. Fix it.")
    assert "Trying puppet again" in shop.cli("probe", "puppet").stderr
    shop.puppet("coder").exit()
    assert shop.ended(key)["state"] == "succeeded"
    assert "the runners are: puppet" in shop.refusal("probe", runner="pupet").message


def test_a_missing_interpreter_holds_only_its_own_runner_and_starts_no_run(tower):
    runner = 'runner = "cli"\n[agents.other]\nentry = true\n[runners.cli]\ncli = "claude"\nprogram = "./cli"'
    shop = tower(FACTORY + runner, files={"cli": "#!/usr/bin/env no-such-node\n"})
    (shop.folder / "cli").chmod(0o755)
    key = shop.send("coder")
    assert "needs `no-such-node`" in until(lambda: told(shop))[0]
    assert shop.fly("other").exit()["state"] == "succeeded"
    assert (shop.status()["queued"], shop.runs("coder")) == (1, [])
    shop.ask("cancel", id=key)
    shop.ask("probe")
    assert shop.status()["notices"] == []


def with_fallback(tower, more="", **options):
    """The agent's runner is `first`, and its fallback is `puppet`. Both fly puppets."""
    shop = tower(FACTORY, **options)
    shop.stop(now=False)
    _, puppet, command = shop.file.read_text().rpartition("[runners.puppet]")
    first = f'runner = "first"\n[runners.first]\nfallback = "puppet"{command}'
    shop.file.write_text(f"{FACTORY}{first}{puppet}{command}{more}")
    return shop.start()


def runners(shop):
    return [run["runner"] for run in shop.runs()]


def test_flights_fly_on_the_fallback_until_a_probe_is_answered(tower):
    shop = with_fallback(tower)
    key = shop.send("coder")
    fail(shop.puppet("coder"), "cli call", LAPSED)
    stand_in = shop.puppet("coder")
    assert "The runner first is paused, and its work flies on puppet." in shop.status()["notices"][0]
    assert shop.board("summary")["paused_runners"]["first"]["fallback"] == "puppet"
    assert "its work flies on puppet" in shop.cli("summary").stdout
    [event] = shop.events("runner.fell_back")
    assert (event["runner"], event["fallback"], event["run"]) == ("first", "puppet", stand_in.exit()["id"])
    assert (shop.ended(key)["state"], shop.events("runner.resumed")) == ("succeeded", [])

    shop.pass_time(15)
    probe = shop.fly("coder")
    shop.fly("coder").exit()
    probe.exit()
    shop.fly("coder").exit()
    assert runners(shop) == ["first", "puppet", "first", "puppet", "first"]


def test_a_flight_that_nobody_watches_is_refused_once_every_runner_has_failed_it(tower):
    shop = with_fallback(tower)
    key = shop.send("coder", attended=False)
    fail(shop.puppet("coder"), LAPSED)
    fail(shop.puppet("coder"), "cli failure 402 Pay")
    assert (shop.ended(key)["state"], runners(shop)) == ("failed", ["first", "puppet"])
    assert "Its fallback puppet is paused" in json.dumps(shop.itinerary(key))


def test_a_fallback_that_lacks_a_variable_is_skipped(tower):
    shop = with_fallback(tower, 'env_from = ["NOT_SET_ANYWHERE"]')
    fail(shop.fly("coder"), LAPSED)
    assert (shop.status()["queued"], "its work waits" in shop.status()["notices"][0]) == (1, True)


def test_a_drain_leaves_a_paused_runners_flights_to_the_next_engine(tower):
    shop = tower(FACTORY)
    shop.inside(lambda: shop.engine.runner_health.pauses.update(puppet=RunnerPause(shop.clock.now() + 3600)))
    shop.send("coder")
    shop.stop(now=False)
    assert shop.status()["queued"] == 1
