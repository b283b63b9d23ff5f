"""Damage is judged in the sandbox too, by what the run sees there."""

import pytest

PIPELINE = '[pipelines.build]\nentry = "coder"\nworkspace = "per-itinerary"'


def losses(shop, run, command):
    verdict = run.ask_gate("shell", command=command)
    lost = shop.answer("deny")["losses"]
    assert not verdict.result(30)["allowed"]
    return [line.partition(" (")[0] for line in lost]


@pytest.mark.slow
def test_a_sandbox_keeps_the_operators_work_and_other_worktrees(confined, tmp_path_factory):
    shop = confined(rest=PIPELINE, files={"cart.py": "old", "tax.py": "old"}).commit_all()
    shop.put("cart.py", "stashed")
    shop.git("stash")
    shop.put("cart.py", "the operator's")
    coder = shop.start().fly("coder")
    assert losses(shop, coder, "git reset --hard") == ["cart.py"]
    assert "not this itinerary's" in coder.gate("shell", command="git stash pop")["message"]
    assert coder.shell("echo new > tax.py; mkdir /tmp/trial; touch /tmp/trial/cart.py")[0] == 0
    assert coder.shell("git checkout tax.py; cd /tmp/trial; rm cart.py")[0] == 0
    unseen = tmp_path_factory.mktemp("unseen")
    assert losses(shop, coder, f"cd {unseen}; git reset --hard") == ["cart.py"]
    assert coder.shell("git worktree prune")[0] == 0

    shop.git("tag", "v1")
    shop.send("build")
    apart = shop.puppet("coder")
    assert "hides other worktrees" in coder.gate("shell", command="git worktree prune")["message"]
    shop.git("worktree", "add", "-q", "--detach", str(unseen / "theirs"))
    apart.shell("git worktree prune")
    assert len(shop.git("worktree", "list").splitlines()) == 3
    assert (
        apart.shell("git -c user.name=A -c user.email=a@b commit --allow-empty -m A; git tag -f v1")[0] == 0
    )
    assert shop.git("rev-parse", "v1") == shop.git("rev-parse", "main")


@pytest.mark.slow
def test_the_stash_is_guarded_where_writable_has_taken_away_the_runs_own(confined):
    shop = confined(files={"cart.py": "old"})
    writable = f'writable = ["{shop.puppets}", "{shop.folder}/.git"]'
    shop.rewrite(f"[agents.coder]\nentry = true\nsandbox = true\n{writable}\n{PIPELINE}")
    shop.commit_all()
    shop.put("cart.py", "the operator's")
    shop.git("stash")
    shop.start().send("build")
    coder = shop.puppet("coder")
    assert "on main" in coder.sh("git stash list")[1]
    assert "not this itinerary's" in coder.gate("shell", command="git stash drop")["message"]
    assert coder.shell("echo own > cart.py")[0] == 0
    assert coder.shell("git -c user.name=A -c user.email=a@b stash -q && git stash pop -q")[0] == 0
    assert (coder.sh("cat cart.py")[1], shop.git("show", "stash:cart.py")) == ("own\n", "the operator's")
