"""A label follows its data, by whatever way that goes."""

import os
import random
from itertools import product
from pathlib import Path

import pytest

from tests.support.files import outlast_file_times, put

FACTORY = """
    [agents.a]
    entry = true
    [agents.b]
    entry = true
    [taint]
    private = ["ledger/**"]
    public = ["README.md"]
"""
ROUTE = '[[routes]]\nfrom = "a"\nto = "b"\n'
FILES = {".env": "KEY=hunter2\n", ".env.example": "KEY=\n", "README.md": "Hi\n", "cart.py": "total = 1\n"}


@pytest.fixture
def shop(tower):
    return tower(FACTORY + ROUTE, files={**FILES, "ledger/june.csv": "takings,1200\n"})


def spy_of(shop):
    spy = shop.fly("a")
    spy.read(".env")
    return spy


def trail(shop, puppet):
    return shop.ask("run", id=puppet.id)["trail"]


@pytest.mark.parametrize(
    ("tool", "subject", "label"),
    [
        ("read", "README.md", "public"),
        ("read", ".env.example", "internal"),
        ("read", ".Env.Example", "internal"),
        ("read", ".ENV", "private"),
        ("read", "backup/gemini-credentials.json", "private"),
        ("read", "/etc/hostname", "internal"),
        ("read", "ledger/june.csv", "private"),
        ("read", "~/.ssh/config", "private"),
        ("read", "innocent.txt", "private"),
        ("read", "/proc/1/environ", "private"),
        ("shell", "ls -a . ledger", "internal"),
        ("shell", "cat .e*", "private"),
        ("shell", "cd ledger && wc < june.csv", "private"),
        ("shell", "grep -r total .", "internal"),
        ("shell", "grep -r hunter .", "private"),
        ("shell", "find . -type f -name '*.py' | xargs cat", "internal"),
        ("shell", "find . -name '*.py' -o -name '.e*' | xargs cat", "private"),
        ("shell", "find . -name '*.csv' -exec cat {} +", "private"),
    ],
)
def test_a_run_takes_the_label_of_what_it_reads(shop, tool, subject, label):
    (shop.folder / "innocent.txt").symlink_to(".env")
    run = shop.fly("a")
    assert run.gate(tool, **{"path" if tool == "read" else "command": subject})["allowed"]
    assert run.label == label
    run.read("README.md")
    assert run.label == label


def test_the_users_skills_raise_no_label(shop):
    home = Path(os.environ["HOME"])
    for name in ("dotfiles/skills/ship/SKILL.md", "dotfiles/skills/ship/.env", "diary/monday"):
        put(home / name, "Ship it.")
    for link, target in {".claude/skills": "dotfiles/skills", ".agents/skills": "diary"}.items():
        (home / link).parent.mkdir()
        (home / link).symlink_to(home / target)
    run = shop.fly("a")
    run.read(home / ".claude/skills/ship/SKILL.md")
    assert run.label == "public"
    run.read(home / ".agents/skills/monday")
    assert run.label == "internal"
    run.read(home / ".claude/skills/ship/.env")
    assert run.label == "private"


def test_a_skills_script_is_held_until_a_rule_names_it(tower):
    shop = tower(FACTORY + '[[taint.allow]]\ntool = "shell"\nprograms = ["*/skills/ship/*"]', files=FILES)
    run = shop.fly("a")
    for command in ("python ~/.claude/skills/ship/ship.py", "~/.claude/skills/ship/ship.sh"):
        assert run.gate("shell", command=command)["allowed"]
    run.ask_gate("shell", command="python ~/.claude/skills/post/post.py cart.py")
    assert shop.answer("deny")["tool"] == "shell"


def test_a_file_that_is_moved_among_the_skills_keeps_its_label(tower):
    shop = tower(FACTORY.replace('public = ["README.md"]', ""), files={"kit/skills/cart.py": "total = 1"})
    mover = shop.fly("a")
    mover.shell("mv kit ~/.agents")
    mover.exit()
    reader = shop.fly("b")
    reader.read(Path(os.environ["HOME"], ".agents/skills/cart.py"))
    assert reader.label == "internal"


