"""What a factory's keys make of programs that Tower does not know."""

from pathlib import Path

import pytest

from tower.factory.model import AllowRule, Label, ProgramLists, TaintPolicy
from tower.rules.gate import Held, Passed, judge
from tower.rules.shell import Reach, analyse
from tower.rules.shell.classing import ProgramPolicy, classed
from tower.rules.shell.tables import network, outward
from tower.rules.uses import shell_uses


def labelled():
    rows = []
    for line in Path(__file__).with_name("presumed.txt").read_text().splitlines():
        if line.startswith("== "):
            passes = line[3:]
        elif line.startswith("> "):
            rows[-1][0] += "\n" + line[2:]
        elif line and not line.startswith("#"):
            rows.append([line, passes])
    return rows


def judged(command, builds=False, **lists):
    return classed(analyse(command), ProgramPolicy(builds, ProgramLists(**lists)), lambda part: part.reach)


def held(command, builds=False, **lists):
    return [part.program for part in judged(command, builds, **lists).parts if part.reach is Reach.OUTBOUND]


@pytest.mark.parametrize(("command", "passes"), labelled())
def test_a_command_passes_as_it_is_model_labelled(command, passes):
    expected = {"always": [False, False], "build": [True, False], "never": [True, True]}[passes]
    assert [bool(held(command, builds)) for builds in (False, True)] == expected, analyse(command).parts


@pytest.mark.parametrize("wrapper", ["", "wrap", "wrap -v run --", "mise exec --", "conda run"])
def test_no_network_program_passes_as_a_build(wrapper):
    programs = (network.NAMES | outward.PROGRAMS) - (outward.EVERYDAY if "wrap" in wrapper else set())
    assert [name for name in programs if not held(f"{wrapper} {name} x", builds=True)] == []


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("uv run doctl account get", "doctl"),
        ("uv run mytool deploy", "mytool deploy"),
        ("bundle exec cap production deploy", "cap deploy"),
        ("pnpm exec semantic-release", "semantic-release"),
        ("yarn cdk diff", "cdk"),
        ("pnpm run deploy:prod", "pnpm run deploy:prod"),
        ("npm run deploy", "npm run deploy"),
        ("./node_modules/.bin/surge dist", "./node_modules/.bin/surge"),
        ("./gradlew --no-daemon publishToSonatype", "./gradlew publishToSonatype"),
        ("bash scripts/deploy.sh", "scripts/deploy.sh"),
        ("make -j2 deploy", "make deploy"),
    ],
)
def test_a_build_that_says_it_deploys_is_held_only_where_words_are_judged(command, program):
    assert held(command, builds=True) == [program]
    assert held(command, builds=True, build=(program,)) == []
    assert held(command) == []


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("mise exec -- curl https://example.com", "mise"),
        ("mise run test", "mise"),
        ("conda run -n dev git push", "conda run"),
        ("npx --no-install frobnicate", "npx"),
        ("deno eval 'console.log(1)'", "deno eval"),
        ("python -c 'import urllib3'", "python -c"),
    ],
)
def test_a_rule_for_a_wrapper_covers_what_it_runs_and_nothing_beside_it(command, program):
    def verdict(text, *rules):
        return type(judge(TaintPolicy(allow=rules), "a", Label.PRIVATE, shell_uses(text, judged(text))))

    rule = AllowRule("shell", programs=(program,), up_to=Label.PRIVATE)
    assert verdict(command, rule) is Passed
    assert verdict(command) is Held
    assert verdict(f"{command}; curl https://example.com", rule) is Held


def test_a_wrapper_is_held_as_itself_until_it_is_trusted_and_then_what_it_runs_is():
    assert held("wrap git pull") == ["wrap"]
    assert held("wrap git pull", local=("wrap",)) == ["git pull"]
    assert held("wrap gh pr list", builds=True) == ["gh pr"]


@pytest.mark.parametrize(
    ("command", "lists", "reach"),
    [
        ("mytool check", {"local": ("my*",)}, Reach.LOCAL),
        ("mytool check", {"build": ("mytool",)}, Reach.BUILD),
        ("mytool sync", {"build": ("mytool",)}, Reach.BUILD),
        ("mytool --host db", {"build": ("mytool",)}, Reach.OUTBOUND),
        ("mytool https://example.com", {"local": ("mytool",)}, Reach.LOCAL),
        ("docker build .", {"build": ("docker build",)}, Reach.BUILD),
        ("docker push a", {"build": ("docker build",)}, Reach.OUTBOUND),
        ("mytool check", {"local": ("mytool",), "outbound": ("mytool",)}, Reach.OUTBOUND),
        ("make ship", {"outbound": ("make",)}, Reach.OUTBOUND),
        ("./bin/ship", {"outbound": ("ship",)}, Reach.OUTBOUND),
        ("'", {"local": ("*",)}, Reach.OUTBOUND),
    ],
)
def test_a_listed_program_has_the_reach_of_its_list(command, lists, reach):
    assert judged(command, **lists).reach is reach
