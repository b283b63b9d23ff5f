import os
import subprocess
from pathlib import Path

from tests.support.waiting import until

PIPELINE = '[pipelines.build]\nentry = "coder"\nworkspace = "per-itinerary"'
GIT = "set -e; export GIT_{AUTHOR,COMMITTER}_{NAME=A,EMAIL=a@localhost}; "
ORDINARY = """
echo 1 > a; git add a; git commit -qm A; git commit -q --amend -m B
git rebase -q main; git merge -q --no-edit packed; git revert --no-edit HEAD -m 1 > /dev/null
git reset -q --hard HEAD^; git cherry-pick loose > /dev/null
echo 2 > a; git stash -q; git stash pop -q; git commit -qam C
git tag mine; git fetch -q . main:refs/remotes/origin/main
git checkout -qb tower/side; git checkout -q -
git worktree add -q --detach /tmp/other; git worktree remove /tmp/other
git -C lib commit -q --allow-empty -m D; git -C lib reset -q --hard HEAD^
"""
REFUSED = (
    "git branch -f loose HEAD",
    "git branch -f packed HEAD",
    "git branch -D loose",
    "git update-ref -d refs/heads/packed",
    "git update-ref refs/heads/main HEAD",
    "git checkout -b feature",
    "git pack-refs --all",
    "git prune",
    "git repack -adq",
    "git -C $main symbolic-ref HEAD refs/heads/loose",
    "git -C $main read-tree --empty",
    "echo > $main/.git/packed-refs",
    "echo > $main/.git/worktrees/theirs/HEAD",
    "echo >> $main/.git/modules/lib/config",
    "echo >> $(git rev-parse --git-dir)/config.worktree",
    "mv $main/.git/refs/heads $main/.git/refs/old",
)


def bash(coder, script):
    return coder.sh(f"bash <<'END'\n{GIT}{script}\nEND")


def test_a_worktrees_run_moves_only_towers_branches_and_its_own_work_is_quiet(confined, tmp_path):
    shop = confined(rest=PIPELINE, files={"cart.py": ""}).commit_all()
    shop.git("clone", "-q", ".", str(tmp_path / "lib"))
    shop.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(tmp_path / "lib"), "lib")
    shop.git("commit", "-qm", "Add lib")

    def commit_on(branch):
        shop.git("checkout", "-qB", branch)
        shop.git("add", str(shop.put(branch, branch)))
        shop.git("commit", "-qm", branch)
        shop.git("checkout", "-q", "main")

    commit_on("packed")
    shop.git("worktree", "add", "-q", "--detach", str(tmp_path / "theirs"))
    itinerary = shop.start().send("build")
    coder = shop.puppet("coder")
    # The operator's git replaces these files while the run lives.
    shop.git("pack-refs", "--all")
    commit_on("loose")
    commit_on("main")
    shop.put("cart.py", "the operator's")
    shop.git("stash", "-q")
    before = shop.git("for-each-ref").splitlines()

    assert bash(coder, ORDINARY) == (0, "")
    assert coder.gate("shell", command="git stash pop")["allowed"]
    for branch in ("loose", "packed"):
        refusal = coder.gate("shell", command=f"git branch -D {branch}")
        assert f"keeps the branch {branch} read-only" in str(refusal)
    assert coder.gate("shell", command="git branch -D missing")["allowed"]
    assert coder.sh("git stash list") == (0, "")
    attempts = "".join(f"if ({command}) 2> /dev/null; then echo '{command}'; fi\n" for command in REFUSED)
    assert bash(coder, f"main={shop.folder}\n{attempts}") == (0, "")
    assert coder.sh("git log -1 --format=%s") == (0, "C\n")
    coder.sh("git gc --prune=now")
    assert shop.git("show", "stash:cart.py") == "the operator's"
    coder.sh("echo 3 > a; git symbolic-ref $(git symbolic-ref HEAD) refs/heads/loose")
    coder.exit()
    branch = shop.ended(itinerary)["branch"]
    after = shop.git("for-each-ref").splitlines()
    assert [line for line in after if "/tower/" not in line] == [
        line for line in before if "/tower/" not in line
    ]
    assert shop.git("show", f"{branch}:a").strip() == "3"


def test_commits_are_signed_through_the_ssh_agent_that_env_from_names(confined, tmp_path_factory):
    key, socket = Path(os.environ["HOME"], ".ssh/id_ed25519"), tmp_path_factory.mktemp("s") / "a"
    key.parent.mkdir()
    (link := key.with_name("agent")).symlink_to(socket)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    agent = subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL)
    try:
        env = {"SSH_AUTH_SOCK": str(link)}
        until(
            lambda: subprocess.call(["ssh-add", "-q", key], env=os.environ | env) == 0, "ssh-agent to listen"
        )
        coder = confined('env_from = ["SSH_AUTH_SOCK"]', env=env).commit_all().start().fly("coder")
        for named in (key, f"{key}.pub"):
            sign = f"git -c gpg.format=ssh -c user.signingKey={named} commit -qS --allow-empty -m Signed"
            assert bash(coder, sign) == (0, "")
            assert "BEGIN SSH SIGNATURE" in coder.sh("git cat-file commit HEAD")[1]
        assert coder.sh(f"cat {key}")[0]
    finally:
        agent.kill()
        agent.wait()
