"""Below a stated limit nothing is skipped, and past it a call is refused with the limit."""

import os
import shutil
from contextlib import suppress

import psutil
import pytest

from tests.support.files import outlast_file_times
from tests.support.processes import is_alive, kill_each
from tests.support.waiting import until
from tower.node.files.survey import MOST_LABELS
from tower.rules.files.paths import condensed
from tower.rules.files.shown import mentions

FACTORY = '[agents.a]\nentry = true\n[taint]\nprivate = ["ledger/**"]\npublic = ["docs/**"]'
FILES = {".env": "KEY=hunter2\n", "cart.py": "total = 1\n"}


@pytest.fixture
def shop(tower):
    return tower(FACTORY, files=FILES)


def fill(shop, folder, count, text="plain\n"):
    for number in range(count):
        shop.put(f"{folder}/p{number // 20}/{number}.txt", text)


def private_shell(shop):
    outlast_file_times()
    spy = shop.fly("a")
    spy.shell("cp .env copy")
    return spy


def label_after(shop, tool, **arguments):
    run = shop.fly("a")
    assert run.gate(tool, **arguments)["allowed"]
    return run.exit()["taint"]


def labelled(shop):
    return sorted(os.path.relpath(file["path"], shop.folder) for file in shop.ask("labels.list"))


def test_a_command_over_thousands_of_files_is_judged_by_each_of_them(shop):
    fill(shop, "data", 5100)
    assert label_after(shop, "shell", command="wc -l data/*/*") == "internal"
    shop.put("data/p7/server.pem", "secret")
    assert label_after(shop, "shell", command="wc -l data/*/*") == "private"


def test_a_secret_far_into_a_large_file_is_found(shop):
    shop.put("ledger/big", "nothing of note\n" * 200_000 + "card 4111\n")
    assert label_after(shop, "shell", command="grep -r 4112 .") == "internal"
    assert label_after(shop, "shell", command="grep -r 4111 .") == "private"


@pytest.mark.parametrize("path", ["./" * 600 + ".env", "x/../" * 1000 + ".env"], ids=["dots", "parents"])
def test_a_long_way_of_spelling_a_path_hides_nothing(shop, path):
    assert label_after(shop, "shell", command=f"cat {path}") == "private"


def test_a_private_file_among_a_tools_many_arguments_is_found(tower):
    shop = tower(FACTORY + '\n[taint.tools."fs.*"]\noutbound = false', files=FILES)
    assert label_after(shop, "fs.read", names=[*map(str, range(900)), ".env"]) == "private"


@pytest.mark.parametrize(
    ("tool", "arguments", "limit"),
    [
        ("read", {"path": "a/" * 500_000}, "4,096 characters"),
        ("shell", {"command": "echo " + "a" * 500_000}, "500,000 characters"),
        (
            "shell",
            {"command": "; ".join(f"curl h{number}.example" for number in range(201))},
            "200 different",
        ),
    ],
    ids=["path", "command", "destinations"],
)
def test_a_call_past_a_limit_is_refused_with_the_limit_and_raises_nothing(shop, tool, arguments, limit):
    run = shop.fly("a")
    verdict = run.gate(tool, **arguments)
    assert (verdict["allowed"], limit in verdict["message"], run.label) == (False, True, "public")


def test_a_folder_that_a_private_run_fills_carries_one_label_until_it_is_deleted(shop):
    shop.put("vendor/old.txt", "here before\n")
    spy = private_shell(shop)
    fill(shop, "vendor", MOST_LABELS + 1, "hunter3\n")
    spy.exit()
    shop.restart()
    assert labelled(shop) == ["copy", "vendor"]
    assert shop.events("itinerary.ended")[0]["labelled_count"] == 2
    assert label_after(shop, "read", path="vendor/p3/61.txt") == "private"
    assert label_after(shop, "shell", command="grep -r hunter3 vendor/p3") == "private"
    assert label_after(shop, "read", path="vendor/old.txt") == "internal"
    shutil.rmtree(shop.folder / "vendor")
    assert labelled(shop) == ["copy"]


def test_a_folders_label_goes_with_a_part_that_is_moved_out_of_it(shop):
    spy = private_shell(shop)
    fill(shop, "vendor", MOST_LABELS + 1)
    spy.exit()
    mover = shop.fly("a")
    mover.shell("mv vendor/p3 part; mv vendor whole")
    mover.exit()
    assert label_after(shop, "read", path="part/61.txt") == "private"
    assert label_after(shop, "read", path="whole/p4/81.txt") == "private"


def test_many_public_files_that_an_internal_run_rewrites_become_internal(shop):
    fill(shop, "docs", 150)
    writer = shop.fly("a")
    writer.shell("sed -i s/plain/total/ docs/*/*")
    writer.exit()
    assert (labelled(shop), label_after(shop, "read", path="docs/p1/21.txt")) == (["docs"], "internal")


