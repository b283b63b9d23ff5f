"""What commands are known to change, and what they may do with the git state that worktrees share."""

from dataclasses import replace

import pytest

from tower.rules.shell import analyse, shared_git
from tower.rules.shell.shared_git import StashEntry, StashUse

CHANGES = {
    "echo x > a; tee -a b; sed -i s/x/y/ c": "a b c",
    "cd sub; touch a": "sub/a",
    "cd /tmp/x; echo > a": "/tmp/x/a",
    'echo > "logs/$NAME.log"': "logs",
    "cp a b": "b b/a",
    "cp /tmp/x/*.py src/": "src src/",
    "chmod +x a; chmod -x b; mkdir -m 700 c": "a b c",
    "find src -name '*.py' | xargs sed -i s/x/y/": "src",
    "find src -delete": "src",
    "tar xf a.tar -C out; unzip -d in a.zip; gzip b": "out in b",
    "patch -p1 <<E\n--- a/x.py\n+++ b/x.py\nE": "x.py",
    "git apply <<E\n--- /dev/null\n+++ b/x.py\nE": ". x.py",
    "git -C sub reset --hard": "sub",
    "git checkout a.py": ". a.py",
    "git worktree add -b new /tmp/x": "/tmp/x",
    **dict.fromkeys(("git stash", "git commit -n -m x", "git clean -fd", "git tag v1", "ruff format"), "."),
    **dict.fromkeys(("cargo fmt", "go fmt ./...", "prettier --ignore-path .gitignore --write ."), "."),
    "ruff format --config pyproject.toml a.py; eslint -c rules.json --fix b.js": "a.py b.js",
    "isort --check-only .; isort -c a.py; ruff format --help; cargo fmt -- --check": "",
    "git branch --format '%(refname)'; git tag --sort refname; git checkout-index -a --prefix=/tmp/x/": "",
    'echo > "$LOG"; cd "$THERE" && rm a && git reset': "",
    "pytest 2>&1 >/dev/null; tar tf a.tar; gzip -c a; patch --dry-run; ruff format --check; ruff check": "",
    "git stash list; git stash show -p; git clean -nd; git apply --check a; git rm -n a; git reflog": "",
    "git branch -a; git tag -l 'v*'; git branch --contains a; git config user.name; git worktree list": "",
}


@pytest.mark.parametrize(("command", "changed"), CHANGES.items())
def test_what_a_command_is_known_to_change(command, changed):
    assert {change.path for change in analyse(command).changes} == set(changed.split())


@pytest.mark.parametrize(
    ("command", "stack", "passes"),
    [
        ("git stash pop", "", True),
        ("git stash pop", "own other", True),
        ("git stash pop; git stash drop", "own other", False),
        ("git stash pop -q 'stash@{1}'", "other own", True),
        ("git stash drop 1", "own other", False),
        ('git stash drop "$WHICH"', "own other", False),
        ("git stash apply", "other", False),
        ("git stash apply 'stash@{0}'", "other", True),
        ("git stash branch new", "other own", False),
        ("git stash -m pop; make; git stash pop", "other", True),
        ("git stash; git stash drop 1", "other own", False),
        ("git stash clear", "own", True),
        ("git stash clear", "own other", False),
        ("git update-ref -d refs/stash", "other", False),
        ("git reflog expire --expire=now --all", "other", False),
    ],
)
def test_a_command_reaches_only_its_own_stash_entries(command, stack, passes):
    steps = tuple(replace(shared_git.stash_step(call), is_sure=True) for call in analyse(command).git_calls)
    entries = tuple(StashEntry(owner, 0, "main") for owner in stack.split())
    use = StashUse("/r", "main", steps, entries, 0, is_brief=True, switches_branch=False)
    assert (shared_git.stash_objection(use, {"own"}) is None) == passes


@pytest.mark.parametrize(
    ("command", "refused"),
    [
        ("git gc", False),
        ("git gc --prune=now", True),
        ("git prune", True),
        ("git reflog expire --expire=now HEAD", False),
        ("git reflog delete 'main@{1}'", True),
        ("git config user.name Me", True),
        ("git config set user.name Me", True),
        ("git config unset user.name", True),
        ("git config rename-section user old", True),
        ("git config user.name Operator", False),
        ("git config user.email me@localhost", False),
        ("git config --worktree user.name Me", False),
        ("git remote remove origin", True),
    ],
)
def test_what_a_worktree_may_do_to_shared_state(command, refused):
    (call,) = analyse(command).git_calls
    assert (
        bool(shared_git.worktree_objection(call, lambda key: ["Operator"] * (key == "user.name"))) == refused
    )