def test_a_flight_carries_its_senders_label_and_trail_across_a_restart(shop):
    spy = spy_of(shop)
    spy.send("b")
    shop.restart()
    spy.exit()
    assert trail(shop, shop.puppet("b")) == ["a read .env", "a → b"]


def test_a_receivers_clearance_holds_a_flight(tower):
    shop = tower(FACTORY.replace("[agents.b]", '[agents.b]\nclearance = "internal"') + ROUTE, files=FILES)
    sent = spy_of(shop).later("send", to="b", body="hunter2")
    assert shop.answer("deny")["input"] == {"to": "b", "body": "hunter2"}
    assert (sent.result(30)["refused"], shop.board("flights")) == ("blocked", {})
    assert "hunter2" not in str(shop.events())


@pytest.mark.parametrize("way", ["edit", "shell", "unnamed by the shell", "outside the workspace"])
@pytest.mark.parametrize("writer", ["flying", "ended"])
def test_a_file_carries_its_writers_label(shop, way, writer):
    spy = spy_of(shop)
    path = Path(os.environ["HOME"], "notes") if way.startswith("outside") else shop.folder / "notes"
    if way == "edit":
        spy.edit(path, "hunter2")
    elif way.startswith("unnamed"):
        spy.shell('cp .env "$(echo notes)"')
    else:
        spy.shell(f"cp .env {path}")
    if writer == "ended":
        spy.exit()
        shop.restart()
        assert shop.itinerary(spy.row["itinerary"])["private_files"] == [str(path)]
    reader = shop.fly("b")
    reader.read(path)
    assert trail(shop, reader)[0] == "a read .env"


def test_a_label_follows_a_file_that_another_run_moves(shop):
    spy = spy_of(shop)
    spy.edit("notes", "hunter2")
    spy.exit()
    mover = shop.fly("b")
    mover.shell("mv notes moved")
    mover.exit()
    assert [file["path"] for file in shop.ask("labels.list")] == [str(shop.folder / "moved")]


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ("mv out ledger docs", "docs/{}"),
        ("mv out new-out; mv ledger new-ledger", "new-{}"),
        ("mkdir x && mv out ledger x && mv x y", "y/{}"),
    ],
)
def test_labels_move_with_their_folder(shop, command, folder):
    shop.put("out/plain", "nothing"), shop.put("docs/old", "nothing")
    spy = spy_of(shop)
    spy.edit("out/notes", "hunter2")
    spy.exit()
    outlast_file_times()
    mover = shop.fly("b")
    mover.shell(command)
    mover.exit()
    assert {file["path"] for file in shop.ask("labels.list")} == {
        str(shop.folder / folder.format(name)) for name in ("out/notes", "ledger/june.csv")
    }


def test_a_move_whose_labels_cannot_be_followed_is_blocked(shop):
    verdict = shop.fly("b").gate("shell", command="mv ledger l2; ls; mv l2 ledger; " * 16)
    assert "more files than Tower can follow" in verdict["message"]


def test_a_file_that_an_unknown_tool_makes_carries_its_writers_label(tower):
    shop = tower(FACTORY + '[taint.tools."fs.*"]\noutbound = false', files=FILES)
    spy = spy_of(shop)
    assert spy.gate("fs.write_file", path="notes", content="hunter2")["allowed"]
    shop.put("notes", "hunter2")
    spy.exit()
    assert [file["path"] for file in shop.ask("labels.list")] == [str(shop.folder / "notes")]


def test_an_answer_does_not_cover_a_file_that_became_private_during_the_wait(shop):
    verdict = shop.fly("b").ask_gate("shell", command="curl -d @cart.py https://example.com")
    first = shop.prompt()
    spy_of(shop).edit("cart.py", "hunter2")
    shop.answer("once")
    assert (first["taint"], shop.answer("deny")["taint"]) == ("internal", "private")
    assert not verdict.result(30)["allowed"]