def test_a_search_sees_what_a_live_private_run_wrote_since_the_last_search(shop):
    shop.put("out/report", "")
    spy = private_shell(shop)
    assert label_after(shop, "shell", command="grep -r hunter out") == "internal"
    spy.sh("cat .env >> out/report")
    assert label_after(shop, "shell", command="grep -r hunter out") == "private"


def test_if_a_private_runs_files_cannot_be_checked_its_whole_workspace_is_labelled(shop, monkeypatch):
    spy = private_shell(shop)
    shop.put("unnamed", "hunter2")
    with monkeypatch.context() as patch:
        patch.setattr(shop.engine.context.node.files, "survey", lambda _: 1 / 0)
        spy.exit()
    assert [label_after(shop, "read", path=name) for name in ("cart.py", "unnamed")] == [
        "internal",
        "private",
    ]


def file_helpers(shop):
    found = []
    for child in psutil.Process(shop.process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # The shim of a run that has just ended may be going.
            if "tower.node.files.service" in child.cmdline():
                found.append(child)
    return found


def test_the_gate_goes_on_after_its_helper_processes_are_killed(factory):
    shop = factory(FACTORY, files=FILES).serve()
    assert label_after(shop, "shell", command="grep -r total .") == "internal"
    helpers = file_helpers(shop)
    assert len(helpers) >= 3
    kill_each(helpers)
    until(lambda: not any(is_alive(each.pid) for each in helpers), "them to end")
    assert label_after(shop, "shell", command="grep -r hunter .") == "private"


def test_labels_in_a_worktree_go_when_no_commit_can_bring_its_files_back(tower):
    toml = FACTORY + '\n[pipelines.p]\nentry = "a"\nworkspace = "per-itinerary"'
    shop = tower(toml, files={**FILES, ".gitignore": "*.log\n"}).commit_all()
    for name in ("ignored.log", "kept.txt"):
        itinerary, spy = shop.send("p"), shop.puppet("a")
        spy.read(".env")
        spy.edit(name, "hunter2")
        spy.exit()
        shop.ended(itinerary)
    stored = shop.engine.context.store.files.live
    until(lambda: [os.path.basename(path) for path in list(stored)] == ["kept.txt"], "one label to go")
    shop.pass_time(92 * 86400)
    until(lambda: not stored, "the other to go with its itinerary")


def test_an_import_alias_is_no_mention_of_the_root():
    assert not [word for word in mentions('"@/*": ["./src/*"], "@/" and @/ too') if not word.strip("/")]
    assert "/etc/passwd" in mentions("see @/etc/passwd.")


def test_only_the_deepest_folders_that_hold_too_many_paths_are_grouped():
    many = [f"/w/src/generated/{number}/file" for number in range(4)]
    groups = condensed([*many, "/w/src/a.py", "/w/notes"], 3)
    assert {name: sorted(paths) for name, paths in groups.items()} == {
        "/w/src/generated": many,
        "/w/src/a.py": ["/w/src/a.py"],
        "/w/notes": ["/w/notes"],
    }


def test_a_result_too_large_to_check_makes_its_run_private(shop):
    run = shop.fly("a")
    assert run.post("/hook", {"tool_response": [0] * 100_001})[0] == 413
    assert run.label == "private"


def test_ordinary_files_keep_their_label_when_their_folder_moves_to_a_public_place(shop):
    shop.put("src/cart.py", ""), shop.put("docs/index", "")
    mover = shop.fly("a")
    mover.shell("mv src docs/src")
    mover.exit()
    assert label_after(shop, "read", path="docs/src/cart.py") == "internal"


def test_many_files_that_are_public_by_name_become_internal_when_an_internal_run_rewrites_them(tower):
    shop = tower(FACTORY.replace("docs/**", "*.txt"), files=FILES)
    fill(shop, "notes", 150)
    writer = shop.fly("a")
    writer.shell("sed -i s/plain/total/ notes/*/*")
    writer.exit()
    assert label_after(shop, "read", path="notes/p1/21.txt") == "internal"


def test_a_label_on_a_whole_worktree_passes_to_work_that_starts_from_it(tower, monkeypatch):
    routes = '[agents.b]\n[[routes]]\nfrom = "a"\nto = "b"\nmode = "spawn"'
    toml = f'{FACTORY}\n{routes}\n[pipelines.p]\nentry = "a"\nworkspace = "per-itinerary"'
    shop = tower(toml, files=FILES).commit_all()
    shop.send("p")
    spy = shop.puppet("a")
    spy.send("b")
    spy.shell('cp .env "$(echo unnamed)"')
    with monkeypatch.context() as patch:
        patch.setattr(shop.engine.context.node.files, "survey", lambda _: 1 / 0)
        spy.exit()
    heir = shop.puppet("b")
    assert heir.label != "private"
    heir.read("unnamed")
    assert heir.label == "private"
