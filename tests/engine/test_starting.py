"""A run before it has a process, and what follows when any step of a run raises."""

import errno
import os
import signal
import threading
from pathlib import Path

import pytest

from tests.support.processes import working_in
from tests.support.waiting import until
from tower.process.local import LocalHost
from tower.rules.run_phases import Phase
from tower.runners.command import Command
from tower.store.database import Database

FACTORY = """
    [defaults]
    max_concurrent_runs = 60
    fuel_usd = 1.0
    [agents.coder]
    entry = true
    [agents.slow]
    entry = true
    [agents.tester]
    [[routes]]
    from = "coder"
    to = "tester"
    [[routes]]
    from = "tester"
    to = "slow"
    [templates.web]
    command = ["sh", "-c", "echo up; exec sleep 600"]
"""


class SlowDisk:
    """Preparing a run of the agent `slow` blocks until the test lets it go on."""

    def __init__(self, monkeypatch):
        self.blocked, self.free = [], threading.Event()
        prepare = Command.prepare

        def slowly(preset, plan):
            if plan.agent == "slow":
                self.blocked.append(plan.folder.parent.name)
                assert self.free.wait(60)
            return prepare(preset, plan)

        monkeypatch.setattr(Command, "prepare", slowly)

    def run(self):
        return until(lambda: self.blocked)[0]


@pytest.fixture
def disk(monkeypatch):
    disk = SlowDisk(monkeypatch)
    yield disk
    disk.free.set()


@pytest.fixture
def break_step(caplog):
    """Makes a function raise, and expects the engine to log that. Returns a function that repairs it."""
    patch = pytest.MonkeyPatch()

    def broken(*_arguments, **_named):
        raise ZeroDivisionError("a made-up bug")

    def break_step(target):
        patch.setattr(target, broken)
        return patch.undo

    yield break_step
    patch.undo()
    logged = caplog.get_records("call")
    assert any("unexpected error" in record.getMessage() for record in logged)
    logged.clear()


def details(shop, key):
    return shop.ask("run", id=key)


def phase(shop, key):
    return shop.inside(lambda: shop.engine.live_runs.runs[key].phase)


def is_prepared(shop, key):
    return Path(shop.home.live, key, "stdin").exists()


def test_runs_that_are_slow_to_prepare_show_as_running_and_delay_no_other(tower, disk):
    shop = tower(FACTORY)
    for _ in range(40):
        shop.send("slow")
    until(lambda: len(disk.blocked) == 40)
    assert {(run["state"], run["pid"]) for run in shop.runs("slow")} == {("running", None)}
    assert shop.fly("coder").exit()["state"] == "succeeded"


@pytest.mark.parametrize(
    ("ending", "state"), [("cancel", "aborted"), ("abort", "aborted"), ("timeout", "timed_out")]
)
def test_a_starting_run_can_be_ended_and_then_never_starts(tower, disk, ending, state):
    shop = tower(FACTORY)
    key, run = shop.send("slow"), disk.run()
    {
        "cancel": lambda: shop.ask("cancel", id=run),
        "abort": lambda: shop.ask("ground_stop.abort"),
        "timeout": lambda: shop.hurry(3601),
    }[ending]()
    shop.ended(key)
    disk.free.set()
    until(lambda: not shop.home.live_folders())
    assert (details(shop, run)["run"]["state"], (shop.puppets / run).exists()) == (state, False)


def test_a_run_that_is_prepared_under_a_ground_stop_starts_at_the_release(tower, disk):
    shop = tower(FACTORY)
    shop.send("slow")
    run = disk.run()
    shop.ask("ground_stop.engage")
    disk.free.set()
    until(lambda: is_prepared(shop, run))
    shop.hurry(3601)
    assert (phase(shop, run), working_in(shop.folder)) == (Phase.STARTING, [])
    shop.ask("ground_stop.release")
    assert shop.puppet("slow").exit()["state"] == "succeeded"


