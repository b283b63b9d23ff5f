"""What a check runs, where, and what comes of it."""

import pytest

from tests.support.checks import begin_check, check
from tests.support.processes import is_alive
from tests.support.waiting import until
from tower.engine.tasks.verifier import MOST_OUTPUT


@pytest.fixture
def shop(backlog):
    files = {".gitignore": ".env\n.venv/\n", "cart.py": "old\n"}
    return backlog(
        'env = { MODE = "ci" }',
        verify=["true"],
        env_from=["NPM_TOKEN"],
        env={"NPM_TOKEN": "hunter2hunter2"},
        files=files,
    )


def sleeper(shop, name="pid"):
    """A line of shell that never ends, and a function that waits for it and returns its pid."""
    file = shop.notes / name
    return f"echo begun; echo $$ > {file}; exec sleep 600", lambda: int(
        until(lambda: file.exists() and file.read_text())
    )


def test_a_check_sees_its_commit_and_nothing_that_is_uncommitted_or_left_by_another(shop):
    shop.commit({"cart.py": "new\n"})
    shop.put("cart.py", "uncommitted\n")
    look = "cat cart.py; test ! -e litter; touch litter"
    found = [check(shop, f"set -e; {look}", commit=commit) for commit in ("main", "main~")]
    assert [(each.result, each.output) for each in found] == [("passed", "new"), ("passed", "old")]
    assert check(shop, "cat cart.py", commit=None).output == "uncommitted"
    assert shop.home.live_folders() == []


def test_the_first_failure_ends_it_with_both_streams_in_order_and_secrets_blanked(shop):
    script = r'echo $MODE; echo $NPM_TOKEN >&2; printf "1%%\r\033[31mred\033[0m\377\r\n"; exit 3'
    found = check(shop, "true", script, f"touch {shop.notes}/third")
    assert (found.result, found.output) == ("failed", "ci\n[secret]\nred\ufffd")
    assert ("exit 3" in found.command, (shop.notes / "third").exists()) == (True, False)

    long = check(shop, "seq 100000; false", commit=None).output
    assert (len(long), long[-6:]) == (MOST_OUTPUT, "100000")
    assert check(shop, "exit 127", commit=None).output == "It ended with code 127."


def test_a_command_that_cannot_start_has_not_failed(shop):
    shop.put(".venv/bin/pytest", "#!/bin/sh\n").chmod(0o755)
    for options, command, cause in (
        ({"commit": None}, ["no-such-program"], "install it"),
        ({"commit": None}, ["./cart.py"], "not an executable file"),
        ({"commit": None, "env_from": ("NOT_SET_HERE",)}, ["true"], "needs NOT_SET_HERE"),
        ({"commit": "0" * 40}, ["true"], "git"),
        ({}, [".venv/bin/pytest"], f"make it in `setup`, or name it as {shop.folder}/.venv/bin/pytest"),
    ):
        found = check(shop, command, **options)
        assert (found.result, cause in found.output) == ("not_started", True), found
    assert check(shop, ["{factory_dir}/.venv/bin/pytest"]).result == "passed"
    assert check(shop, [".venv/bin/pytest"], copy=(".venv",)).result == "passed"


def test_setup_runs_first_and_its_failure_is_the_checks(shop):
    assert check(shop, "test -e made", setup=("touch", "made")).result == "passed"
    found = check(shop, "true", setup=("sh", "-c", "echo no such package; false"))
    assert (found.result, found.output) == ("failed", "no such package")
    assert found.command == "sh -c 'echo no such package; false'"


def test_checks_run_side_by_side_with_ports_of_their_own_and_leave_no_process(shop):
    notes = shop.notes
    script = "sleep 600 & echo $TOWER_PORT $PWD $!; touch {0}/{1}; until test -e {0}/{2}; do sleep 0.01; done"
    both = [begin_check(shop, script.format(notes, *names)) for names in ("ab", "ba")]
    ports, folders, pids = zip(*(each.result(60).output.split() for each in both), strict=True)
    assert (len(set(map(int, ports))), len(set(folders))) == (2, 2)
    assert not any(is_alive(int(pid)) for pid in pids)


def test_the_commands_share_a_deadline_that_a_ground_stop_pauses(shop):
    (second, second_pid), go = sleeper(shop), shop.notes / "go"
    first = f"touch {shop.notes}/first; until test -e {go}; do sleep 0.01; done"
    checking = begin_check(shop, first, second, commit=None)
    until((shop.notes / "first").exists)
    shop.ask("ground_stop.engage")
    shop.hurry(3600)
    shop.ask("ground_stop.release")
    shop.hurry(1000)
    go.touch()
    pid = second_pid()
    shop.hurry(1000)
    found = checking.result(60)
    assert (found.result, is_alive(pid)) == ("timed_out", False)
    assert found.output == "begun\nIt was ended after 30m, the pipeline's `verify_timeout`."


def test_cancelling_a_check_ends_it(shop):
    script, started = sleeper(shop)
    checking = begin_check(shop, script)
    pid = started()
    checking.cancel()
    until(lambda: not is_alive(pid) and not shop.home.live_folders(), "the check to be put away")


def test_output_has_the_label_of_copied_files_and_of_those_that_it_shows(shop):
    shop.put(".env", "DATABASE=postgres://secret-host\n")
    assert check(shop, "test -e .env").taint.label == "internal"
    found = check(shop, "base64 .env; false", copy=(".env",))
    assert (found.taint.label, ".env" in found.taint.trail[0]) == ("private", True)
    assert check(shop, "echo broken; false", commit=None).taint.label == "internal"
    assert check(shop, "cat .env; false", commit=None).taint.label == "private"
    assert check(shop, f"cat {shop.folder}/.env; false").taint.label == "private"


def test_a_change_to_the_factory_that_a_check_could_have_made_waits_for_the_operator(shop):
    check(shop, "sed -i.old 's/^verify = .*/&\\nmerge = \"auto\"/' factory.toml", commit=None)
    [event] = until(lambda: shop.events("factory.waiting"))
    assert event["changes"] == ['pipelines.build.merge: "none" → "auto"']
    assert shop.engine.context.factory.pipelines["build"].merge == "none"


@pytest.mark.slow
def test_a_commit_cannot_point_its_check_at_other_code(backlog):
    shop = backlog(builder={"work_dir": "web"}, files={"web/cart.py": "sound\n"})
    shop.git("switch", "--create", "linked"), shop.git("rm", "-r", "web")
    (shop.folder / "web").symlink_to(shop.folder / "web")
    shop.git("add", "web"), shop.git("commit", "--message=Link"), shop.git("switch", "main")
    found = check(shop, "cat cart.py", commit="linked")
    assert (found.result, "leads out of the worktree" in found.output) == ("not_started", True)
