"""Commits and checks on real nodes: what a task takes there, what comes home, and checks whose node fails."""

import re

from tests.cluster.sites import PATIENCE
from tests.support.waiting import until

QUICK = {"lease": "4s", "give_up_after": "8s"}
HELD_CHECK = """
echo "$WHERE" >>"$1/checks"
until [ -e "$1/check-$WHERE.released" ]; do sleep 0.05; done
head -c 100000 /dev/zero >output
"""


def start(site, *names):
    for name in names:
        site.node(name, env={"WHERE": name})
    site.start()


def test_a_later_attempt_takes_its_conflict_to_another_node_and_only_its_work_is_merged(site):
    start(site, "a", "b")
    shop = site.shop(
        cluster=QUICK,
        files={"setup.sh": 'echo "$WHERE" >made\n', "cart.py": "old\n"},
        merge="auto",
        setup=["sh", "{factory_dir}/setup.sh"],
        verify=["sh", "-c", 'test -n "$WHERE" && test "$(cat made)" = "$WHERE"'],
        env_from=["WHERE"],
    ).serve()
    shop.nodes_are(a="up", b="up")
    stall = ("on 2 write $notes/second $(cat made)", "on 2 hold never", "on 3 cp cart.py $notes/seen")
    shop.add(
        "cart", "on 1 hold", *stall, "write cart.py new", "git add -A && git commit -qm All", "report done"
    )
    shop.briefing("cart")
    shop.commit({"cart.py": "theirs\n", "added.py": "theirs\n"})
    shop.release("cart")
    second = shop.notes / "second"
    site.host(
        until(lambda: second.exists() and second.read_text().strip(), "attempt 2", PATIENCE)
    ).lose_power()

    until((shop.notes / "seen").exists, "attempt 2 to move", PATIENCE)
    assert shop.reaches("cart", "done")["attempts"] == 2
    assert "<<<<<<<" in (shop.notes / "seen").read_text()
    assert shop.git("show", "--name-status", "--format=", "main") == "M\tcart.py"
    assert re.search(r"sent a bundle of \d+ bytes to the node [ab]", shop.log)
    assert "Traceback" not in shop.log


def test_a_check_is_sandboxed_on_its_node(site):
    start(site, "a")
    check = 'test -e cart.py && ! touch "$0/planted" && ! test -s .env && git status --short'
    shop = site.shop(
        files={".env": "KEY=1\n"},
        builder={"sandbox": True, "runner": "writer"},
        toml='[runners.writer]\ncommand = ["sh", "-c", "cat >/dev/null; echo new >cart.py"]\n',
        verify=["sh", "-c", check, "{factory_dir}"],
    ).serve()
    shop.add("cart")
    assert shop.reaches("cart", "done")["attempts"] == 1
    assert not list(site.host("a").folder.rglob("planted"))


def test_a_check_leaves_a_silent_node_and_a_full_one_and_fails_nothing(site):
    for name in "abc":
        site.host(name).shrink_disk(40)
    start(site, "a", "b", "c")
    verify = ["sh", "{factory_dir}/check.sh", str(site.root / "notes-0")]
    shop = site.shop(
        files={"check.sh": HELD_CHECK}, verify=verify, env_from=["WHERE"], cluster={"lease": "6s"}
    ).serve()
    shop.nodes_are(a="up", b="up", c="up")

    def node_of_check(number):
        file = shop.notes / "checks"
        until(lambda: file.exists() and len(file.read_text().split()) >= number, f"check {number}", PATIENCE)
        return file.read_text().split()[number - 1]

    shop.add("cart", "write cart.py")
    site.host(silent := node_of_check(1)).cut()
    site.host(full := node_of_check(2)).fill_disk()
    shop.release(f"check-{full}")
    shop.release(f"check-{(sound := node_of_check(3))}")

    assert {silent, full, sound} == {"a", "b", "c"}
    assert shop.reaches("cart", "done")["attempts"] == 1
    assert [check["result"] for check in shop.details("cart")["checks"]] == ["passed"]
    assert f"The node {full} is unfit" in shop.log


def test_work_that_moves_is_set_up_again_and_keeps_its_labels(site):
    start(site, "a", "b")
    shop = site.shop(
        '[agents.reviewer]\n[[routes]]\nfrom = "builder"\nto = "reviewer"\n',
        files={".env": "KEY=1\n"},
        builder={"runner": "puppet"},
        setup=["sh", "-c", 'echo "$WHERE" >made'],
        env_from=["WHERE"],
        cluster=QUICK,
    ).serve()
    shop.nodes_are(a="up", b="up")
    shop.add("cart")
    builder = shop.puppet("builder")
    builder.send("reviewer")
    builder.read(".env")
    builder.edit("copy.txt", "KEY=1\n")
    builder.exit()
    first = shop.puppet("reviewer")
    first.sh("echo unsaved >copy.txt")
    first.host.lose_power()

    second = shop.puppet("reviewer")
    assert second.host is not first.host
    assert second.sh("cat copy.txt made") == (0, f"KEY=1\n{second.host.name}\n")
    assert second.label == "public"
    second.read("copy.txt")
    assert second.label == "private"
    second.exit()
    assert shop.reaches("cart", "done")["files"] == ["copy.txt"]
