import stat
import tomllib

import pytest

from tests.support.runs import API_URL, TOKEN, Run, only
from tower.factory.model import McpFlag, Tuning
from tower.runners.interface import Line, Spent


def test_every_placeholder_is_filled(tmp_path):
    command = ("x", "{factory_dir}", "{name}", "{prompt}", "{model}", "{effort}", "{context}", "{args}", "-")
    run = Run(tmp_path, command=command, tuning=Tuning("m", "e", "c", ("-a", "-b")))
    prompt = str(tmp_path / "instructions.md")
    assert run.argv == ("x", str(tmp_path), "builder", prompt, "m", "e", "c", "-a", "-b", "-")


def test_arguments_with_no_place_go_at_the_end(tmp_path):
    run = Run(tmp_path, command=("x",), args=("-r",), tuning=Tuning(args=("-a",)))
    assert run.argv == ("x", "-r", "-a")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (("x",), "x --mcp @FILE"),
        (("x", "{mcp}", "-"), "x --mcp @FILE -"),
        (("x", "--mcp", "{mcp}"), "x --mcp @FILE"),
        (("x", "--servers={mcp}"), "x --servers=@FILE"),
    ],
)
def test_the_mcp_key_names_the_configuration_once(tmp_path, command, expected):
    run = Run(tmp_path, command=command, mcp=McpFlag("--mcp", prefix="@"))
    assert " ".join(run.argv) == expected.replace("FILE", str(run.folder / "mcp.json"))


def test_the_configuration_is_private_and_lists_proxied_servers(tmp_path):
    run = Run(tmp_path, command=("x",), mcp=McpFlag("--mcp"), servers=("tracker",))
    assert run.written("mcp.json")["mcpServers"]["tracker"] == {
        "type": "http",
        "url": f"{API_URL}/mcp/tracker",
        "headers": {"Authorization": f"Bearer {TOKEN}"},
    }
    assert stat.S_IMODE((run.folder / "mcp.json").stat().st_mode) == 0o600


def test_the_configuration_can_be_codex_toml(tmp_path):
    run = Run(tmp_path, command=("x",), mcp=McpFlag("--config", "codex_toml"))
    servers = tomllib.loads((run.folder / "mcp.toml").read_text())["mcp_servers"]
    assert servers == {"tower": {"url": f"{API_URL}/mcp", "bearer_token_env_var": "TOWER_TOKEN"}}


def test_a_block_of_output_is_one_line_of_the_transcript(tmp_path):
    run = Run(tmp_path, command=("x",))
    assert run.read("a", "", "b") == [Line("output", "a\n\nb")]
    assert run.read({"total_cost_usd": 1}, source="stderr") == [Line("stderr", '{"total_cost_usd": 1}')]


def test_cost_is_a_running_total_that_never_falls(tmp_path):
    run = Run(tmp_path, command=("x",))
    assert only(Spent, run.read({"total_tokens": 5})) == [Spent(None, 5)]
    assert only(Spent, run.read({"total_cost_usd": 0.1}, '50%\r{"total_cost_usd": 0.2}')) == [Spent(0.2, 5)]
    assert only(Spent, run.read({"total_cost_usd": 0.0})) == []


@pytest.mark.parametrize(
    "value", ["-1", "NaN", "Infinity", "1e999", "true", '"3"', "null", "9" * 5000, "[" * 100_000], ids=len
)
def test_a_bad_figure_is_ignored_and_loses_no_good_one(tmp_path, value):
    bad = f'{{"total_cost_usd": {value}, "total_tokens": {value}}}'
    assert only(Spent, Run(tmp_path, command=("x",)).read(bad, {"total_cost_usd": 0.5}, bad)) == [Spent(0.5)]


def test_bytes_that_are_not_text_lose_no_figure(tmp_path):
    session = Run(tmp_path, command=("x",)).session
    assert only(Spent, session.read("stdout", b'{"a": "\xff", "total_cost_usd": 2}')) == [Spent(2.0)]
