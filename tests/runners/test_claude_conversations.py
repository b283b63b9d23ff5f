"""Claude Code counts on from the totals that it saved, and a resumed run pays only for the rest."""

import json
import os

import pytest

from tests.support.files import put
from tests.support.runs import Run, only
from tower.runners.claude.conversation import fault
from tower.runners.interface import Conversation, Conversing, Spent

MODEL = "claude-opus-5-6"
REPLY = {"type": "assistant", "message": {"id": "old", "model": MODEL, "usage": {"input_tokens": 100}}}


def saved(tokens, usd):
    return {"type": "cost-state", "totalCostUSD": usd, "modelUsage": {MODEL: {"inputTokens": tokens}}}


def resumed(root, *records):
    put(root / "home/.claude/projects/elsewhere/abc.jsonl", "\n".join(map(json.dumps, records)))
    return Run(root, "claude", plan={"conversation": Conversation(root / "kept", "abc")})


@pytest.mark.parametrize(
    ("records", "spent"),
    [
        ([saved(100, 1), REPLY, saved(400, 4), REPLY], Spent(3, 300)),
        ([REPLY], Spent(7, 700)),
        ([{"type": "cost-state", "totalCostUSD": "much", "modelUsage": []}], Spent(7, 700)),
    ],
    ids=["saved twice", "killed before it saved", "damaged"],
)
def test_what_it_had_saved_is_subtracted_even_by_the_next_engine(tmp_path, records, spent):
    run = resumed(tmp_path, *records)
    assert "--resume=abc" in run.argv
    put(run.home / ".claude/projects/elsewhere/abc.jsonl", json.dumps(saved(700, 7)))
    run.restart()
    seen = run.read(
        {"type": "system", "subtype": "init", "session_id": "abc"},
        {**saved(700, 7), "type": "result", "is_error": False, "total_cost_usd": 7},
    )
    assert (only(Conversing, seen), only(Spent, seen)) == ([Conversing("abc")], [spent])


def test_a_resumed_subagents_old_replies_are_not_charged_again(tmp_path):
    file = put(tmp_path / "home/.claude/projects/elsewhere/abc/subagents/agent-1.jsonl", json.dumps(REPLY))
    new = {**REPLY, "message": {**REPLY["message"], "id": "new"}}
    seen = resumed(tmp_path, REPLY).read(REPLY, new, source=str(file))
    assert [spent.tokens for spent in only(Spent, seen)] == [100]


def test_a_conversation_needs_a_file_with_a_reply_in_it(tmp_path):
    assert "missing" in fault(tmp_path, "abc")
    file = put(tmp_path / "projects/one/abc.jsonl", f'{json.dumps(REPLY)}\n{{"type": "assistant", "cut o')
    assert fault(tmp_path, "abc") is None
    assert "missing" in fault(tmp_path, "*")
    file.write_bytes(b'\xff"assistant"\0')
    assert "damaged" in fault(tmp_path, "abc")
    file.unlink()
    os.mkfifo(file)
    assert "damaged" in fault(tmp_path, "abc")
