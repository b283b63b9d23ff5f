"""What a sound file becomes."""

from dataclasses import replace
from pathlib import Path

import pytest

from tower.factory.graph import Join
from tower.factory.loader import load
from tower.factory.model import (
    Agent,
    AllowRule,
    Factory,
    Label,
    Rails,
    Reserve,
    ScentKind,
    Trigger,
    Tuning,
)

SHIPPED = sorted(Path(__file__).parents[2].glob("factories/*/factory.toml"))


def test_the_smallest_factory_has_the_models_own_defaults(factory, tmp_path):
    smallest = factory()
    assert smallest.agents == {"lead": Agent("lead", tmp_path, entry=True, runner="script")}
    assert replace(smallest, agents={}, runners={}) == Factory(
        tmp_path / "factory.toml", tmp_path.name, tmp_path / "prompts"
    )
    assert (smallest.rails, smallest.reserve) == (Rails(24, 20.0, 64, None), Reserve(100.0, 86400))


def test_every_kind_of_table_reaches_the_model(sample):
    result = load(sample)
    factory = result.factory
    assert result.problems == ()
    assert (factory.name, factory.timeout, factory.reserve) == ("café", 1800, Reserve(200, 43200))
    assert factory.rates["small"].output_usd == 6
    assert factory.agents["planner"].mcp["tracker"].headers == {"X-Home": "${HOME}"}
    assert (
        factory.agents["builder"].work_dir == factory.templates["preview"].work_dir == sample.parent / "work"
    )
    assert factory.agents["reviewer"].read_only
    assert factory.pipelines["nightly"].trigger == Trigger("cron", cron="0 2,14 * * *")
    join = factory.routes.leaving("builder", None)["publisher"].join
    assert join == Join(("builder", "reviewer"), "publisher", "all", 3600)
    assert (factory.half_lives[ScentKind.CLAIMED], factory.half_lives[ScentKind.STUCK]) == (300, 1800)
    assert factory.taint.allow == (AllowRule("web", ("*.python.org",), up_to=Label.PRIVATE),)
    assert factory.taint.tools["tracker.search"].outbound is False


def test_a_scoped_route_serves_its_own_pipelines_alone(sample):
    routes = load(sample).factory.routes
    assert [[*routes.leaving("publisher", scope)] for scope in ("nightly", "other", None)] == [
        ["planner"],
        [],
        [],
    ]


def test_of_two_routes_for_one_pair_the_scoped_one_wins(factory):
    route = "[[routes]]\nfrom = 'lead'\nto = 'lead'\n"
    routes = factory(f"{route}{route}pipelines = 'p'\nmode = 'spawn'\n[pipelines.p]\nentry = 'lead'").routes
    assert [routes.leaving("lead", scope)["lead"].spawn for scope in ("p", None)] == [True, False]


@pytest.mark.parametrize("cap", ["'none'", "0"])
def test_the_reserve_can_be_lifted(factory, cap):
    assert factory(f"[reserve]\nfuel_usd = {cap}").reserve.fuel_usd is None


@pytest.mark.parametrize(
    ("of_agent", "of_pipeline", "fuel"),
    [
        ("", "", 20),
        ("fuel_usd = 5", "", 5),
        ("fuel_usd = 5", "fuel_usd = 7", 7),
        ("", "fuel_usd = 'none'", None),
    ],
)
def test_a_pipelines_fuel_outranks_its_entry_agents_and_that_the_default(
    factory, of_agent, of_pipeline, fuel
):
    built = factory(f"[agents.b]\n{of_agent}\n[pipelines.p]\nentry = 'b'\n{of_pipeline}")
    assert built.pipelines["p"].rails.fuel_usd == fuel


LAYERED = """
[defaults]
runner = "r"
model = "small"
effort = "low"
env_from = ["A"]
[runners.r]
cli = "claude"
env_from = ["B"]
[agents.one]
model = "large"
args = ["--deny"]
timeout = "5m"
env_from = ["C", "A"]
mcp.s = { command = ["sh"], env_from = ["D"] }
[agents.two]
[pipelines.p]
entry = "one"
timeout = "10m"
agents.one = { effort = "high", args = ["--more"] }
"""


def test_environment_names_add_up_and_stay_with_their_agent_or_server(factory):
    built = factory(LAYERED, whole=True)
    one, two = built.agents.values()
    assert built.own_env_names(one) == ("A", "C", "B")
    assert built.env_names(one) == ("A", "C", "B", "D")
    assert built.env_names(two) == ("A", "B")


def test_a_pipeline_tunes_an_agent_without_dropping_its_arguments(factory):
    built = factory(LAYERED, whole=True)
    assert built.tuning(built.agents["one"], None) == Tuning("large", "low", None, ("--deny",))
    assert built.tuning(built.agents["one"], "p") == Tuning("large", "high", None, ("--deny", "--more"))


def test_an_agents_timeout_outranks_its_pipelines_and_that_the_default(factory):
    built = factory(LAYERED, whole=True)
    one, two = built.agents.values()
    assert [built.run_timeout(*each) for each in ((one, "p"), (two, "p"), (two, None))] == [300, 600, 3600]


@pytest.mark.parametrize(
    ("command", "cli", "program", "args"),
    [
        ("claude -p", "claude", None, ()),
        ("claude -p {prompt} --output-format=json --max-turns 9", "claude", None, ("--max-turns", "9")),
        ("/opt/codex exec --model {model} -c a=b -", "codex", "/opt/codex", ("-c", "a=b")),
        ("codex exec --json -s workspace-write -", "codex", None, ("-s", "workspace-write")),
        ("copilot -p {prompt} --allow-all-tools --deny-tool=x", "copilot", None, ("--deny-tool=x",)),
        ("gemini --yolo {args}", "gemini", None, ()),
    ],
)
def test_a_written_out_agent_cli_is_read_as_its_preset(factory, command, cli, program, args):
    runner = factory(f"[runners.r]\ncommand = {command.split()}").runners["r"]
    assert (runner.cli, runner.program, runner.command, runner.args) == (cli, program, (), args)


def test_cli_none_keeps_a_command_as_written(factory):
    runner = factory("[runners.r]\ncli = 'none'\ncommand = ['claude', '-p']").runners["r"]
    assert (runner.cli, runner.command) == (None, ("claude", "-p"))


def test_paths_start_from_the_file_and_a_bare_program_is_left_for_path(factory, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    built = factory("[tower]\nwork_dir = '~/w'\nnotify = ['bin/tell', 'a/b']\n[runners.r]\ncommand = ['sh']")
    assert built.agents["lead"].work_dir == Path("/home/someone/w")
    assert (built.notify, built.runners["r"].command) == ((f"{tmp_path}/bin/tell", "a/b"), ("sh",))


def test_stored_sources_give_the_same_factory_after_the_files_have_gone(sample):
    first = load(sample)
    sample.parent.rename(sample.parent.with_name("gone"))
    assert len(first.sources) == 4
    assert load(sample, sources=first.sources).factory == first.factory


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.parent.name)
def test_a_shipped_factory_wants_nothing_but_its_clis_and_keys(path):
    result = load(path)
    assert result.factory
    assert [
        p for p in result.problems if "on PATH" not in p.message and "not set here" not in p.message
    ] == []
