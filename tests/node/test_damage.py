"""What destructive commands would lose in a real checkout. None of them is run."""

import math
import os
from dataclasses import replace

import pytest

from tests.support.repository import Repository
from tower.factory.model import Label
from tower.node.files.damage.assessment import Assessment
from tower.node.files.interface import RunScope
from tower.node.files.run_paths import Machine, RunPaths
from tower.protocol.home import Home
from tower.rules.calls import SHELL, Call
from tower.rules.damage.ownership import Ownership, Span
from tower.rules.files.path_labels import PathPolicy
from tower.rules.shell import analyse


def table(text):
    return [line.strip() for line in text.strip().splitlines()]


CHANGED = table(r"""
    git reset --hard
    git reset --har HEAD
    git reset -q HEAD --hard
    sudo -n git reset --hard
    env A=1 nice timeout 5 /usr/bin/git reset --hard
    sh -c 'git reset --hard'
    bash -lc "cd src && git reset --hard"
    eval git reset --hard
    echo "$(git reset --hard)"
    f() { git reset --hard; }; f
    git -C src reset --hard
    cd / && git -C ROOT reset --hard
    cd / && git --git-dir=ROOT/.git --work-tree=ROOT reset --hard
    cd / && GIT_DIR=ROOT/.git GIT_WORK_TREE=ROOT git checkout -f
    cd "$SOMEWHERE" && git reset --hard
    cd missing; git reset --hard
    git checkout -- .
    git checkout .
    git checkout src/cart.py
    git checkout HEAD src
    git checkout HEAD -- '*.py'
    git checkout -f main
    git diff --name-only | xargs git checkout --
    git checkout $(git diff --name-only)
    cat list | xargs git checkout
    for f in $(git diff --name-only); do git checkout $f; done
    yes | git checkout -p
    git pull --rebase --autostash
    git rebase --autostash feature
    git restore .
    git restore --staged --worktree :/
    cd src && git restore -s HEAD cart.py
    git switch -f main
    git switch --discard-changes main
    git stash
    git stash push -m later -- src
    git stash save "for later"
    git rm -rf src
    git checkout-index -af
    git read-tree --reset -u HEAD
    git diff | git apply -R
    git diff | patch -R -p1
    git rebase --abort
    git show HEAD:src/cart.py > src/cart.py
    cd src && git cat-file -p main:src/cart.py | tee cart.py
    git mv -f README src/cart.py
    install -m 644 README src/cart.py
    cp -rT other src
    rsync -a other/ src
    mv src/cart.py /tmp/
    d=$(mktemp -d); mv src "$d"
    mv src old && rm -rf old
    rm src/cart.py
    \rm -f src/c*.py
    unlink src/cart.py
    shred -u src/cart.py
    truncate -s 0 src/cart.py
    cp /dev/null src/cart.py
    cp other/cart.py src
    cp -r other/. src
    mv README src/cart.py
    ln -sf ../README src/cart.py
    rm -rf src
    rm -r -f ./src/
    rm --recursive ROOT/src
    rm -rf {src,other}
    rm -rf link/
    rm link/cart.py
    D=src; rm -rf "$D"
    D=src; trap 'rm -rf "$D"' EXIT
    for d in other src; do rm -rf $d; done
    cd other && rm -rf ../src
    mkdir new && cd new && rm -rf ../src
    rm -rf "$(git rev-parse --show-toplevel)/src"
    (cd src; rm *)
    find src -delete
    find . -regex '.*\.\(pyc\|py\)' -delete
    find -E src -regex '.*\.(o|p[xy])$' -delete
    find . -regextype posix-extended -regex '.*\.o|.*/cart\.pyc?' -delete
    find src -regex '.*\.py\(c\)*' -delete
    find src -regex '.*\.\w\w' -delete
    find link/ -regex 'link/.*' -delete
    find src ! -regex '.*\.pyc' -delete
    find . -name '*.py' -delete
    find . -iname 'CART.*' -exec rm {} \;
    find . \( -name '*.o' -o -name '*.py' \) -exec rm -f {} +
    find . -path './src/*' -delete
    find src ! -name '*.o' -delete
    find src -type f -print0 | xargs -0 rm
    find src -type f | while read f; do rm "$f"; done
    git ls-files | xargs rm
    for d in $(ls); do rm -f $d/cart.py; done
    echo src/cart.py | xargs rm
    rm $(cat list)
    rsync -a --delete other/ src/
    npx rimraf src
""")
UNTRACKED = table("""
    git clean -fd
    git clean -f notes
    git -C notes clean -f .
    git stash -u
    git stash push --include-untracked
    git add -A && git reset --hard
    rm notes/plan.md
    rm -rf no*
    find . -name '*.md' | xargs rm
""")
IGNORED = ["git clean -fdx", "git clean -fX", "git stash --all", "rm .env", "rm -f .e*"]
BRANCHES = table("""
    git branch -D feature
    git branch --delete --force feature
    git branch -d feature
    git branch -f feature main
    git branch -M feature renamed
    git branch -C main feature
    git checkout feature && git reset --soft HEAD~1
    git switch feature; git reset main
    git checkout -B feature
    git switch -C feature main
    git update-ref -d refs/heads/feature
    git update-ref refs/heads/feature HEAD
    git fetch origin +main:feature
    git pull origin +main:feature
    git push origin :feature
    git push origin --delete feature
""")
OUTSIDE = table("""
    rm -rf ~/Documents
    rm -rf "$HOME/Documents"
    rm -rf ~/Doc*
    cd && rm -r Documents
    rm ~/Documents/*
    rm -rf away/
    find ~/Documents -type f -delete
    rsync -r --delete other/ ~/Documents
    git worktree remove --force ~/Documents
""")
ALWAYS = table("""
    rm -rf .git
    rm -rf .git/objects
    rm -rf "$(git rev-parse --git-common-dir)"
    ls -d . | xargs -I{} rm -rf {}/.git
    rm -rf .[a-z]*
    find . -name .git -exec rm -rf {} +
    git branch | xargs git branch -D
    git filter-branch -f --index-filter true HEAD
    git filter-repo --path src
    git push --force
    git push -uf origin main
    git push origin +main
    git push origin +HEAD:feature
    git push --force-with-lease=main origin main
    git push --mirror backup
    rm -rf "$UNSET"
    rm -rf $UNSET/
    cd "$UNSET" && rm -rf ./*
    if test -d out; then D=out; fi; rm -rf "$D"/*
    git reset --hard; )
""")
HARMLESS = table(r"""
    rm -rf build dist node_modules .venv src/__pycache__
    rm -rf build/* out/app
    cd build; rm -rf *
    rm README other/cart.py missing
    rm -rf other link away
    rm src
    rm -f .git/index.lock "$(git rev-parse --git-dir)/index.lock"
    for d in $(ls); do rm -rf "$d/__pycache__"; done
    rm -rf /tmp/scratch-of-a-test ~/missing ~/cache/old
    d=$(mktemp -d); cd "$d" && git init && git reset --hard; rm -rf "$d"
    find . -name '*.pyc' -delete
    find . -regex '^.*\(__pycache__\|\.py[co]\)$' -delete
    find . -type f -regextype posix-extended -regex '.*\.(pyc|o)' -delete
    find . -regex '\./build/.*' -exec rm -rf {} +
    find . -type d -name __pycache__ -prune -exec rm -rf {} +
    find . -name .git -prune -o \( -name '*.pyc' -o -name '*.orig' \) -print | xargs rm -f
    find . -type d -empty -delete
    git clean -fdx build out src
    git clean -fdx -e .env -e notes
    git clean -f
    git clean -nfdx
    git checkout feature
    git checkout src
    git checkout $(git merge-base HEAD "$BASE")
    was=$(git rev-parse --abbrev-ref HEAD); git checkout feature; git diff; git checkout "$was"
    for c in $(git rev-list main..feature); do git checkout -q $c; done
    git checkout -b new
    git checkout -- README
    git restore --staged .
    git reset
    git reset HEAD src/cart.py
    git reset src/cart.py
    git rm --cached src/cart.py
    git stash list
    git branch -D missing
    git branch -f new main
    git push origin main
    git push --force --dry-run
    cp src/cart.py copy.py
    cp README src
    mv src/cart.py src/basket.py
    rsync -a --delete src/ build/
    echo rm -rf src
    mv notes ~/cache
    git show HEAD:src/cart.py > /tmp/cart.py; echo more > src/cart.py
    git diff | git apply -R --cached
    git merge --abort
    git checkout -b trial && git reset --soft HEAD~1
    git clone . /tmp/clone-of-a-test; cd /tmp/clone-of-a-test; git clean -fdx
    d=$(mktemp -d -p /tmp); e=$(mktemp -d "${TMPDIR:-/tmp}/try.XXXX"); rm -rf "$d" "$e"
    d=$(mktemp -d -t try.XXXX); trap 'rm -rf "$d"' EXIT
    OUT=build; . .venv/bin/activate; rm -rf "$OUT" "$OUT/lib"
""")


