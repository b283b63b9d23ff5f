"""The files that `copy` puts in a worktree."""

import os

import pytest

FACTORY = """
    [agents]
    coder = {}
    spy = { entry = true, taint = "private" }
    [pipelines.build]
    entry = "coder"
    workspace = "per-itinerary"
    copy = [".env", "data", "src/**/*.mo", "link", "missing"]
"""
FILES = {
    ".gitignore": ".env\n*.mo\n*.db\n",
    ".env": "KEY=1\n",
    "data/tracked": "old\n",
    "data/[a].db": "rows\n",
    "src/de/words.mo": "Worte\n",
    "other.db": "rows\n",
}
GIT = "git -c user.name=Agent -c user.email=agent@localhost"


@pytest.fixture
def shop(tower):
    return tower(FACTORY, files=FILES).commit_all()


def test_untracked_files_that_match_are_copied_with_their_labels(shop):
    spy = shop.fly("spy")
    spy.edit("data/report.db", "figures")
    spy.exit()
    shop.put("data/tracked", "uncommitted\n")
    (shop.folder / "link").symlink_to("../outside")

    shop.send("build"), shop.send("build")
    first, second = shop.puppet("coder"), shop.puppet("coder")
    assert first.sh("cat .env data/tracked data/?a?.db src/de/words.mo; test ! -e other.db") == (
        0,
        "KEY=1\nold\nrows\nWorte\n",
    )
    assert os.readlink(first.cwd / "link") == str(shop.folder.parent / "outside")
    first.read("data/[a].db")
    assert first.label == "internal"
    first.read("data/report.db"), second.read(".env")
    assert (first.label, second.label) == ("private", "private")


@pytest.mark.slow
def test_no_commit_on_the_branch_holds_a_copied_file(shop):
    shop.put("data/not-ignored", "rows\n")
    shop.put("data/two\nlines", "rows\n")
    key, coder = shop.send("build"), shop.puppet("coder")
    code, kept = coder.sh(f"touch one; git add one; {GIT} commit -qm One; git rev-parse HEAD")
    steps = (
        f"touch two; git add two data/two*; {GIT} commit -qm Two; touch three; git add -A; git add -f .env; "
    )
    assert (code, coder.sh(f"{steps}{GIT} commit -qm Three; touch four; git add -f data src")[0]) == (0, 0)
    shop.restart()
    coder.exit()
    branch = shop.ended(key)["branch"]
    log = shop.git("log", "--reverse", "--name-only", "--format=%an:%s", f"main..{branch}").split()
    assert log == ["Agent:One", "one", "Agent:Two", "two", "Agent:Three", "three", "Tower:work", "four"]
    assert shop.git("rev-parse", f"{branch}~3") == kept.strip()
    assert [name for name in os.listdir(shop.home.worktrees) if name.startswith(key)] == []


@pytest.mark.slow
def test_nothing_is_copied_through_a_link_that_a_commit_holds(shop, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (shop.folder / "src").rename(tmp_path / "src")
    (shop.folder / "src").symlink_to(outside)
    shop.git("add", "src"), shop.git("commit", "--message=Link")
    shop.git("rm", "--quiet", "src")
    shop.put("src/de/words.mo", "Worte\n")
    assert "a link has replaced its folder" in shop.ended(shop.send("build"))["fault"]
    assert os.listdir(outside) == []
