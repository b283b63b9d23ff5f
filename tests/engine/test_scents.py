"""Scents and friction, left by real runs."""

import json

import pytest

from tests.support.waiting import until

FACTORY = """
    [agents.coder]
    entry = true
    [agents.writer]
    entry = true
    paths = ["docs/**"]
    [agents.reader]
    entry = true
    access = "read-only"
    [agents.elsewhere]
    entry = true
    work_dir = "../other"
"""


@pytest.fixture
def shop(tower):
    return tower(FACTORY)


def test_of_twenty_processes_that_claim_one_target_at_once_one_wins(tower):
    shop = tower(FACTORY + "[defaults]\nmax_concurrent_runs = 20")
    racers = [shop.fly("coder") for _ in range(20)]
    shop.ask("ground_stop.engage")
    for racer in racers:
        racer.order("""tower call claim '{"target": "prize"}'; touch done-$TOWER_RUN""")
    shop.ask("ground_stop.release")
    until(lambda: len(list(shop.folder.glob("done-*"))) == 20, timeout=60)
    assert (list(shop.scents()), shop.friction()) == ([("claimed", "prize")], {"claim_conflict": 19})
    assert shop.restart().status()["claims_rejected"] == 19


def test_an_edit_claims_its_file_however_it_is_spelt_and_a_stranger_is_told_who_holds_it(shop):
    first, second = shop.fly("coder"), shop.fly("coder")
    first.edit("cart.py", "mine")
    for spelling in ("cart.py", "./cart.py", str(shop.folder / "src/../cart.py")):
        assert "coder" in second.gate("edit", path=spelling)["message"]
    refusal = second.call("claim", target="./cart.py")
    assert (refusal["refused"], refusal["holder"], refusal["age"] < 60) == ("already_claimed", "coder", True)
    assert second.call("release", target="cart.py") == {"released": False}
    assert "CLAIMED cart.py (2.0) by coder" in shop.fly("reader").stdin
    first.call("release", target="cart.py")
    second.edit("cart.py", "mine now")


def test_under_warn_the_edit_goes_through_with_a_warning(tower):
    shop = tower(FACTORY + '[scent]\non_conflict = "warn"')
    shop.fly("coder").edit("cart.py", "")
    verdict = shop.fly("coder").gate("edit", path="cart.py")
    assert verdict["allowed"] is True
    assert verdict["message"][:9] == "Take care"
    assert shop.status()["claims_rejected"] == 0


def test_a_claim_on_a_folder_covers_what_is_under_it_in_its_own_project_alone(shop):
    shop.put("src/cart.py", "")
    shop.fly("coder").call("claim", target="src/")
    rival, stranger = shop.fly("coder"), shop.fly("elsewhere")
    assert [rival.gate("edit", path=path)["allowed"] for path in ("src/deep/a.py", "src2/a.py")] == [
        False,
        True,
    ]
    assert (stranger.call("sync"), stranger.gate("edit", path="src/a.py")["allowed"]) == ({"text": ""}, True)


def test_access_paths_and_the_operators_avoid_refuse_and_an_agents_avoid_warns(shop):
    reader, writer = shop.fly("reader"), shop.fly("writer")
    assert [run.call("claim", target="cart.py")["refused"] for run in (reader, writer)] == ["role", "permit"]
    reader.call("mark", kind="avoid", target="docs/a.md")
    verdict = writer.gate("edit", path="docs/a.md")
    assert (verdict["allowed"], "reader" in verdict["message"]) == (True, True)
    shop.cli("scents", "mark", "avoid", "docs/b.md", "--project", ".")
    assert not writer.gate("edit", path="docs/b.md")["allowed"]
    shop.cli("scents", "clear", "docs/b.md")
    writer.edit("docs/b.md", "")
    assert shop.friction() == {"claim_refused_role": 1, "claim_refused_permit": 2}


