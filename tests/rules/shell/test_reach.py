"""How far commands reach, and where to."""

import shlex
from pathlib import Path

import pytest

from tests.support.spells import SPELLS
from tower.rules.shell import Reach, analyse
from tower.rules.shell.tables import code, network


def labelled():
    rows = []
    for line in Path(__file__).with_name("commands.txt").read_text().splitlines():
        if line.startswith("== "):
            reach, *destinations = line.split()[1:]
        elif line == ">" or line.startswith("> "):
            rows[-1][0] += "\n" + line[2:]
        elif line and not line.startswith("#"):
            rows.append([line, Reach[reach.upper()], set(destinations)])
    return rows


WRAPPED = [
    "{}",
    "env A=1 {}",
    "timeout -k 1 5s {}",
    "time {}",
    "nice -n 5 {}",
    "nohup {} &",
    "command {}",
    "exec {}",
    "sudo -u me {}",
    "stdbuf -oL {}",
    "ls | xargs -n1 {}",
    "find . -exec {} \\;",
    "uv run {}",
    "poetry run {}",
    "pnpm exec {}",
    "npx {}",
    "git bisect run {}",
    "echo $({})",
    "cat <({})",
    "if true; then ({}); fi",
]


def wrapped(command):
    yield from (wrapper.format(command) for wrapper in WRAPPED)
    yield from (f"{shell} {shlex.quote(command)}" for shell in ("sh -c", "bash -lc", "watch -n 1"))


@pytest.mark.parametrize(("command", "reach", "destinations"), labelled())
def test_a_command_has_its_model_labelled_reach_and_destinations(command, reach, destinations):
    analysis = analyse(command)
    assert analysis.reach == reach, analysis.parts
    assert {host for part in analysis.parts for host in part.destinations} == destinations


@pytest.mark.parametrize("language", SPELLS)
def test_an_ordinary_spell_of_work_is_never_outbound(language):
    assert [command for command in SPELLS[language] if analyse(command).reach == Reach.OUTBOUND] == []


def test_a_network_program_is_outbound_under_any_path_and_wrapper():
    commands = [f"{folder}{name} x" for name in network.NAMES for folder in ("", "./")]
    assert [c for command in commands for c in wrapped(command) if analyse(c).reach < Reach.OUTBOUND] == []


@pytest.mark.parametrize("program", sorted(code.LANGUAGES))
def test_inline_code_that_names_networking_is_outbound_under_any_wrapper(program):
    language = code.LANGUAGES[program]
    switch = language.inline.split()[0]
    assert analyse(f"{program} {switch} 'import json'").reach == Reach.BUILD
    for name in language.networking:
        text = f"import {name}; {name}.go()"
        commands = [*wrapped(f"{program} {switch} '{text}'"), f"{program} - <<E\n{text}\nE"]
        assert [command for command in commands if analyse(command).reach < Reach.OUTBOUND] == []


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("timeout 5 /usr/bin/curl x", ["curl"]),
        ("git -C a push && git status", ["git push"]),
        ("npm i x; npm ci", ["npm install"]),
        ("python3 -m pip install x", ["pip install"]),
        ("uv pip install x", ["uv pip install"]),
        ("python3.11 -c 'import socket; socket.socket()'", ["python -c"]),
        ("gh pr view 1", ["gh pr"]),
        ("eval 'wget x'", ["eval", "wget"]),
        ("PATH=x ls", ["PATH="]),
        ("$x", ["?"]),
        ("'", ["?"]),
    ],
)
def test_an_outbound_part_is_named_as_a_grant_would_cover_it_and_says_why(command, programs):
    parts = [part for part in analyse(command).parts if part.reach == Reach.OUTBOUND]
    assert [part.program for part in parts] == programs
    assert all(part.why for part in parts)


@pytest.mark.parametrize("command", ["", " \n", "# nothing"])
def test_an_empty_command_is_local(command):
    assert analyse(command).parts == ()
    assert analyse(command).reach == Reach.LOCAL
