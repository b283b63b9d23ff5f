"""A command's known writes: claims, permits, the operator's checkout and the stash."""

import pytest

FACTORY = """
    [agents]
    coder = { entry = true }
    writer = { entry = true, paths = ["docs/**"] }
    reader = { entry = true, access = "read-only" }
    keeper = { writable = ["notes"] }
    [pipelines.build]
    entry = "coder"
    workspace = "per-itinerary"
    [pipelines.keep]
    entry = "keeper"
    workspace = "per-itinerary"
"""
FILES = {"cart.py": "old", "src/a.py": "old", "src/b.py": "old", "docs/a.md": "old", "notes/a.md": "old"}


@pytest.fixture
def shop(tower):
    return tower(FACTORY, files=FILES).commit_all()


def in_worktree(shop, pipeline="build", agent="coder"):
    shop.send(pipeline)
    return shop.puppet(agent)


def refusal(run, command):
    verdict = run.gate("shell", command=command)
    return "" if verdict["allowed"] else verdict["message"]


def test_a_command_that_changes_a_tracked_file_is_treated_as_an_edit(shop):
    first, second, writer = shop.fly("coder"), shop.fly("coder"), shop.fly("writer")
    first.shell("ln -s docs link; echo > out.log")
    first.shell("sed -i s/old/new/ cart.py; rm -r src link; echo >> out.log")
    assert set(shop.scents()) == {("claimed", name) for name in ("cart.py", "src/a.py", "src/b.py")}
    assert "claimed by coder" in refusal(second, "cd docs && echo x >> ../c*.py")
    assert "only" in refusal(writer, "cp docs/a.md notes")
    assert not refusal(writer, "echo x > docs/a.md; make > out.log")
    assert shop.friction() == {"claim_conflict": 1, "claim_refused_permit": 1}


def test_a_read_only_agent_runs_tests_and_writes_only_outside_the_workspace(shop, tmp_path):
    reader = shop.fly("reader")
    for command in (
        "echo x > new",
        "rm cart.py",
        "git reset --hard",
        "git stash",
        "cd src; git apply /tmp/p",
    ):
        assert "reader is read-only" in refusal(reader, command), command
    for command in (
        f"pytest > {tmp_path}/out 2>&1",
        'cd "$(mktemp -d)" && git init && echo > a',
        "git diff; git stash list",
    ):
        assert not refusal(reader, command), command


def test_a_computed_name_is_not_taken_for_the_factory(shop):
    coder = shop.fly("coder")
    for command in (
        'echo hi > "$LOG"',
        'grep x * factory.toml > "$NAME.toml"',
        'rm -f "$A" ./"$B"',
        "cp /tmp/nothing/* .",
    ):
        assert not refusal(coder, command), command
    assert not shop.scents()
    for command in ("echo > factory.toml", 'F=factory.toml; echo > "$F"', 'rm "$A" *', 'tee "$A" f*.toml'):
        assert "part of the factory" in refusal(coder, command), command


def test_a_worktree_is_warned_of_the_checkout_and_kept_from_what_others_have_there(shop):
    coder, keeper = in_worktree(shop), in_worktree(shop, "keep", "keeper")

    def warning(run, tool, **call):
        verdict = run.gate(tool, **call)
        assert verdict["allowed"]
        return verdict["message"]

    assert f"copy is {coder.cwd}/cart.py" in warning(coder, "edit", path=f"{shop.folder}/cart.py")
    for command in (f"echo > {shop.folder}/notes/a.md", f"git -C {shop.folder} merge tower/x"):
        assert "operator's checkout" in warning(coder, "shell", command=command), command
    assert f"work in {coder.cwd}" in refusal(coder, f"echo > {keeper.cwd}/cart.py")
    assert not warning(coder, "shell", command=f"cp {shop.folder}/cart.py .; git -C {shop.folder} status")
    assert not warning(keeper, "shell", command=f"echo > {shop.folder}/notes/a.md")
    shop.put("src/a.py", "the operator's")
    verdict = keeper.ask_gate("shell", command=f"git -C {shop.folder} reset --hard")
    assert shop.answer("deny")["losses"][0].endswith("src/a.py (uncommitted changes)")
    assert not verdict.result(30)["allowed"]
    shop.git("config", "user.name", "Operator")
    for change in ("user.name A", "--unset user.name", "--remove-section user"):
        assert "git -c" in refusal(coder, f"git config {change}"), change
    assert not refusal(coder, "git config user.name Operator; git config pull.rebase true")
    assert not refusal(coder, "mkdir new && cd new && git init && git config user.name A")
    shop.git("tag", "v1")
    coder.shell("git -c user.name=A -c user.email=a@b commit --allow-empty -m x; git tag mine")
    assert ("shares the tag v1" in refusal(coder, "git tag -d v1"), refusal(coder, "git tag -d mine")) == (
        True,
        "",
    )


def test_each_itinerary_keeps_its_own_stash_entry_and_the_operator_keeps_theirs(shop):
    shop.put("cart.py", "the operator's")
    shop.git("stash")
    first, second = in_worktree(shop), in_worktree(shop)
    assert "nothing to save" in refusal(first, "git stash; make; git stash pop")
    for run in (first, second):
        run.edit("cart.py", run.id)
        assert run.shell("git stash -u")[0] == 0
        run.read("cart.py")
    assert "git stash pop 'stash@{1}'" in refusal(first, "git stash pop")
    first.shell("git stash pop 'stash@{1}'")
    first.read("cart.py")
    second.shell("git stash pop")
    second.shell("git stash; sleep 0; git stash pop")
    waiting = first.ask_gate("shell", command="git stash")
    first.read("cart.py")
    assert not waiting.done()
    assert "not this itinerary's" in refusal(second, "git stash clear")
    assert waiting.result(timeout=30)["allowed"]
    assert [(run.cwd / "cart.py").read_text() for run in (first, second)] == [first.id, second.id]
    assert len(shop.git("stash", "list").splitlines()) == 1


def test_in_a_shared_checkout_an_entry_belongs_to_the_itinerary_that_pushed_it(shop):
    shop.put("cart.py", "the operator's")
    shop.git("stash")
    first, second = shop.fly("coder"), shop.fly("coder")
    first.edit("cart.py", "mine")
    first.shell("git stash")
    first.read("cart.py")
    assert "You have no entry" in refusal(second, "git stash pop")
    assert first.shell("git stash pop")[0] == 0
    assert "You have no entry" in refusal(first, "git stash drop")


def test_shared_git_state_is_not_guarded_with_the_gate_off(tower):
    shop = tower(f"{FACTORY}[taint]\nenabled = false", files=FILES).commit_all()
    shop.put("cart.py", "the operator's")
    shop.git("stash")
    assert not refusal(in_worktree(shop), "git gc --prune=now; git stash pop")


def test_judging_a_stash_runs_none_of_the_repositorys_filters(shop):
    shop.put("cart.py", "the operator's")
    shop.git("stash")
    shop.git("config", "filter.mark.clean", "touch ran; cat")
    shop.git("config", "filter.mark.required", "true")
    shop.put(".gitattributes", "*.py filter=mark")
    coder = shop.fly("coder")
    coder.edit("cart.py", "new")
    assert not refusal(coder, "git stash; git stash pop")
    assert not (shop.folder / "ran").exists()