@pytest.mark.parametrize(
    ("ending", "kind", "friction"),
    [(0, "done", {}), (1, "stuck", {"run_failed": 1}), ("cancel", "stuck", {"claim_expired": 1})],
)
def test_a_runs_claims_become_done_or_stuck_as_it_ends(shop, ending, kind, friction):
    coder = shop.fly("coder")
    coder.edit("cart.py", "")
    shop.ask("cancel", id=coder.id) if ending == "cancel" else coder.exit(ending)
    coder.ended()
    assert (shop.restart().scents(), shop.friction()) == ({(kind, "cart.py"): 1.0}, friction)


def test_a_claim_lapses_as_it_fades_but_not_while_its_run_is_held_or_frozen(shop):
    coder = shop.fly("coder")
    coder.call("claim", target="cart.py")
    shop.ask("ground_stop.engage")
    shop.pass_time(7200)
    shop.ask("ground_stop.release")
    asked = coder.later("help", question="?")
    coder.until(held_for="help")
    shop.pass_time(7200)
    shop.ask("answer", id=shop.status()["questions"][0]["id"], text="!")
    asked.result(30)
    assert shop.scents() == {("claimed", "cart.py"): 2.0}
    shop.pass_time(28 * 60)
    assert shop.friction() == {"claim_expired": 1}
    assert shop.fly("coder").call("claim", target="cart.py")["claimed"] is True


def test_a_wait_ends_when_the_claim_is_free_or_the_time_is_up(shop):
    holder, waiter = shop.fly("coder"), shop.fly("coder")
    holder.call("claim", target="cart.py")
    for free, ready in ((lambda: shop.hurry(61), False), (holder.exit, True)):
        waiter.say("between")
        waiter.until(doing="between")
        waited = waiter.later("wait", target="cart.py", timeout="1m")
        waiter.until(doing="waiting for cart.py")
        free()
        assert waited.result(30) == {"ready": ready}
    assert shop.friction() == {"wait_timeout": 1}


def test_a_full_field_refuses_a_mark_but_fails_no_edit(shop, monkeypatch):
    monkeypatch.setattr("tower.engine.coordination.scents.MAX_SCENTS", 1)
    coder = shop.fly("coder")
    assert [coder.call("mark", kind="done", target=name).get("refused") for name in "ab"] == [
        None,
        "field_full",
    ]
    coder.edit("cart.py", "")


def test_a_conflicted_checkout_is_friction_once_for_each_episode(shop):
    shop.put("cart.py", "base")
    shop.commit_all()
    for branch in ("theirs", "ours"):
        shop.git("checkout", "-qb", branch, "main")
        shop.put("cart.py", branch)
        shop.git("commit", "-qam", branch)
    coder = shop.fly("coder")
    merge = "git -c user.name=A -c user.email=a@localhost merge theirs"
    for episode in (1, 2):
        assert "CONFLICT" in coder.sh(merge)[1]
        until(lambda episode=episode: shop.friction() == {"merge_conflict": episode})
        shop.fly("coder").exit()
        coder.sh("git merge --abort")
        until(lambda: not shop.inside(lambda: shop.engine.context.store.setting("conflicted")))
    assert shop.friction() == {"merge_conflict": 2}


def test_the_friction_command_counts_a_window_and_holds_no_message_text(shop):
    assert shop.cli("friction").stdout == "No friction recorded.\n"
    coder = shop.fly("coder")
    coder.call("send", to="hunter2", body="hunter2")
    shop.pass_time(3600)
    coder.exit(1)
    assert shop.cli("friction").stdout == "flight_refused  1\nrun_failed      1\n"
    assert json.loads(shop.cli("friction", "--since", "30m", "--json").stdout) == {"run_failed": 1}
    event = json.loads(shop.cli("friction", "--jsonl").stdout.splitlines()[0])
    assert event == {
        "at": event["at"],
        "signal": "flight_refused",
        "agent": "coder",
        "root": coder.row["itinerary"],
    }


def test_any_folder_of_a_project_names_it(tower):
    shop = tower("[agents.coder]\nentry = true", files={"src/a.py": ""}).commit_all()
    shop.cli("scents", "mark", "avoid", "src/a.py", "--project", "src")
    assert "src/a.py" in shop.cli("scents", "--project", "src").stdout
    shop.cli("scents", "clear", "src/a.py", "--project", "src")
    assert shop.scents() == {}