def test_a_starting_run_whose_itinerary_runs_dry_starts_when_it_is_refuelled(tower, disk):
    shop = tower(FACTORY + '[[routes]]\nfrom = "coder"\nto = "slow"')
    coder = shop.fly("coder")
    coder.send("tester")
    coder.send("slow")
    coder.exit()
    tester, run = shop.puppet("tester"), disk.run()
    tester.spend(1.5)
    disk.free.set()
    until(lambda: is_prepared(shop, run))
    assert (details(shop, run)["run"]["held_for"], phase(shop, run)) == ("fuel", Phase.STARTING)
    shop.ask("refuel", itinerary=tester.row["itinerary"], usd=5.0)
    assert shop.puppet("slow").exit()["state"] == "succeeded"


def test_the_next_engine_starts_a_run_that_was_being_prepared(tower, disk):
    shop = tower(FACTORY)
    shop.send("slow")
    run = disk.run()
    shop.vanish()
    disk.free.set()
    until(lambda: is_prepared(shop, run))
    assert shop.start().puppet("slow").id == run


@pytest.mark.parametrize("number", [errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN])
@pytest.mark.parametrize("step", [(LocalHost, "start"), (Command, "prepare")])
def test_a_run_waits_while_the_machine_is_short_and_then_starts(tower, number, step):
    def short(*_arguments, **_named):
        raise OSError(number, os.strerror(number))

    shop = tower(FACTORY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*step, short)
        shop.send("coder")
        until(lambda: any(os.strerror(number) in run["doing"] for run in shop.runs()))
    coder = shop.puppet("coder")
    assert (coder.until(doing="")["attempt"], coder.exit()["state"]) == (1, "succeeded")


def test_a_run_whose_shim_cannot_fork_is_started_again(tower, monkeypatch):
    start, attempts = LocalHost.start, []

    def fail_once(host, launch, **options):
        attempts.append(launch.folder.name)
        tree = start(host, launch, frozen=len(attempts) == 1)
        if len(attempts) == 1:
            tree.record.save_exit(127, f"cannot run sh: {os.strerror(errno.EAGAIN)}")
            os.kill(tree.record.shim, signal.SIGKILL)
        return tree

    monkeypatch.setattr(LocalHost, "start", fail_once)
    coder = tower(FACTORY).fly("coder")
    assert (attempts, coder.exit()["state"]) == ([coder.id] * 2, "succeeded")


@pytest.mark.parametrize(
    "step",
    [
        "tower.runners.command.Command.prepare",
        "tower.engine.gate.run_labels.RunLabels.read_prompt",
        "tower.engine.runs.timeouts.RunTimeouts.__init__",
        "tower.process.local.LocalHost.start",
    ],
)
def test_an_exception_before_a_run_starts_fails_it_with_the_cause(tower, break_step, step):
    shop = tower(FACTORY)
    repair = break_step(step)
    assert shop.ended(shop.send("coder"))["state"] == "failed"
    assert "a made-up bug" in details(shop, shop.runs()[0]["id"])["outcome"]
    repair()
    assert shop.fly("coder").exit()["state"] == "succeeded"


@pytest.mark.parametrize(
    ("step", "order"),
    [
        ("tower.runners.command.CommandSession.read", "echo hello"),
        ("tower.engine.flights.fuel.Fuel.review_after_charge", """echo '{"total_cost_usd": 0.1}'"""),
        ("tower.runners.command.CommandSession.exited", "exit"),
        ("tower.engine.gate.file_labels.FileLabels.needs_survey", "exit"),
        ("tower.engine.runs.completion.Completion._consequences", "exit"),
        ("tower.engine.flights.joins.Joins.review", "exit"),
    ],
)
def test_an_exception_in_following_or_completing_a_run_fails_it_with_the_cause(
    tower, break_step, step, order
):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    break_step(step)
    coder.order(order)
    assert (coder.ended()["state"], working_in(shop.folder)) == ("failed", [])
    assert "a made-up bug" in details(shop, coder.id)["outcome"]
    assert shop.ended(coder.row["itinerary"])["state"] == "failed"


