"""What holds for every command: help, mistakes, finding the factory, and the manual."""

import os
import subprocess
import sys
from pathlib import Path

import click
import pytest

from tests.support.tower import COMMAND
from tower import __version__
from tower.cli import group, reach

MANUAL = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")


def every_command():
    for name in group.MODULES:
        command = group.tower.get_command(click.Context(group.tower), name)
        yield name, command
        yield from ((f"{name} {verb}", each) for verb, each in getattr(command, "commands", {}).items())


COMMANDS = dict(every_command())


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_offers_the_factory_option(cli, nowhere, name):
    options, _, example = cli(*name.split(), "--help").out.partition("Example")
    assert f"tower {name}" in example
    assert ("-f, --factory FILE" in options) != (
        name in ("cluster keys", "cluster scheduler", "cluster node")
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_names_the_command_and_each_of_its_options(name):
    section = MANUAL.partition(f"### `tower {name.split()[0]}`\n")[2].partition("\n### ")[0]
    assert section.strip()
    assert " " not in name or f"tower {name}" in section
    for option in COMMANDS[name].params:
        if isinstance(option, click.Option) and not option.hidden and option.name != "factory":
            assert option.opts[-1] in section


def test_the_top_help_gives_each_command_one_whole_line_with_a_beginners_first(cli):
    shown = cli("--help").out.partition("Start here:")[2].partition("  Examples:")[0]
    names = [line[2:].partition(" ")[0] for line in shown.splitlines() if line.startswith("  ")]
    assert names == list(group.MODULES)
    assert names[:3] == ["demo", "init", "tasks"]
    assert "..." not in shown


def test_version(cli):
    assert cli("--version").out == f"tower {__version__}\n"


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("stauts", "did you mean `tower status`?"),
        ("groundstop", "did you mean `tower ground-stop`?"),
        ("approve", "did you mean `tower tasks approve`?"),
        ("tasks add Fix it", "Put quotes around text"),
        ("xyzzy", "`tower --help` lists them"),
        ("missing.toml", "there is no factory at"),
        ("", "`tower init`, or try `tower demo`"),
        ("status", "`tower init`, or try `tower demo`"),
        ("ground-stop", "there is no factory at"),
        ("status --jsno", "--json"),
        ("status -f", "requires an argument"),
        ("ground-stop --release --abort", "not both"),
        ("send", "TARGET"),
        ("send build --flag e2e", "write e2e=true or e2e=false"),
        ("send build --flag e2e=perhaps", "write e2e=true or e2e=false"),
        ("events --since 7w", "is not a duration"),
        ("gate ID yes", "'once', 'session', 'always', 'deny'"),
        ("scents mark claimed x", "'avoid', 'done', 'stuck'"),
        ("demo", "needs a terminal"),
    ],
)
def test_a_mistake_exits_2_and_names_the_fix(cli, nowhere, line, fix):
    said = cli(*line.split(), code=2)
    assert fix in said.err
    assert not said.out
    assert not (nowhere.parent / "state").exists()


@pytest.mark.parametrize("amount", ["0", "nan", "inf", "five", "1.5 --tokens", "-- -1"])
def test_refuel_takes_only_an_amount_above_zero(cli, nowhere, amount):
    (nowhere / "factory.toml").touch()
    assert "above 0" in cli("refuel", "ID", *amount.split(), code=2).err


def test_a_message_that_is_not_utf8_is_refused_and_not_mangled(cli, nowhere):
    assert "not UTF-8" in cli("send", "build", "-", stdin=b"caf\xe9", code=2).err


@pytest.mark.parametrize(
    "line",
    [
        "-f other/a.toml grants revoke ID",
        "grants -f other/a.toml revoke ID",
        "grants revoke ID --factory=other/a.toml",
        "-f missing.toml grants revoke -f other/a.toml ID",
    ],
)
def test_the_factory_may_be_named_anywhere_on_the_line(cli, nowhere, monkeypatch, line):
    monkeypatch.setenv("TOWER_FACTORY", "ignored.toml")
    (nowhere / "other").mkdir()
    (nowhere / "other/a.toml").touch()
    assert f"no engine is running for {nowhere.resolve()}/other/a.toml" in cli(*line.split(), code=4).err


@pytest.mark.parametrize(
    "line",
    [
        "send a",
        "cancel a",
        "retry a",
        "answer a b",
        "refuel a 1",
        "gate",
        "gate a deny",
        "grants",
        "reload",
        "stop",
        "labels clear a",
        "scents mark done a",
        "scents clear a",
        "services start a",
    ],
)
def test_what_needs_an_engine_exits_4_without_one(cli, nowhere, line):
    (nowhere / "factory.toml").touch()
    assert "`tower serve`" in cli(*line.split(), code=4).err


def test_the_screen_is_not_opened_into_a_pipe(cli, nowhere):
    (nowhere / "factory.toml").touch()
    for arguments in ([], ["factory.toml"], ["."]):
        assert "needs a terminal" in cli(*arguments, code=2).err
    assert "a takeover needs a terminal; without one, use `tower tell`" in cli("takeover", "cart", code=2).err


def test_a_bug_is_one_line_unless_a_traceback_is_asked_for(nowhere, monkeypatch, capsys):
    from tower.cli.entry import main

    monkeypatch.setattr(reach, "locate", lambda given: 1 / 0)
    monkeypatch.setattr(sys, "argv", ["tower", "status"])
    assert main() == 1
    assert capsys.readouterr().err.splitlines() == [
        "tower: internal error, ZeroDivisionError: division by zero; TOWER_DEBUG=1 shows where"
    ]
    monkeypatch.setenv("TOWER_DEBUG", "1")
    with pytest.raises(ZeroDivisionError):
        main()


def test_a_reader_that_has_gone_is_not_an_error_to_report():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "completion", "zsh"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_status_starts_without_the_modules_that_are_slow_to_import():
    code = "import sys, tower.cli.entry, tower.cli.reach, tower.cli.status_report; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"click", "typing", "pathlib", "dataclasses"} & set(done.stdout.split())


def test_the_help_starts_without_the_parsers_or_the_engine():
    code = "import sys, tower.cli.group as group; group.dispatch(['-h']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"asyncio", "tomlkit", "tower.factory.loader", "tower.engine"} & set(done.stdout.split())


def test_the_completion_script_completes_commands_in_bash():
    script = """eval "$(tower completion bash)"; COMP_WORDS=(tower gr); COMP_CWORD=1
        _tower_completion tower; echo "${COMPREPLY[@]}" """
    env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["ground-stop", "grants"]
