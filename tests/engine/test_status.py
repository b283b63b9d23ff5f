"""What `tower status` shows of titles, long lists and denied calls."""

from tests.support.terminal import Terminal
from tests.support.tower import COMMAND
from tower.rules.records import RefusedFlight
from tower.store.denials import MOST_LISTED

SPY = """
    [agents.spy]
    entry = true
    taint = "private"
"""
BRANCHES = """
    [runners.quick]
    command = ["sh", "-c", "echo $TOWER_RUN > made.txt"]
    [agents.builder]
    runner = "quick"
    [pipelines.build]
    entry = "builder"
    workspace = "per-itinerary"
"""


def on_a_terminal(shop, columns):
    with Terminal([*COMMAND, "status"], env=shop.env, cwd=shop.folder, size=(columns, 40)) as terminal:
        assert (terminal.finish(), terminal.text.count("--json")) == (0, 2)
        return terminal.raw


def test_every_denied_call_is_counted_and_listed_with_or_without_an_engine(tower):
    shop = tower(SPY)
    spy = shop.fly("spy", attended=False)
    commands = [f"curl https://example.com/{number}" for number in (1, 2, 3, 4, 5, 6, 7, 7)]
    for command in commands:
        assert not spy.gate("shell", command=command)["allowed"]
    row = spy.exit()
    assert (row["denied"], row["denied_count"]) == (["shell to example.com"], 8)
    assert row["denied_calls"] == [f"shell to example.com: {command}" for command in commands]
    shop.stop()
    shown = shop.cli("status").stdout
    assert "8 denied" in shown
    assert all(command in shown for command in commands)


def test_the_list_of_denied_calls_has_a_limit_and_the_count_has_none(tower):
    shop = tower(SPY)
    spy = shop.fly("spy", attended=False)
    for number in range(MOST_LISTED + 2):
        spy.gate("web", url=f"https://example.com/{number}")
    row = spy.exit()
    assert (row["denied_count"], len(row["denied_calls"])) == (MOST_LISTED + 2, MOST_LISTED)
    assert "2 earlier calls" in shop.cli("status").stdout


def test_status_shows_titles_as_text_and_counts_what_it_leaves_out(tower):
    shop = tower(BRANCHES, files={"cart.py": "total = 1\n"})
    shop.commit_all()
    titles = [f"Make the export stream, part {number}" for number in range(10)]
    for title in (*titles, "[b]bold[/b] $(touch x)", "wipe \x1b[2J\x1b]0;x\x07it"):
        branch = shop.ended(shop.send("build", title))["branch"]
    assert shop.status()["more"] == {"itineraries": 0, "runs": 0, "refusals": 0}
    assert f"\t{branch}\twipe" in shop.cli("status").stdout
    for shown in (shop.cli("status").stdout, on_a_terminal(shop, 80), on_a_terminal(shop, 120)):
        assert all(each in shown for each in (*titles[2:], "[b]bold[/b] $(touch x)", branch))
        assert shown.count("2 more") == 2
        assert "\x1b[2J" not in shown
        assert "\x07" not in shown


def test_the_count_of_older_rows_goes_past_those_held_in_memory(tower):
    shop = tower(SPY)

    def refuse():
        store = shop.engine.context.store
        with store.transaction():
            for number in range(1005):
                store.refusals.put(RefusedFlight(f"ref-{number}", shop.clock.now(), "no_route", "a", "b", ""))

    shop.inside(refuse)
    assert shop.status()["more"]["refusals"] == 5
    assert "995 more" in shop.cli("status").stdout


def test_routes_from_all_to_all_reach_a_screen_as_one_row(tower):
    names = [f"a{number}" for number in range(20)]
    agents = "".join(f"[agents.{name}]\nentry = true\n" for name in names)
    (row,) = tower(f"{agents}[[routes]]\nfrom = {names}\nto = {names}").board("factory")["routes"]
    assert (row["senders"], row["to"]) == (names, names)
