"""What the CLIs print, for the cases that the tests with the real programs cannot bring about."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.files import put
from tests.support.runs import CLIS, Run, only
from tower.rules.health.blame import Failure
from tower.runners.claude.session import ClaudeSession
from tower.runners.interface import Fault, Finished, Line, Prices, Spent
from tower.runners.sessions.prices import Usage, price
from tower.runners.sessions.tools import result_lines

TYPES = (
    "stream_event assistant user system result rate_limit_event init tool_use tool_result message error "
    "item.started item.completed turn.completed turn.failed command_execution file_change mcp_tool_call "
    "token_usage_record tool.execution_start tool.execution_complete session.error message_start chat"
)
KEYS = (
    "type subtype message content usage event item data stats models modelUsage tokens payload error input "
    "arguments id model input_tokens total_cost_usd mcp_servers changes attributes gen_ai.operation.name"
)
WORDS = st.sampled_from(TYPES.split())
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize("cli", CLIS)
@settings(
    derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
@given(value=VALUES)
def test_an_event_of_any_shape_is_read_without_raising(tmp_path_factory, cli, value):
    run = Run(tmp_path_factory.mktemp(cli), cli)
    events = [dict.fromkeys(KEYS.split(), value) | {"type": kind} for kind in TYPES.split()]
    seen = run.read(*events, "[" * 5000, "not JSON") + run.read(*events, source="side.jsonl")
    assert Line("output", "not JSON") in seen
    assert all(spent.tokens >= 0 for spent in only(Spent, seen))


@pytest.mark.parametrize(("written", "read"), [(rb"\ud83d", "\ud83d"), (b"\xff", "\ufffd")])
def test_a_reply_with_a_broken_character_is_still_read_and_counted(tmp_path, written, read):
    reply = b'{"id": "1", "usage": {"output_tokens": 7}, "content": [{"text": "cut %s"}]}' % written
    line = b'{"type": "assistant", "message": %s}\n\n' % reply
    seen = list(ClaudeSession(tmp_path, Prices()).read("stdout", line))
    assert seen == [Spent(None, 7, estimated=True), Line("message", f"cut {read}")]


def test_a_long_result_is_cut_between_words():
    [line] = result_lines("word " * 399 + "a-long-secret and more")
    assert line.text.endswith("word \n… 22 more characters")
    assert result_lines("\n".join("x" * 20))[0].text.count("\n") == 12


def test_claude_running_one_tool_unasked_is_a_fault_even_after_a_restart(tmp_path):
    run = Run(tmp_path, "claude")
    asked = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": "asked"}
    run.session.hook({"hook_event_name": "PreToolUse", **asked})
    run.restart()

    def ran(use):
        call = {"type": "tool_use", "id": use, "name": "Bash", "input": {}}
        result = {"type": "tool_result", "tool_use_id": use, "content": "a"}
        return run.read(
            {"type": "assistant", "message": {"content": [call]}},
            {"type": "user", "message": {"content": [result]}},
        )

    assert not only(Fault, ran("asked"))
    assert only(Fault, ran("unasked"))


@pytest.mark.parametrize(
    ("cli", "source", "event"),
    [
        (
            "claude",
            "stdout",
            {"type": "system", "subtype": "init", "mcp_servers": [{"name": "tower", "status": "failed"}]},
        ),
        ("gemini", "stderr", "MCP issues detected. Run /mcp list for status."),
        (
            "copilot",
            "stdout",
            {
                "type": "session.mcp_server_status_changed",
                "data": {"serverName": "tower", "status": "failed"},
            },
        ),
    ],
)
def test_a_run_without_towers_tools_is_a_fault(tmp_path, cli, source, event):
    assert only(Fault, Run(tmp_path, cli).read(event, source=source))


def test_a_prompt_that_a_dead_gate_turned_away_is_no_success(tmp_path):
    result = {"type": "result", "is_error": False, "prompt_ending": {"kind": "no_verdict"}}
    assert not Run(tmp_path, "claude").read(result)[-1].ok
    blocked = {"type": "error", "message": "Agent execution blocked: no gate"}
    seen = Run(tmp_path, "gemini").read(blocked, {"type": "result", "status": "success"})
    assert seen[-1] == Finished(False, blocked["message"])


def test_a_subscriptions_limit_gives_its_reset(tmp_path):
    seen = Run(tmp_path, "claude").read(
        {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 2_000_000_000}},
        {"type": "result", "is_error": True, "api_error_status": 429, "result": "limit reached"},
    )
    assert only(Failure, seen) == [Failure("limit reached", 429, 2_000_000_000)]


def test_copilots_credits_are_its_cost(tmp_path):
    run = Run(tmp_path, "copilot")
    span = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 9, "github.copilot.nano_aiu": 2e9}
    assert run.read({"spanId": "1", "attributes": span}, source="spans") == [Spent(0.02, 9, estimated=True)]
    put(
        run.folder / "usage.json",
        '{"totalNanoAiu": 3e9, "modelMetrics": {"m": {"usage": {"inputTokens": 9}}}}',
    )
    assert list(run.session.exited(0)) == [Spent(0.03, 9)]


def test_geminis_thinking_is_output(tmp_path):
    tokens = {"input": 1000, "cached": 0, "output": 10, "thoughts": 990, "total": 2000}
    [spent] = Run(tmp_path, "gemini").read(
        {"id": "1", "model": "gemini-2.5-pro", "tokens": tokens}, source="chat"
    )
    assert (spent.tokens, spent.usd) == (2000, price(Prices(), "gemini-2.5-pro", Usage(1000, output=1000)))


def test_codex_shows_a_command_as_the_agent_wrote_it(tmp_path):
    quoted = r"""/bin/bash -lc "cat <<'EOF'""" + "\n" + r"""\"a\\n "'$5 `b`'"\"" """.strip()
    item = {"id": "item_1", "type": "command_execution", "command": quoted}
    seen = Run(tmp_path, "codex").read({"type": "item.started", "item": item})
    assert only(Line, seen) == [Line("call", "Shell cat <<'EOF'\n\"a\\n $5 `b`\"", "item_1")]


def test_claude_shows_a_subagents_report_without_its_frame(tmp_path):
    framed = "[Subagent hand-back] The report follows:\n  Found\n    it\nagentId: a1\n<usage>1</usage>"
    use = {"type": "tool_use", "id": "a", "name": "Agent", "input": {"description": "Search"}}
    seen = Run(tmp_path, "claude").read(
        {"type": "assistant", "message": {"content": [use]}},
        {"type": "assistant", "message": {"content": [{"text": "Looking"}]}, "parent_tool_use_id": "a"},
        {
            "type": "user",
            "message": {"content": [{"type": "tool_result", "tool_use_id": "a", "content": framed}]},
        },
    )
    assert only(Line, seen) == [
        Line("call", "Agent Search", "a"),
        Line("message", "Looking", parent="a"),
        Line("result", "Found\n  it", "a"),
    ]
