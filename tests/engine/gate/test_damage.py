"""Destructive commands through an engine. Those that are run name only the test's own repository."""

import pytest

from tests.support.files import outlast_file_times

FACTORY = """
    [agents.coder]
    entry = true
    [agents.other]
    entry = true
    [agents.next]
    [[routes]]
    from = "coder"
    to = "next"
    [pipelines.apart]
    entry = "coder"
    workspace = "per-itinerary"
    [[taint.allow]]
    tool = "shell*"
    [taint.tools."shell.*"]
    clearance = "private"
"""
FILES = {"cart.py": "old\n", "tax.py": "old\n", ".gitignore": ".env\nbuild/\n"}
GIT = "git -c user.name=A -c user.email=a@b"


@pytest.fixture
def shop(tower):
    return tower(FACTORY, files=FILES).commit_all()


def save(shop, name, text="the operator's\n"):
    """Edit a file as the operator, clearly after the last call and before the next."""
    outlast_file_times()
    shop.put(name, text)
    outlast_file_times()


def losses(shop, run, command):
    verdict = run.ask_gate("shell", command=command)
    prompt = shop.answer("deny")
    assert prompt["tool"] == "shell.destroy"
    assert all(line in verdict.result(30)["message"] for line in prompt["losses"])
    return [line.partition(" (")[0] for line in prompt["losses"]]


def test_the_operators_work_is_held_and_another_runs_claim_is_refused(shop):
    save(shop, "cart.py")
    coder = shop.fly("coder")
    assert losses(shop, coder, "git reset --hard") == ["cart.py"]
    assert shop.events("gate.held")[0]["losses"] == ["cart.py (uncommitted changes)"]
    coder.edit("cart.py", "the operator's, and more\n")
    coder.shell("echo new > own.py")
    save(shop, "tax.py")
    coder.shell("echo more >> tax.py")
    assert losses(shop, coder, "git stash -u") == ["cart.py", "tax.py"]

    coder.shell("mv tax.py duty.py")
    assert losses(shop, coder, "rm duty.py own.py") == ["duty.py"]

    other = shop.fly("other")
    other.edit("theirs.py", "new\n")
    verdict = coder.gate("shell", command="git clean -fd")
    assert not verdict["allowed"]
    assert f"theirs.py, claimed by other ({other.id})" in verdict["message"]
    other.exit()
    assert losses(shop, coder, "git clean -fd") == ["duty.py", "theirs.py"]


def test_an_itinerary_undoes_what_its_earlier_runs_and_commands_did_even_after_a_restart(shop):
    coder = shop.fly("coder")
    coder.shell(f"git branch trial && echo 1 > first.py && git add first.py && {GIT} commit -qm First")
    coder.edit("cart.py", "new\n")
    coder.shell("""awk 'BEGIN { system("mkdir made build; touch made/a build/b; echo new > tax.py") }'""")
    coder.send("next")
    coder.exit()
    later = shop.puppet("next")
    shop.restart()
    assert later.shell("git reset --hard HEAD~1 && git clean -fdx && git branch -D trial")[0] == 0
    assert shop.git("status", "--porcelain", "--ignored") == ""
    assert shop.git("log", "--all", "--format=%s") == "Begin"
    shop.git("commit", "--allow-empty", "--message=Theirs")
    assert losses(shop, later, "git update-ref -d HEAD") == ["the branch main"]


def test_a_worktree_is_its_itinerarys_own_but_the_repository_is_not(shop):
    shop.git("commit", "--allow-empty", "--message=Second")
    shop.git("branch", "feature")
    shop.send("apart")
    coder = shop.puppet("coder")
    coder.sh("echo new > cart.py; mkdir made; touch made/a")
    assert coder.shell("git reset --hard HEAD~1 && rm -rf made && git clean -fdx")[0] == 0
    assert losses(shop, coder, "git branch -D feature; rm .git") == ["the branch feature", ".git"]
    assert losses(shop, coder, "git push --force origin main") == ["main on origin"]


def test_an_answer_covers_only_the_loss_that_was_shown(shop):
    shop.git("commit", "--allow-empty", "--message=Second")
    save(shop, "cart.py")
    coder = shop.fly("coder")
    verdict = coder.ask_gate("shell", command="git reset --hard")
    shop.prompt()
    assert "loses     cart.py (uncommitted changes)" in shop.cli("gate").stdout
    save(shop, "tax.py")
    assert len(shop.answer("session")["losses"]) == 1
    assert len(shop.answer("session")["losses"]) == 2
    assert verdict.result(30)["allowed"]
    assert coder.shell("git reset --hard")[0] == 0
    assert (shop.folder / "tax.py").read_text() == "old\n"
    coder.edit("tax.py", "its own\n")
    assert coder.shell("git checkout tax.py")[0] == 0
    assert losses(shop, coder, "git reset --soft HEAD~1") == ["the branch main"]
    for number in range(12):
        shop.put(f"note-{number:02}", "")
    assert losses(shop, coder, "git clean -f")[9:] == ["note-09", "and 2 more"]


def test_a_rule_that_names_the_class_covers_its_programs_alone(tower):
    rule = '[[taint.allow]]\ntool = "shell.destroy"\nprograms = ["git push"]\n'
    shop = tower(FACTORY + rule, files=FILES).commit_all()
    coder = shop.fly("coder")
    assert coder.gate("shell", command="git push --force")["allowed"]
    assert losses(shop, coder, "git push --force; rm -rf .git") == [".git"]