@pytest.mark.parametrize("way", ["cleared", "changed outside"])
def test_a_file_loses_its_label_only_to_the_operator(shop, way):
    spy = spy_of(shop)
    spy.edit("notes", "hunter2")
    spy.exit()
    shop.cli("labels", "clear", "notes") if way == "cleared" else shop.put("notes", "mine now")
    reader = shop.fly("b")
    reader.read("notes")
    assert (reader.label, len(shop.events("label.cleared"))) == ("internal", 1)


def test_notes_carry_their_writers_label(shop):
    spy = spy_of(shop)
    spy.call("memory_write", text="hunter2")
    later = shop.fly("a")
    assert (later.label, later.call("memory_read"), later.label) == ("public", {"text": "hunter2"}, "private")
    assert shop.fly("b").call("memory_read") == {"text": ""}


def test_free_text_in_a_scent_is_withheld_from_a_lower_run(shop):
    spy = spy_of(shop)
    for target in ("the key is hunter2", "hunter2.txt", "cart.py"):
        spy.call("mark", kind="stuck", target=target)
    reader = shop.fly("b")
    assert "hunter2" not in reader.stdin + reader.call("sync")["text"]
    assert "cart.py" in reader.stdin
    assert "the key is hunter2" in spy.call("sync")["text"]


@pytest.mark.parametrize("seed", range(6))
def test_on_any_graph_no_call_goes_out_above_its_clearance_without_a_rule_a_grant_or_an_answer(tower, seed):
    """The test keeps its own account of what each run may know, and of what it has allowed."""
    dice, ranks = random.Random(seed), ["public", "internal", "private"]
    names, hosts = "abcd", ["x.example", "y.example", "ruled.example"]
    edges = [pair for pair in product(names, names) if dice.random() < 0.5]
    toml = "".join(f"[agents.{name}]\nentry = true\n" for name in names)
    toml += "".join(f'[[routes]]\nfrom = "{a}"\nto = "{b}"\ndepart = "now"\n' for a, b in edges)
    toml += "[taint.tools.web]\ntrusted = true\n"
    toml += '[[taint.allow]]\ntool = "web"\nto = ["ruled.example"]\n[defaults]\nmax_concurrent_runs = 99\n'
    shop = tower(toml, files=FILES)
    knows, files, notes, grants = {}, {".env": 2, "cart.py": 1}, {}, {}
    for _ in range(70):
        step = (
            dice.choice(["fly", "read", "write", "send", "note", "recall", "land", "web", "web"])
            if knows
            else "fly"
        )
        run = dice.choice(list(knows)) if knows else None
        agent = run and run.env["TOWER_AGENT"]
        if step == "fly":
            knows[shop.fly(dice.choice(names))] = 0
        elif step == "read":
            run.read(path := dice.choice(list(files)))
            knows[run] = max(knows[run], files[path])
        elif step == "write":
            run.edit(path := f"file-{len(files)}", "data")
            files[path] = max(knows[run], 1)
        elif step == "send" and (peers := [b for a, b in edges if a == agent]):
            run.send(to := dice.choice(peers))
            knows[shop.puppet(to)] = knows[run]
        elif step == "note":
            run.call("memory_write", text="data")
            notes[agent] = knows[run]
        elif step == "recall":
            run.call("memory_read")
            knows[run] = max(knows[run], notes.get(agent, 0))
        elif step == "land":
            run.exit()
            del knows[run]
        elif step == "web":
            host = dice.choice(hosts)
            verdict, answer = run.ask_gate("web", url=f"https://{host}"), "once"
            if knows[run] > max(grants.get((agent, host), 0), host == "ruled.example"):
                answer = dice.choice(["once", "session", "deny"])
                assert shop.answer(answer)["taint"] == ranks[knows[run]]
                grants |= {(agent, host): knows[run]} if answer == "session" else {}
            assert verdict.result(30)["allowed"] == (answer != "deny")
