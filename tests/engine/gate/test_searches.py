"""A search raises a run by what it shows, as a CLI's hooks report it, and by nothing else."""

import pytest

from tower.runners.sessions import tools

FILES = {
    ".env": "# Database\nPORT=3000\nTOKEN=sk-abcdef123456\n",
    ".gitignore": ".env\n",
    "README.md": "Run with PORT=3000 npm start\n",
    "src/db.py": "# Database\ndef connect(): pass\n",
}
HARMLESS = [
    "git diff",
    "git grep -h Database",
    "grep -rn PORT --include='*.md' .",
    "grep -rh PORT --include='*.md' .",
    "grep -rn PORT --exclude=.env .",
    "grep -rn 'def \\w\\+' . > found",
    "grep -rnE 'connect|class' . --include='*.py' | awk '{print $1}'",
    "mkdir -p out && grep -r 'connect(' .",
    "rg -n 'connect|class' | tr a b",
    "grep -rnE 'connect|class' . | sed -n 1,9p",
    "grep -r -A2 Database src . --exclude=.env",
    "grep -rnE 'connect|class' . ; ls | sed 's/^/ /'",
    "pytest -k cache.key",
]
REVEALING = [
    "grep -rn TOKEN .",
    "grep -rh TOKEN .",
    "grep -rhoE 'sk-[a-z0-9]+' . | sort | uniq -c",
    "grep -rh TOKEN . | sed 's/./& /g'",
    "grep -rh 'TOKENS*' . > found",
    "grep -rhE 'nothing|TOKEN' . > found",
    "rg --hidden -u 'connect|TOKEN' | tr a b",
    "git grep --no-index -h TOKEN",
    "git grep --no-index TOKEN > found",
]


@pytest.fixture
def shop(tower):
    shop = tower("[agents.a]\nentry = true", files=FILES).commit_all()
    shop.put("README.md", FILES["README.md"] + "and wait\n")
    return shop


def label_after(shop, command, **arguments):
    """A script stands in for the CLI, whose results the gate sees."""
    puppet, engine = shop.fly("a"), shop.engine
    run, call = engine.live_runs.runs[puppet.id], tools.runs("command")({"command": command, **arguments})
    shop.inside(lambda: (engine.live_runs.update(run, cli="claude"), engine.run_labels._scopes.clear()))
    assert shop.wait_inside(engine.gate.judge(run, call)).allowed
    result = "It runs in the background." if arguments or "pytest" in command else puppet.sh(command)[1]
    shop.wait_inside(engine.gate.review(run, call, result))
    shop.inside(lambda: engine.live_runs.update(run, cli=None))
    return puppet.label


@pytest.mark.parametrize("command", HARMLESS)
def test_a_secret_that_does_not_show_raises_nothing(shop, command):
    assert label_after(shop, command) == "internal"


@pytest.mark.parametrize("command", REVEALING)
def test_a_secret_that_shows_or_might_raises_the_run(shop, command):
    assert label_after(shop, command) == "private"


@pytest.mark.parametrize(
    "command",
    [
        "grep -r 4111 .",
        "grep -rh password .",
        "grep -rn TOKEN .",
        "git add -N . && git diff; git reset -q",
    ],
)
def test_a_secret_shows_whatever_its_lines_look_like_and_whatever_links_to_it(tower, command):
    shop = tower('[agents.a]\nentry = true\n[taint]\nprivate = ["ledger/**"]', files=FILES).commit_all()
    shop.put("ledger/cards", "4111111111111111\nsrc/db.py:2: the password is hunter2\n")
    (shop.folder / "src/.env").symlink_to("../.env")
    assert label_after(shop, command) == "private"


def test_a_search_in_the_background_is_judged_beforehand(shop):
    assert label_after(shop, "grep -r connect .", run_in_background=True) == "internal"
    assert label_after(shop, "grep -r TOKEN .", run_in_background=True) == "private"


@pytest.mark.parametrize("command", ["cd src && git diff", "git -C src diff"])
def test_a_diff_covers_the_whole_checkout_wherever_it_is_run(shop, command):
    spy = shop.fly("a")
    spy.read(".env")
    spy.edit("README.md", "The token is sk-abcdef123456\n")
    spy.exit()
    assert label_after(shop, command) == "private"
