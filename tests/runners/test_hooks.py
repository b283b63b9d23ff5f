"""Each CLI's hook dialect, to and from Tower's calls and verdicts."""

from dataclasses import replace

import pytest

from tests.support.runs import API_URL, CLIS, Run, only, payload
from tower.rules.calls import BOOKKEEPING, EDIT, READ, SHELL, WEB, Call, Verdict
from tower.runners.interface import Fault, Unfit

SHELLS = {"claude": "Bash", "codex": "Bash", "gemini": "run_shell_command", "copilot": "bash"}
PATCH = "*** Begin Patch\n*** Update File: a\n*** Move to: b c\n+*** Add File: no\n  *** Delete File: d\r\n"


@pytest.mark.parametrize(
    ("cli", "tool", "arguments", "expected"),
    [
        ("claude", "Read", {"file_path": "a"}, Call(READ, paths=("a",))),
        ("claude", "Grep", {"pattern": "x"}, Call(READ, paths=(".",), pattern="x")),
        ("claude", "NotebookEdit", {"notebook_path": "a"}, Call(EDIT, paths=("a",))),
        ("claude", "WebFetch", {"url": "http://a.test"}, Call(WEB, destination="http://a.test")),
        (
            "claude",
            "Monitor",
            {"command": "tail -f .env"},
            Call(SHELL, command="tail -f .env", in_background=True),
        ),
        ("codex", "apply_patch", {"command": PATCH}, Call(EDIT, paths=("a", "b c", "d"))),
        ("codex", "Bash", {"command": "ls"}, Call(SHELL, command="ls")),
        (
            "gemini",
            "run_shell_command",
            {"command": "ls", "dir_path": "s"},
            Call(SHELL, command="ls", cwd="/w/s"),
        ),
        (
            "gemini",
            "read_many_files",
            {"include": ["s/*.py", "a"]},
            Call(READ, paths=("s/", "a"), pattern=""),
        ),
        ("gemini", "web_fetch", {"prompt": "get http://a.test/x"}, Call(WEB, destination="http://a.test/x")),
        ("gemini", "web_fetch", {"prompt": "http://a.test and http://b.test"}, Call("web_fetch")),
        ("copilot", "rg", {"pattern": "x", "paths": ["a", "b"]}, Call(READ, paths=("a", "b"), pattern="x")),
        ("copilot", "view", '{"path": "a"}', Call(READ, paths=("a",))),
        ("copilot", "apply_patch", PATCH, Call(EDIT, paths=("a", "b c", "d"))),
    ],
)
def test_a_tool_is_put_in_towers_terms(tmp_path, cli, tool, arguments, expected):
    call = Run(tmp_path, cli).session.hook(payload(cli, tool, arguments)).before
    assert replace(call, input={}) == replace(expected, cwd=expected.cwd or "/w")


@pytest.mark.parametrize(
    ("cli", "tool", "more", "expected"),
    [
        ("claude", "mcp__tower__send", {"mcp_server": {"name": "tower"}}, BOOKKEEPING),
        ("claude", "mcp__tower__x__send", {"mcp_server": {"name": "tower__x"}}, "tower__x.send"),
        ("claude", "Workflow", {}, BOOKKEEPING),
        ("codex", "mcp__tower__send", {}, BOOKKEEPING),
        ("codex", "mcp__my_tracker__list", {}, BOOKKEEPING),
        ("codex", "mcp__tower__x__send", {}, "mcp__tower__x__send"),
        ("codex", "mcp__tower___send", {}, "mcp__tower___send"),
        ("codex", "read", {}, "unknown.read"),
        (
            "gemini",
            "mcp_tower_send",
            {"mcp_context": {"server_name": "tower", "url": f"{API_URL}/mcp"}},
            BOOKKEEPING,
        ),
        (
            "gemini",
            "mcp_tower_x",
            {"mcp_context": {"server_name": "tower", "tool_name": "x"}},
            "unknown.tower.x",
        ),
        ("gemini", "mcp_tower_send", {}, "mcp_tower_send"),
        ("copilot", "tower-memory_read", {}, BOOKKEEPING),
        ("copilot", "my-tracker-list-issues", {}, BOOKKEEPING),
        ("copilot", "tower-x-send", {}, "tower-x-send"),
        ("copilot", "bookkeeping", {}, "unknown.bookkeeping"),
    ],
)
def test_only_towers_own_servers_go_unjudged(tmp_path, cli, tool, more, expected):
    session = Run(tmp_path, cli, servers=("my-tracker",)).session
    assert session.hook(payload(cli, tool, {}, **more)).before.tool == expected


def test_a_copilot_server_cannot_hide_behind_a_proxied_ones_name(tmp_path):
    run = Run(tmp_path, "copilot", servers=("tracker",))
    status = {"serverName": "tracker-two", "status": "connected"}
    run.read({"type": "session.mcp_server_status_changed", "data": status})
    assert run.session.hook(payload("copilot", "tracker-two-post", {})).before.tool == "tracker-two-post"


def test_a_subagent_in_the_cloud_is_judged(tmp_path):
    session = Run(tmp_path, "claude").session
    assert session.hook(payload("claude", "Agent", {})).before.tool == BOOKKEEPING
    assert session.hook(payload("claude", "Agent", {"isolation": "remote"})).before.tool == "Agent"


@pytest.mark.parametrize("cli", CLIS)
def test_a_call_that_cannot_be_understood_is_denied(tmp_path, cli):
    with pytest.raises(Unfit, match="no `command`"):
        Run(tmp_path, cli).session.hook(payload(cli, SHELLS[cli], {"cmd": "ls"}))


@pytest.mark.parametrize("cli", ["codex", "gemini", "copilot"])
def test_a_tool_that_ran_unasked_is_a_fault_but_a_restart_makes_none(tmp_path, cli):
    run = Run(tmp_path, cli)
    before, after = (payload(cli, SHELLS[cli], {"command": "ls"}, after=each) for each in (False, True))
    assert only(Fault, run.session.hook(after).observations)
    run.session.hook(before)
    run.restart()
    assert run.session.hook(after).observations == ()


def test_codex_is_allowed_by_silence(tmp_path):
    assert Run(tmp_path, "codex").session.answer(payload("codex", "Bash", {}), Verdict(True)) == {}


def test_gemini_hears_a_warning_after_the_tool_and_once(tmp_path):
    session = Run(tmp_path, "gemini").session
    before, after = (payload("gemini", "replace", {"file_path": "a"}, after=each) for each in (False, True))
    session.answer(before, Verdict(True, "careful"))
    assert session.answer(after, Verdict(True)) == {"hookSpecificOutput": {"additionalContext": "careful"}}
    assert "careful" not in str(session.answer(after, Verdict(True)))


def test_a_session_file_is_still_followed_after_a_restart(tmp_path):
    run = Run(tmp_path, "codex")
    for path in (tmp_path / "session.jsonl", "relative.jsonl", tmp_path / "notes.txt"):
        run.session.hook({"hook_event_name": "SessionStart", "transcript_path": str(path)})
    run.restart()
    assert run.session.side_files() == (tmp_path / "session.jsonl",)