def test_a_run_that_cannot_be_completed_sends_nothing(tower, break_step):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    coder.send("tester")
    break_step("tower.engine.gate.file_labels.FileLabels.needs_survey")
    assert (shop.ended(coder.exit()["itinerary"])["state"], shop.runs("tester")) == ("failed", [])


def test_a_run_that_cannot_be_adopted_is_killed_and_the_engine_starts(tower, break_step):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    shop.vanish()
    repair = break_step("tower.runners.command.Command.session")
    shop.start()
    assert (coder.ended()["state"], "a made-up bug" in details(shop, coder.id)["outcome"]) == ("failed", True)
    until(lambda: not working_in(shop.folder))
    repair()
    assert shop.fly("coder").exit()["state"] == "succeeded"


@pytest.mark.parametrize(
    ("step", "agent", "code"),
    [
        (
            "tower.runners.claude.preset.Claude.vet",
            'runner = "cli"\n[runners.cli]\ncli = "claude"',
            "runner_unfit",
        ),
        ("tower.process.sandbox.fault", "sandbox = true", "sandbox_unavailable"),
    ],
)
def test_an_exception_in_vetting_or_probing_refuses_the_flight(tower, break_step, step, agent, code):
    break_step(step)
    shop = tower(f"[agents.coder]\nentry = true\n{agent}")
    assert shop.ended(shop.send("coder", attended=False))["state"] == "failed"
    (refusal,) = shop.status()["refusals"]
    assert (refusal["code"], "a made-up bug" in refusal["message"]) == (code, True)


@pytest.mark.parametrize(
    "step",
    [
        "tower.node.launches.preparation.Preparer.command",
        "tower.engine.core.transcripts.Transcript.write_all",
    ],
)
def test_an_exception_in_starting_or_following_a_service_ends_it_with_the_cause(tower, break_step, step):
    shop = tower(FACTORY)
    break_step(step)
    key = shop.ask("services.register", template="web", name="a")["id"]
    service = shop.ask("services.start", id=key)
    assert (service["state"], working_in(shop.folder)) == ("asleep", [])
    assert "a made-up bug" in service["history"][-1]["note"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_workspace_that_never_existed_is_made_and_one_that_was_moved_is_refused(tower, restart):
    shop = tower(FACTORY + '[tower]\nwork_dir = "work"')
    coder, work = shop.fly("coder"), shop.folder / "work"
    coder.send("tester")
    work.rename(shop.folder / "moved")
    if restart:
        shop.restart()
    assert shop.ended(coder.exit()["itinerary"])["state"] == "failed"
    assert f"{work} has been moved or deleted" in details(shop, shop.runs("tester")[0]["id"])["outcome"]
    assert not work.exists()
    (shop.folder / "moved").rename(work)
    assert shop.fly("coder").exit()["state"] == "succeeded"


def test_each_run_works_where_its_workspaces_link_leads_at_that_time(tower):
    shop = tower(FACTORY + '[tower]\nwork_dir = "current"', files={"one/a": "", "two/a": ""})
    for name in ("one", "two"):
        (shop.folder / "current").unlink(missing_ok=True)
        (shop.folder / "current").symlink_to(name)
        coder = shop.fly("coder")
        assert coder.cwd == shop.folder / name
        assert details(shop, coder.id)["work_dir"] == str(shop.folder / name)


def test_a_run_is_synced_to_the_disk_before_anything_is_prepared_for_it(tower, disk, monkeypatch):
    synced, sync = [], Database.sync

    def note_runs(database):
        sync(database)
        synced.extend(key for (key,) in database.execute("SELECT id FROM runs") if key not in disk.blocked)

    monkeypatch.setattr(Database, "sync", note_runs)
    tower(FACTORY).send("slow")
    assert disk.run() in synced
