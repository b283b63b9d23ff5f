"""Codex, Gemini and Copilot resuming, without the CLIs. tests/agents/test_conversations.py runs them."""

import json
import os

import pytest

from tests.support.files import put
from tests.support.runs import Run, only
from tower.runners.interface import Conversation, Conversing, Line, Spent

ID = "0cb916db-26aa-40f2-86b5-1ba81b225fd2"
BEFORE, AFTER = "2020-01-01T00:00:00.000Z", "2999-01-01T00:00:00.000Z"
FILES = {
    "codex": (f"home/.codex/sessions/2020/01/01/rollout-2020-{ID}.jsonl", {"payload": {"id": ID}}),
    "gemini": (f"kept/chats/session-2020-{ID[:8]}.jsonl", {"sessionId": ID}),
    "copilot": (f"home/.copilot/session-state/{ID}/events.jsonl", {"data": {"sessionId": ID}}),
}


def resumed(root, cli, **runner):
    return Run(root, cli, plan={"conversation": Conversation(root / "kept", ID)}, **runner)


def codex_records(when):
    usage = {"response_id": when, "usage": {"input_tokens": 100}}
    return [{"type": "token_usage_record", "payload": usage}, {"type": "compacted"}]


def gemini_records(when):
    summary = {"id": f"summary {when}", "content": "Got it. Thanks for the additional context!"}
    return [{"id": when, "tokens": {"input": 100, "total": 100}}, summary]


def copilot_records(when):
    data = {"success": True, "compactionTokensUsed": {"inputTokens": 100}}
    return [{"type": "session.compaction_complete", "id": when, "data": data}]


@pytest.mark.parametrize(
    ("cli", "records"), [("codex", codex_records), ("gemini", gemini_records), ("copilot", copilot_records)]
)
def test_earlier_runs_records_are_neither_charged_nor_shown(tmp_path, cli, records):
    dated = [each | {"timestamp": when} for when in (BEFORE, AFTER) for each in records(when)]
    seen = resumed(tmp_path, cli).read(*dated, source="side.jsonl")
    assert ([each.tokens for each in only(Spent, seen)], len(only(Line, seen))) == ([100], 1)


@pytest.mark.parametrize(("saved", "charged"), [((1, 3), [(0.02, 200)]), ((), []), ((1, 0), [])])
def test_copilots_totals_count_only_if_the_last_run_saved_them(tmp_path, saved, charged):
    def totals(credits):
        return {
            "totalNanoAiu": credits * 1e9,
            "modelMetrics": {"m": {"usage": {"inputTokens": credits * 100}}},
        }

    run = resumed(tmp_path, "copilot")
    killed = {"type": "session.usage_record"}
    ends = (
        {"timestamp": BEFORE} | ({"data": {"accountingSnapshot": totals(each)}} if each else killed)
        for each in saved
    )
    run.read(*ends, {"timestamp": AFTER, "data": {"accountingSnapshot": totals(5)}}, source="events.jsonl")
    put(run.folder / "usage.json", json.dumps(totals(5)))
    assert [(each.usd, each.tokens) for each in run.session.exited(0)] == charged


def test_copilots_conversation_is_its_first_session_even_for_the_next_engine(tmp_path):
    run = Run(tmp_path, "copilot")
    for key in (ID, "a-subagent"):
        hook = run.session.hook({"hook_event_name": "userPromptSubmitted", "sessionId": key})
        assert hook.observations == (Conversing(ID),)
        run.restart()


@pytest.mark.parametrize("cli", FILES)
def test_a_missing_or_damaged_conversation_is_named(tmp_path, cli):
    run, (name, header) = resumed(tmp_path, cli), FILES[cli]

    def why(conversation=ID):
        return run.preset.cannot_resume(run.plan, conversation)

    assert "it is missing" in why()
    file = put(tmp_path / name, json.dumps(header) + "\n")
    assert (why(), "it is missing" in why("*")) == (None, True)
    file.write_bytes(b"\xff\0")
    assert why() == f"its file {file} is damaged"
    file.unlink()
    os.mkfifo(file)
    assert why() == f"its file {file} is damaged"


@pytest.mark.parametrize("cli", ["codex", "copilot"])
@pytest.mark.parametrize("args", [(), ("-C", "sub")])
def test_a_resumed_run_works_in_its_own_folder_unless_args_name_one(tmp_path, cli, args):
    run = resumed(tmp_path, cli, args=args)
    folders = [run.argv[index + 1] for index, each in enumerate(run.argv) if each == "-C"]
    assert folders == ["sub" if args else str(run.work)]