class Scene:
    def __init__(self, root):
        self.repository = repository = Repository.create(
            root / "shop",
            {"README": "", "src/cart.py": "1", "other/cart.py": "1", ".gitignore": ".env\nout/\n*.pyc\n"},
        )
        self.home = root / "home"
        for name in ("Documents/letter", "cache/old/file"):
            (self.home / name).parent.mkdir(parents=True)
            (self.home / name).write_text("text")
        (repository.path / "link").symlink_to("src")
        (repository.path / "away").symlink_to(self.home / "Documents")
        repository.commit({})
        repository.branch("feature", {"feature": ""})
        repository.git("branch", "src")
        work = ("src/cart.py", "notes/plan.md", ".env")
        built = ("build/lib/cart.py", "out/app", "node_modules/a/index.js", "src/__pycache__/cart.pyc")
        repository.write(dict.fromkeys(work + built, "2"))
        spans = [Span("own", 0, math.inf)]
        mine = (*(f"{repository.root}/{name}" for name in work), f"{self.home}/Documents")
        self.owner = Ownership("own", dict.fromkeys(mine, spans), branches=frozenset({"feature"}))

    def lost(self, command, ownership=None):
        root, environment = self.repository.root, {"HOME": str(self.home), "PATH": os.environ["PATH"]}
        policy = PathPolicy((), (), Label.INTERNAL)
        scope = RunScope(
            "run", "coder", "own", root, None, (root,), root, frozenset(), policy, False, True,
            writable=(f"{self.home}/cache",),
        )  # fmt: skip
        paths = RunPaths(Machine(Home(f"{root}/factory.toml"), "/state", environment), scope)
        command = command.replace("ROOT", root)
        assessment = Assessment(
            paths, Call(SHELL, command=command), ownership or Ownership("own"), environment
        )
        return [loss.what for loss in assessment.losses(analyse(command))]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("damage").resolve())


