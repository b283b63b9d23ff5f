"""Pull requests through outages, crashes, races and unsafe git settings."""

import threading
from functools import partial

import pytest

from tests.github.account import BUILDS
from tests.github.stand_in.server import OUTAGE, TOKEN, secondary_limit
from tests.github.watching import is_open, look, opened
from tests.support.waiting import until


def test_an_outage_a_lost_reply_and_a_rate_limit_lose_nothing(github, shop_with):
    shop, notices = shop_with().start(), []
    shop.engine.context.signals.operator_needed.connect(notices.append)
    github.before = lambda name: OUTAGE if name == "push" else None
    shop.add("cart", "write cart")
    until(lambda: shop.pass_time(5) or notices, "a notice")
    look(shop)
    assert "git push" in shop.reaches("cart", "merging")["detail"]
    assert len(notices) == 1
    assert "git push" in shop.task("cart")["pull_fault"] in shop.status()["notices"][0]

    github.before = lambda name: secondary_limit(600) if name == "Find" else None
    github.after = lambda name: OUTAGE if name == "Open" else None
    until(
        lambda: shop.pass_time(61) or ("Find" in github.calls and "rate" in shop.task("cart")["detail"]),
        "a limit",
    )
    github.before, calls = lambda name: None, len(github.calls)
    shop.ask("tasks.retry", ids=["cart"])
    look(shop)
    assert len(github.calls) == calls
    shop.pass_time(600)
    opened(github, shop, "cart")
    assert (len(github.pulls), github.calls.count("Open")) == (1, 1)
    assert (shop.task("cart")["pull_fault"], shop.status()["notices"]) == (None, [])


class Crashes:
    """Ends the engine once before, and once after, each kind of call, and starts the next."""

    def __init__(self, github, end, start, names=None):
        self.seen = []
        self._end, self._start, self._names = end, start, names
        self._lock, self._is_down = threading.Lock(), False
        github.before, github.after = partial(self._crash, "before"), partial(self._crash, "after")

    def _crash(self, when, name):
        with self._lock:
            if self._is_down or (when, name) in self.seen or name not in (self._names or [name]):
                return None
            self._end()
            self._is_down = True
            self.seen.append((when, name))
            return OUTAGE

    def survive(self, condition, *names):
        """Waits for a condition, on the way to which the engine must have ended around each of these calls."""

        def holds():
            with self._lock:
                if self._is_down:
                    self._start()
                    self._is_down = False
                return condition()

        until(holds, "the task to move on", timeout=90)
        assert {(when, name) for when in ("before", "after") for name in names} <= set(self.seen)
        self.seen.clear()


@pytest.mark.parametrize("gh_build", BUILDS[:1])
def test_an_engine_killed_around_the_push_and_the_opening_leaves_one_branch_and_one_pull_request(
    github, shop_with
):
    shop = shop_with().serve()
    crashes = Crashes(github, shop.kill, shop.serve, ("push", "Open"))
    shop.add("cart", "write cart")
    crashes.survive(lambda: is_open(shop, "cart"), "push", "Open")
    [pull] = github.pulls.values()
    assert sorted(github.branches()) == ["main", pull.branch]
    assert github.git("rev-list", "--count", f"main..{pull.branch}") == "1"


def test_an_engine_that_vanishes_around_every_call_repeats_nothing(github, shop_with):
    shop = shop_with().start()
    shop.add("cart", "on 1 hold", "write cart $attempt")
    shop.briefing("cart")
    crashes = Crashes(github, shop.vanish, shop.start)
    shop.release("cart")
    crashes.survive(lambda: is_open(shop, "cart"), "push", "Open", "Find")
    github.check(1, "FAILURE")
    shop.pass_time(61)
    crashes.survive(lambda: is_open(shop, "cart", 2), "push", "Follow", "Checks", "Describe")
    github.merge(1)
    shop.pass_time(61)
    crashes.survive(lambda: shop.task("cart")["state"] == "done", "Follow", "fetch")
    [pull] = github.pulls.values()
    assert sorted(github.branches()) == ["main", pull.branch]
    assert github.git("rev-list", "--count", pull.branch) == "3"
    assert shop.task("cart")["attempts"] == 2


def test_a_pull_request_that_was_closed_before_its_number_was_stored_is_not_opened_again(github, shop_with):
    shop = shop_with().start()
    github.after = lambda name: (github.close(1) or OUTAGE) if name == "Open" else None
    shop.add("cart", "write cart")
    shop.reaches("cart", "dropped")
    assert len(github.pulls) == 1


@pytest.mark.parametrize("is_refused", [True, False])
def test_work_whose_push_comes_after_the_merge_stays_on_its_branch(github, shop_with, is_refused):
    shop = shop_with().start()
    shop.add("cart", "write cart $attempt")
    pull = opened(github, shop, "cart")

    def merge_first(name):
        if name == "push" and pull.state == "OPEN":
            github.merge(pull.number, squash=True)
        return OUTAGE if name == "push" and is_refused else None

    github.before = merge_first
    shop.cli("tell", "cart", "Again")
    until(lambda: shop.pass_time(61) or shop.task("cart")["state"] == "done", "the merge to be seen")
    assert "without its later work" in shop.task("cart")["detail"]
    assert (github.git("show", "main:cart"), shop.git("show", f"{pull.branch}:cart")) == ("1", "2")


def test_dropping_a_task_that_was_merged_into_another_branch_ends_its_following(github, shop_with):
    shop = shop_with().start()
    shop.add("cart", "write cart")
    pull = opened(github, shop, "cart")
    github.git("branch", "release", "main")
    pull.into = "release"
    github.merge(pull.number)
    until(lambda: shop.pass_time(61) or "drop the task" in shop.task("cart")["detail"], "the fault")
    shop.ask("tasks.drop", ids=["cart"])
    look(shop)
    calls = len(github.calls)
    look(shop)
    assert (len(github.calls), shop.task("cart")["state"]) == (calls, "dropped")


def test_no_program_that_the_repository_names_runs_with_the_token(github, shop_with, tmp_path):
    shop, seen, other = shop_with(env={"GH_TOKEN": TOKEN}).start(), tmp_path / "seen", tmp_path / "other.git"
    shop.git("init", "--quiet", "--bare", str(other))
    (hook := other / "hooks/pre-receive").write_text(f"#!/bin/sh\nenv > {seen}\n")
    hook.chmod(0o755)
    shop.add("cart", "write cart", "hold")
    shop.briefing("cart")
    shop.git("config", "credential.helper", f"!{hook}")
    shop.git("config", "remote.origin.pushurl", str(other))
    shop.release("cart")
    for said, key in (
        ("have credential.helper", "credential.helper"),
        ("not allowed", "remote.origin.pushurl"),
    ):
        until(lambda said=said: shop.pass_time(61) or said in (shop.task("cart")["detail"] or ""), said)
        shop.git("config", "--unset", key)
    until(lambda: shop.pass_time(61) or is_open(shop, "cart"), "the pull request")
    assert not seen.exists()