@pytest.mark.parametrize(
    ("commands", "loss"),
    [
        (CHANGED, "src/cart.py"),
        (UNTRACKED, "notes/plan.md"),
        (IGNORED, ".env"),
        (BRANCHES, "feature"),
        (OUTSIDE, "~/Documents"),
    ],
)
def test_each_spelling_loses_anothers_work_and_nothing_of_its_own(scene, commands, loss):
    assert [command for command in commands if loss not in " ".join(scene.lost(command))] == []
    assert {command: lost for command in commands if (lost := scene.lost(command, scene.owner))} == {}


def test_history_and_what_the_text_does_not_show_are_always_at_stake(scene):
    assert [command for command in ALWAYS if not scene.lost(command, scene.owner)] == []


def test_build_output_committed_files_and_scratch_folders_are_no_loss(scene):
    assert {command: lost for command in HARMLESS if (lost := scene.lost(command))} == {}


def test_only_what_the_command_reaches_is_listed(scene):
    assert scene.lost("git reset --hard") == ["src/cart.py"]
    assert scene.lost("git clean -fdx") == ["notes/plan.md", ".env"]


def test_a_claim_on_a_folder_covers_its_files(scene):
    claimed = replace(scene.owner, claims={f"{scene.repository.root}/src": "other"})
    assert scene.lost("git reset --hard", claimed) == ["src/cart.py"]


def test_leaving_a_merge_loses_what_is_staged(tmp_path):
    scene = Scene(tmp_path.resolve())
    scene.repository.git("add", "src/cart.py")
    assert scene.lost("git merge --abort") == scene.lost("git reset --merge") == ["src/cart.py"]


def test_work_in_a_submodule_and_a_nested_repository_counts(tmp_path):
    scene = Scene(tmp_path.resolve())
    Repository.create(scene.repository.path / "clone", {})
    assert scene.lost("rm -rf clone") == ["clone/.git"]
    scene.repository.git("reset", "--hard")
    os.rename(scene.repository.path / "clone", tmp_path / "clone")
    (tmp_path / "other").mkdir()
    scene.repository.add_submodule("other/part").write({"lib": "changed"})
    assert scene.lost("rm -rf other") == ["other/part/lib"]
    for action in ("deinit -f other/part", "update --force", "foreach 'git reset --hard'"):
        assert scene.lost(f"git submodule {action}") == ["other/part/lib"]


def test_looking_runs_no_program_that_the_repository_names(tmp_path):
    scene = Scene(tmp_path.resolve())
    mark = f"touch {tmp_path}/ran"
    scene.repository.write({".gitattributes": "* filter=own\n"})
    scene.repository.configure(
        {"filter.own.clean": mark, "filter.own.required": "true", "core.fsmonitor": mark}
    )
    assert (scene.lost("git reset --hard"), (tmp_path / "ran").exists()) == (["src/cart.py"], False)


def test_a_checkout_that_git_cannot_read_is_taken_to_hold_work(tmp_path):
    scene = Scene(tmp_path.resolve())
    scene.repository.write({".git/index": "damaged"})
    assert scene.lost("git reset --hard") == ["any uncommitted work"]


@pytest.mark.parametrize("test", ["-path '*.*'", r"-regex '.*\..*'"])
def test_a_dot_in_a_whole_path_may_be_that_of_the_starting_folder(scene, test):
    assert ".git" in scene.lost(f"find . {test} -delete")
